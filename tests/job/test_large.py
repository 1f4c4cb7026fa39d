"""Racing, searches on a sample, and models in cells. Low limits keep these quick."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import tuner
from tests.helpers import blobs, cut, outcomes, runs_of, save, tune
from tests.job.test_regression import friedman
from tuner.job import plan, splits
from tuner.models.svm import cells

X, Y = blobs((500, 300, 100), spread=2)
NEW = blobs((500, 300, 100), spread=2, seed=1)
RACE = {"test": NEW, "strategies": "grid,ga,optuna", "budget": 24}


@pytest.fixture
def racing(monkeypatch):
    monkeypatch.setattr(plan, "FEWEST_RACED", 500)


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setattr(splits, "MOST_EXACT", 1000)
    monkeypatch.setattr(splits, "SEARCHED_FOR_CELLS", 400)
    for name, size in ("CORE", 300), ("BORDER", 200), ("LARGEST", 900):
        monkeypatch.setattr(cells, name, size)


def test_most_settings_are_pruned_and_the_rest_score_as_without_a_race(racing):
    raced, exact = (tune(X, Y, exact=exact, **RACE) for exact in (False, True))
    assert {trial.state for trial in exact.trials} == {"complete"}
    pruned = [trial for trial in raced.trials if trial.state == "pruned"]
    assert len(raced.trials) == len(exact.trials) < 2 * len(pruned)
    assert all(t.score is None and t.estimate <= raced.best.cv_score for t in pruned)
    scores = {str(trial.params): trial.score for trial in exact.trials}
    complete = [t for t in raced.trials if t.strategy == "grid" and t.state == "complete"]
    assert [t.score for t in complete] == pytest.approx(
        [scores[str(t.params)] for t in complete], abs=0.002
    )
    assert raced.best.cv_score > exact.best.cv_score - 0.01
    assert not raced.notes and "was dropped" in raced.methods


def test_a_race_depends_on_neither_the_workers_nor_a_stop(racing):
    first = tune(X, Y, workers=3, out="result", **RACE)
    cut("result", 40)
    again = tune(X, Y, workers=1, out="result", **RACE)
    assert outcomes(again) == outcomes(first)
    assert [t.heats for t in tuner.load("result").trials] == [t.heats for t in first.trials]


def test_a_grid_of_lists_is_complete_and_pruned_runs_have_not_failed(racing):
    space = {"C": [0.01, 1, 100], "gamma": [0.01, 1, 100]}
    result = tune(X, Y, test=NEW, space=space, strategies="grid,random", budget=9, tracking=True)
    states = {(trial.strategy, trial.state) for trial in result.trials}
    assert ("grid", "pruned") not in states and ("random", "pruned") in states
    assert {run.info.status for run in runs_of(result, "trial")} == {"FINISHED"}


def test_a_job_that_was_stopped_before_there_were_races_goes_on_without(monkeypatch):
    table = save(pd.DataFrame(X).add_prefix("band").assign(**{"class": Y}))
    keys = {
        "strategies": "random",
        "budget": 20,
        "kernel": "rbf",
        "tracking": False,
        "out": "result",
    }
    first = tuner.run(table, **keys)
    info = json.loads(Path("result/resume.json").read_text())
    del info["terms"]["exact"]
    Path("result/resume.json").write_text(json.dumps(info))
    monkeypatch.setattr(plan, "FEWEST_RACED", 500)
    for go_on in (lambda: tuner.run(table, **keys)), (lambda: tuner.resume("result")):
        cut("result", 1)
        assert outcomes(go_on()) == outcomes(first)


def test_a_search_on_a_sample_gives_an_exact_model_of_all_the_rows(monkeypatch):
    monkeypatch.setattr(splits, "MOST_SEARCHED", 300)
    result = tune(X, Y, test=NEW, preprocessing=[])
    assert (result.n_searched, result.n_train, result.in_cells) == (300, 900, False)
    expected = SVC(**result.best.params).fit(X, Y).predict(NEW[0])
    assert np.mean(result.predict(NEW[0]) == expected) > 0.997


def chessboard(rows, seed):
    """Finer than 400 samples can show, with a rare third class in one corner."""
    x = np.random.default_rng(seed).uniform(0, 8, (rows, 2))
    return x, np.where(x.sum(axis=1) < 1, 2, np.floor(x).sum(axis=1).astype(int) % 2)


@pytest.mark.parametrize("model", ["svm", "lssvm"])
def test_cells_are_nearly_as_good_as_one_model_and_are_saved(local, model):
    (x, y), (new, truth) = chessboard(3000, 0), chessboard(2000, 1)
    keys = {"model": model, "space": {"C": 30, "gamma": 10}, "budget": 1}
    result = tune(x, y, out="result", **keys)
    assert result.in_cells and (result.n_searched, result.n_test) == (400, 750)
    assert "local cells" in result.notes[0] and "k-means cells" in result.methods
    exact = SVC(C=30, gamma=10 / x.var()).fit(x, y).score(new, truth)
    labels, chances = result.predict(new), result.predict_proba(new)
    assert np.mean(labels == truth) > exact - 0.02 > 0.85
    assert chances.max(axis=1).mean() == pytest.approx(np.mean(labels == truth), abs=0.04)
    assert np.array_equal(tuner.load("result").predict_proba(new), chances)
    assert np.array_equal(tune(x, y, workers=1, **keys).predict_proba(new), chances)


@pytest.mark.parametrize("metric", [None, "log_loss"])
def test_the_default_job_votes_with_cells_that_lack_classes(local, metric):
    (x, y), test = (blobs((900, 900, 300, 40), spread=0.3, seed=seed) for seed in (0, 1))
    keys = {"strategies": "random", "budget": 6, "metric": metric, "tracking": False}
    result = tuner.tune(x, y, test, out="result", **keys)
    sizes = {len(cell.codes) for cell in result.model("default").predictor.machine.cells}
    assert min(sizes) < 4 and result.best.test.balanced_accuracy > 0.95
    assert list(tuner.load("result").predict(test[0])) == list(result.predict(test[0]))


def test_cells_regress_with_intervals(local):
    (x, y), (new, truth) = friedman(4000), friedman(2000, seed=1)
    result = tuner.tune(x, y, strategies="ga", budget=8, tracking=False, out="result")
    small = tuner.tune(x[:400], y[:400], (new, truth), strategies="ga", budget=8, tracking=False)
    assert result.in_cells and np.std(result.predict(new) - truth) < small.best.test.rmse
    low, high = tuner.load("result").predict_interval(new, 0.9).T
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.9, abs=0.04)
