import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tuner
from tests.helpers import ROOT, blobs, frame, journal, outcomes, public, run, save, tune

GRID = ROOT / "configs" / "rbf_grid.yaml"
ALL = {"strategies": "grid,random,ga,pso,optuna", "kernel": None, "budget": 16}


def pipeline(params):
    return make_pipeline(StandardScaler(), svm.SVC(**params))


def test_the_published_grid_on_statlog():
    result = tuner.run(GRID, tracking=False)
    assert result.best.params == {"kernel": "rbf", "C": 8, "gamma": 0.125}
    assert (result.best.trials, result.n_train, result.n_test) == (48, 4435, 2000)
    assert round(result.best.cv_score, 4) == 0.9193
    assert result.best.test.overall_accuracy == 0.9155
    assert result.models["default"].test.overall_accuracy == 0.896
    assert result.best.deviation.overall_accuracy == pytest.approx(100 * (0.9155 / 0.896 - 1))
    assert (result.comparisons[0].only_a, result.comparisons[0].only_b) == (53, 92)
    assert "grid, is significantly better" in result.verdict


def test_tuning_does_not_help_on_crowdsourced_mapping():
    folder = public("uci_crowdsourced_mapping")
    result = tuner.run(GRID, train=folder / "train.csv", test=folder / "test.csv", tracking=False)
    accuracy = [round(model.test.overall_accuracy, 3) for model in result.models.values()]
    assert accuracy == [0.563, 0.557]
    assert "no significant difference" in result.verdict


def test_workers_memory_and_other_strategies_change_no_trial():
    x, y = blobs((120, 90, 60), spread=2)
    one = tune(x, y, test=(x, y), **ALL, workers=1)
    assert outcomes(one) == outcomes(tune(x, y, test=(x, y), **ALL, workers=5, memory="1MB"))
    alone = outcomes(tune(x, y, test=(x, y), **ALL | {"strategies": "pso"}))
    assert alone == [trial for trial in outcomes(one) if trial[0] in ("default", "pso")]


def test_the_saved_job_gives_the_same_trials():
    first = run(save(frame()), **ALL | {"budget": 6}, out="first")
    assert outcomes(tuner.run("first/job.yaml", tracking=False)) == outcomes(first)


def test_the_test_set_has_no_say_in_the_choice():
    (x, y), (probe, truth) = blobs(spread=2), blobs(spread=2, seed=1)
    honest, shuffled = tune(x, y, test=(probe, truth)), tune(x, y, test=(probe * 9, truth[::-1]))
    assert (outcomes(honest), honest.best_name) == (outcomes(shuffled), shuffled.best_name)


def test_a_hold_out_is_unseen_and_the_saved_model_uses_all_labels():
    x, y = blobs((200, 200), spread=2)
    result = tune(x, y)
    held = result.predictions["row"].to_numpy()
    rest = np.setdiff1d(np.arange(400), held)
    assert (result.assessment, result.n_train, result.n_test) == ("holdout", 300, 100)
    model = pipeline(result.models["grid"].params)
    assert list(result.predictions["grid"].astype(int)) == list(
        model.fit(x[rest], y[rest]).predict(x[held])
    )
    assert np.array_equal(result.predict(x, use="grid"), model.fit(x, y).predict(x))


def test_nested_cross_validation_predicts_every_sample_once():
    result = tune(*blobs(), out="out")
    assert result.assessment == "nested"
    assert list(result.predictions["row"]) == list(range(90))
    folds = [line["outer_fold"] for line in journal("out") if line["strategy"] == "grid"]
    assert folds == [fold for fold in (0, 1, 2, 3, 4, None) for _ in range(4)]


def test_groups_keep_copies_from_flattering_the_accuracy():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 25)
    x, y = rng.normal(size=(20, 5))[groups], rng.permutation(np.arange(20) % 2)[groups]
    assert tune(x, y).best.test.overall_accuracy < 0.75
    x += rng.normal(0, 0.05, x.shape)  # which only the groups can tell from new samples
    assert tune(x, y).best.test.overall_accuracy > 0.95
    honest = tune(x, y, groups=groups).best.test
    assert honest.overall_accuracy < 0.75
    assert honest.interval_method == "korn-graubard"


