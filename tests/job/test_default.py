"""What a job without a space searches and saves, and what a given space is spared."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import tuner
from tests.helpers import blobs, cli, cut, essence, frame, runs_of, save, statlog
from tuner.evaluation.vote import Vote
from tuner.job.config.reading import read_job
from tuner.preprocessing.weights import WEIGHTINGS, Weights

SMALL = {"budget": 12, "tracking": False}


def among_noise(count, seed):
    """The class is the sign of the product of two features, and 12 others are noise."""
    x = np.random.default_rng(seed).normal(size=(count, 14))
    return x, (x[:, 0] * x[:, 1] > 0).astype(int)


def lit_unevenly(count, seed):
    """All bands share a brightness, which is far larger than the classes' difference."""
    rng = np.random.default_rng(seed)
    y, shapes = rng.integers(3, size=count), np.random.default_rng(0).normal(size=(3, 10))
    return shapes[y] + 0.6 * rng.normal(size=(count, 10)) + 40 * rng.normal(size=(count, 1)), y


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    out = tmp_path_factory.mktemp("noisy") / "out"
    return tuner.tune(*among_noise(300, 0), among_noise(1000, 1), out=out, **SMALL)


def test_weights_find_the_features_that_matter(noisy):
    weights = noisy.weights.features
    assert min(weights["x0"], weights["x1"]) > 3 * max(list(weights.values())[2:])
    assert np.mean(np.square([*weights.values()])) == pytest.approx(1)
    assert noisy.best.test.overall_accuracy > noisy.models["default"].test.overall_accuracy + 0.2
    assert max(noisy.gains, key=lambda name: noisy.gains[name].gain) == "weights"


def test_the_gains_add_up_to_the_lead_over_the_default(noisy):
    assert list(noisy.gains) == ["tuning", "kernel", "weights", "vote"]
    lead = noisy.best.test.overall_accuracy - noisy.models["default"].test.overall_accuracy
    assert sum(step.gain for step in noisy.gains.values()) == pytest.approx(lead)
    stored = json.loads((noisy.folder / "result.json").read_text())["gains"]
    assert stored["vote"]["score"] == noisy.best.test.overall_accuracy
    assert "feature weights" in (noisy.folder / "report.html").read_text()
    listed = pd.read_csv(noisy.folder / "tables/weights_features.csv")
    assert set(listed["feature"][:2]) == {"x0", "x1"}


def test_every_strategy_searches_kernels_and_weights_against_the_same_default(noisy):
    for strategy in "grid", "ga", "pso", "optuna":
        tried = [trial.params for trial in noisy.trials if trial.strategy == strategy]
        assert len({p["kernel"] for p in tried}) > 1 < len({p["weighting"] for p in tried})
    assert noisy.models["default"].params == {"kernel": "rbf", "C": 1.0, "gamma": 1 / 14}
    assert {c.b for c in noisy.comparisons if c.a == "default"} == {*noisy.models} - {"default"}


def test_the_saved_vote_is_the_assessed_one(noisy):
    loaded, x = tuner.load(noisy.folder), among_noise(1000, 1)[0]
    assert loaded.best_name == "vote"
    assert loaded.best.params == loaded.vote.members[0]
    top = max(trial.score for trial in loaded.trials)
    assert loaded.best.params in [trial.params for trial in loaded.trials if trial.score == top]
    assert list(map(str, loaded.predict(x))) == list(loaded.predictions["vote"])
    assert np.array_equal(loaded.predict_proba(x).argmax(axis=1), loaded.predict(x))
    assert np.array_equal(loaded.predict_proba(x), noisy.predict_proba(x))


def test_asking_members_in_turn_hardly_changes_the_vote(noisy):
    vote, x = noisy.model().classifier, among_noise(5000, 2)[0]
    # In a pair of classes, a member's score for the first is a sigmoid of its decision.
    decisions = [one.predictor.decide(one.preprocessing(x))[:, 0] for one in vote.members]
    first = np.mean([1 / (1 + np.exp(np.diff(vote.offsets) - 4 * d)) for d in decisions], axis=0)
    assert Vote(vote.members, vote.offsets, 99).scores(x)[:, 0] == pytest.approx(first, abs=1e-3)
    assert np.mean(vote.predict(x) == (first < 0.5)) > 0.995
    assert np.array_equal(vote.scores(x)[7::9], vote.scores(x[7::9]))


def test_it_beats_a_forest_on_landsat_samples():
    (x, y), test = statlog("train"), statlog("test")
    result = tuner.tune(x[::4], y[::4], test, strategies="grid", tracking=False)
    forest = RandomForestClassifier(random_state=0).fit(x[::4], y[::4])
    assert np.mean(result.predict(test[0]) == test[1]) > forest.score(*test)