def test_groups_in_both_tables_are_refused_unless_numbered_separately():
    table = frame().assign(polygon_id=np.arange(90) // 5)
    save(table)
    with pytest.raises(tuner.InputError, match="are in both"):
        run("train.csv", test=save(table[::7], "test.csv"), group="polygon_id")
    relabelled = table[::5].copy()
    relabelled.loc[0, "class"] = "water"
    with pytest.raises(tuner.InputError, match="are in both"):
        run("train.csv", test=save(relabelled, "test.csv"))
    renumbered = table.assign(polygon_id=17 - table["polygon_id"])
    assert run("train.csv", test=save(renumbered, "test.csv")).n_test == 90


def test_the_default_wins_ties_and_then_the_smaller_values():
    x, y = blobs(spread=0.05)
    result = tune(x, y, test=(x, y), space={"C": [8, 2], "gamma": [0.5, 0.25]})
    assert result.best_name == "default"
    assert result.models["grid"].params == {"kernel": "rbf", "C": 2, "gamma": 0.25}
    assert result.comparisons[0].p_value == 1
    assert "no significant difference" in result.verdict


def rings(n, seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return x, (np.hypot(*x.T) * 4).astype(int) % 2


def test_few_discordant_samples_are_too_few_to_tell():
    result = tune(*rings(400, 0), test=rings(8, 1), space={"C": [100], "gamma": [4]})
    assert "too few to tell" in result.verdict


def test_a_winner_can_be_significantly_worse():
    probe, truth = rings(500, 1)
    result = tune(*rings(400, 0), test=(probe, 1 - truth), space={"C": [100], "gamma": [4]})
    assert "significantly worse" in result.verdict


def test_a_clear_winner_on_an_edge_is_pointed_out():
    result = tune(*rings(400, 0), test=rings(50, 1), space={"C": [10], "gamma": [0.1, 0.3, 2]})
    assert any("gamma = 2 is on the high edge" in note for note in result.notes)


def test_failed_trials_are_recorded_and_the_search_goes_on():
    x, y = load_iris(return_X_y=True)
    space = {"C": [1], "degree": [7], "gamma": [0.1, 4000]}
    result = tune(x, y, test=(x, y), kernel="poly", space=space)
    assert [(t.state, t.score is None) for t in result.trials[1:]] == [
        ("complete", False),
        ("failed", True),
    ]
    with pytest.raises(tuner.InputError, match=r"No trial succeeded.*overflow"):
        tune(x, y, kernel="poly", space=space | {"gamma": [4000]})


def test_an_unconverged_trial_cannot_win():
    x, y = blobs((15, 15), features=2, spread=5)
    result = tune(x, y, test=(x, y), kernel="linear", space={"C": [1, 1e12]}, folds=2)
    assert [trial.state for trial in result.trials[1:]] == ["complete", "unconverged"]
    assert result.models["grid"].params["C"] == 1


def test_a_class_that_training_lacks_counts_as_errors():
    test = frame(names=("forest", "water", "snow"), seed=1)
    result = run(save(frame()), test=save(test, "test.csv"))
    assert result.n_test == 90
    assert result.best.test.producers_accuracy["snow"] == 0
    assert any("'snow'" in note for note in result.notes)
    assert "2 of 3 classes assessed" in result.verdict


def test_a_class_of_one_sample_trains_and_is_named():
    result = run(save(frame((20, 20, 1)).assign(flat=0.1)))
    assert (result.n_test, result.unassessed) == (40, ["urban"])
    assert "2 of 3 classes assessed" in result.verdict
    assert "urban" in result.model().classes


def test_three_samples_a_class_with_five_folds():
    result = run(save(frame((3, 3))))
    assert result.n_test == 6
    assert all(trial.state == "complete" for trial in result.trials)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (frame((30,)), "only one class"),
        (frame().assign(**{"class": np.linspace(0, 1, 90)}), "continuous"),
        (frame((400, 400)).assign(**{"class": np.arange(800) % 200 / 100}), "continuous"),
        (frame()[:0], "no rows"),
    ],
)
def test_unfit_labels_are_refused_before_the_first_trial(table, cause, tmp_path):
    with pytest.raises(tuner.InputError, match=cause):
        run(save(table), out="out", task="classification")
    with pytest.raises(tuner.InputError, match=cause):
        tune(table.drop(columns="class"), table["class"], out="out", task="classification")
    assert not (tmp_path / "out").exists()


def test_arrays_and_frames_lose_no_column_and_keep_their_label_type():
    x, y = blobs()
    table = pd.DataFrame(x, columns=["x", "y", "z"]).assign(id=np.arange(90))
    result = tune(table, y * 10)
    assert result.features == ["x", "y", "z", "id"]
    assert np.array_equal(
        result.predict(table[["id", "z", "x", "y"]]), result.predict(table.values)
    )
    assert set(result.predict(table).tolist()) == {0, 10, 20}
    with pytest.raises(tuner.InputError, match="lacks the columns 'id'"):
        result.predict(table[["x", "y", "z"]])
    table.loc[0, "x"] = table.loc[1] = np.nan
    assert [label is None for label in result.predict(table[:3])] == [False, True, False]


def test_odd_arrays():
    x, y = blobs()
    result = tune(pd.DataFrame(x), pd.cut(y, 3), test=(x, pd.cut(y, 3)))
    assert result.classes[0] == "(-0.002, 0.667]"
    assert np.array_equal(result.predict(pd.DataFrame(x)[[2, 0, 1]]), result.predict(x))
    assert any("90 of 90 test samples" in note for note in result.notes)
    with pytest.raises(tuner.InputError, match="masked"):
        tune(x, np.ma.masked_equal(y, 0))


def test_training_samples_are_left_out_of_a_test_set():
    (x, y), (new, truth) = blobs(spread=3), blobs(spread=3, seed=1)
    clean = tune(x, y, test=(new, truth))
    mixed = tune(x, y, test=(np.vstack([new, x[::3]]), np.concatenate([truth, y[::3]])))
    assert mixed.best.test == clean.best.test
    assert "30 of 120 test samples train too, and are left out" in mixed.left_out[0]
    oversampled = tune(np.tile(x, (2, 1)), np.tile(y, 2), test=(np.vstack([new, x]), [*truth, *y]))
    assert oversampled.n_test == 90
    assert "cannot tell whether tuning helped" in tune(x, y, test=(x[::2], y[::2])).verdict


def test_values_that_repeat_by_chance_stay_in_a_test_set():
    (x, y), (new, truth) = blobs((300,) * 3, features=2), blobs((300,) * 3, features=2, seed=1)
    assert tune(x.round(), y, test=(new.round(), truth)).n_test == 900


def test_a_table_is_capped_in_proportion_but_keeps_a_rare_class():
    result = run(
        save(frame((3000, 1500, 4))), max_samples=300, test=save(frame(seed=1), "test.csv")
    )
    assert (result.n_train, result.classes) == (300, ["forest", "urban", "water"])
    assert "drew 300 of 4,504 rows" in result.left_out[0]
    held = tune(*blobs((9000, *[20] * 20)), max_samples=1000).predictions["reference"]
    assert (held == "0").mean() == pytest.approx(9000 / 9400, abs=0.025)