def test_whitening_sees_through_a_shared_brightness():
    result = tuner.tune(*lit_unevenly(150, 0), lit_unevenly(600, 1), **SMALL)
    assert result.best.params["weighting"] == "whitened"
    assert result.best.test.overall_accuracy > result.models["default"].test.overall_accuracy + 0.4


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.zeros((6, 3)), np.arange(6) % 2),
        (np.repeat(np.eye(2), 4, axis=0), np.arange(8) // 4),
        (np.eye(2), np.arange(2)),
        blobs([2] * 40, features=400),
        blobs([200] * 2, features=320),
    ],
    ids=["constant", "copies", "two", "many classes", "wide"],
)
def test_weights_of_odd_samples_are_finite(weighting, x, y):
    step = Weights()
    fitted = step.fit({"weighting": weighting}, x, y)
    assert np.isfinite(fitted(x + 1)).all()
    assert fitted(x + 1).any()
    assert np.array_equal(step.restore({}, fitted.arrays(), x.shape[1])(x), fitted(x))


def test_weights_are_learned_inside_the_folds():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(120, 300)), np.arange(120) % 2
    result = tuner.tune(x, y, (x[:9] + 1, y[:9]), strategies="grid", tracking=False)
    # Weights from all the samples would give over 0.8.
    assert np.mean([t.score for t in result.trials if t.params.get("weighting") == "sharp"]) < 0.6


def test_test_labels_touch_no_choice():
    (x, y), (new, truth) = blobs(spread=2), blobs(spread=2, seed=1)
    a, b = (tuner.tune(x, y, (new, labels), **SMALL) for labels in (truth, truth[::-1]))
    assert (a.vote, a.weights) == (b.vote, b.weights)
    assert np.array_equal(a.predict_proba(new), b.predict_proba(new))


@pytest.mark.parametrize(
    "keys", [{"plain": True}, {"space": {"C": [1, 10]}}, {"kernel": "rbf,laplacian"}], ids=str
)
def test_a_given_space_gets_nothing_added(keys):
    result = tuner.tune(*blobs(), blobs(seed=1), strategies="grid", tracking=False, **keys)
    assert list(result.models) == ["default", "grid"]
    assert (result.vote, result.weights, result.gains) == (None, None, {})
    names = {name for trial in result.trials for name in trial.params}
    assert names <= {"kernel", "C", "gamma", "degree", "coef0"}
    kernels = keys.get("kernel", "linear,rbf,poly,sigmoid").split(",")
    assert {trial.params["kernel"] for trial in result.trials} == set(kernels)


def test_a_given_space_can_ask_for_weights_and_a_vote():
    space = {"kernel": "laplacian", "weighting": ["learned"]}
    keys = {"space": space, "preprocessing": "standardise,weights", "vote": 2, "strategies": "ga"}
    result = tuner.tune(*blobs(spread=2), blobs(seed=1), **keys, **SMALL)
    assert len(result.vote.members) == 2
    assert {t.params.get("weighting") for t in result.trials} == {None, "learned"}


def test_the_vote_stands_for_the_svm_among_other_families():
    keys = {"model": "cart,svm", "strategies": "random"}
    result = tuner.tune(*lit_unevenly(90, 0), lit_unevenly(90, 1), **keys, **SMALL)
    assert result.best_name == result.leaders["svm"] == "svm.vote"
    assert not any("weighting" in t.params for t in result.trials if t.family == "cart")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"plain": True, "vote": 3}, "A plain job"),
        ({"context": "means"}, "for scenes"),
        ({"vote": 3, "model": "cart"}, "needs the model svm"),
        ({"space": {"weighting": "heavy"}, "preprocessing": "weights"}, "whitened"),
        ({"model": "lssvm", "folds": "loo", "preprocessing": "weights"}, "Give folds"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, message):
    with pytest.raises(tuner.InputError, match=message):
        tuner.run(save(frame()), tracking=False, **keys)


def test_it_resumes_reruns_and_ignores_the_workers():
    save(frame((20, 20, 20)))
    tuner.run("train.csv", out="a", strategies="grid,pso", workers=1, **SMALL)
    expected = essence("a")
    assert read_job("a/job.yaml").vote == 7
    tuner.run("a/job.yaml", out="b", tracking=False, workers=2)
    cut("a", 40)
    tuner.resume("a")
    assert essence("a") == expected == essence("b")


def test_the_command_logs_the_vote_and_its_model():
    import mlflow.pyfunc

    table = frame()
    options = save(table), "--test", save(frame(seed=1), "test.csv"), "--budget", 4
    done = cli("run", *options, "--strategy", "random", "--out", "out")
    assert "What each step added" in done.stdout
    result = tuner.load("out")
    assert len(runs_of(result, "trial")) == len(result.trials)
    (vote,) = (run for run in runs_of(result, "search") if run.info.run_name == "vote")
    assert vote.data.metrics["cv_score"] == result.best.cv_score
    (saved,) = Path("mlruns").rglob("MLmodel")
    assert list(mlflow.pyfunc.load_model(saved.parent).predict(table)) == [*result.predict(table)]
    assert "vote" not in cli("run", *options, "--plain", "--no-tracking").stdout
