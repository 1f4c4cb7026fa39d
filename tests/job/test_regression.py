"""Jobs whose label is a quantity."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import tuner
from tests.helpers import check_mirrored, cli, cut, outcomes, run, runs_of, save, tune
from tuner.data.quantities import is_continuous


def friedman(rows=300, seed=0):
    x, y = make_friedman1(rows, 7, noise=1, random_state=seed)
    return x, 1000 + 50 * y


def plots(rows=300, seed=0):
    x, y = friedman(rows, seed)
    return pd.DataFrame(x, columns=list("abcdefg")).assign(biomass=y).round(4)


def test_the_baseline_is_scikit_learns_svr_on_a_scaled_label():
    (x, y), (new, truth) = friedman(), friedman(seed=1)
    result = tune(x, y, test=(new, truth))
    svr = make_pipeline(StandardScaler(), SVR(gamma="auto"))
    expected = TransformedTargetRegressor(svr, transformer=StandardScaler()).fit(x, y).predict(new)
    assert result.task == "regression" and result.classes == []
    assert result.predict(new, "default") == pytest.approx(expected, abs=0.005 * y.std())
    for name, model in result.models.items():
        found = result.predictions[name]
        assert list(found) == pytest.approx(result.predict(new, name))
        assert model.test.rmse == pytest.approx(metrics.root_mean_squared_error(truth, found))
        assert model.test.mae == pytest.approx(metrics.mean_absolute_error(truth, found))
        assert model.test.r2 == pytest.approx(metrics.r2_score(truth, found))
        assert model.test.interval[0] < result.scores[name].value < model.test.interval[1]


def test_the_labels_units_change_no_choice():
    x, y = friedman(120)
    small, large = (tune(x, y * factor, test=(x + 0.01, y * factor)) for factor in (2**-20, 2**20))
    assert small.best.params == large.best.params
    assert large.best.cv_score == pytest.approx(small.best.cv_score * 2**40)


def test_the_default_job_beats_a_forest_and_boosting_and_says_so():
    (x, y), (new, truth) = friedman(500), friedman(1000, seed=1)
    result = tuner.tune(x, y, test=(new, truth), tracking=False)
    for peer in RandomForestRegressor(random_state=0), HistGradientBoostingRegressor():
        error = metrics.root_mean_squared_error(truth, peer.fit(x, y).predict(new))
        assert result.best.test.rmse < error
    assert result.best_name == "vote" and "significantly better" in result.verdict
    assert "RMSE" in result.verdict and "McNemar" not in result.verdict + result.methods
    weights = result.weights.features
    assert max(weights["x5"], weights["x6"]) < min(weights[f"x{n}"] for n in range(5))


@pytest.mark.parametrize("model", ["svm", "lssvm", "random_forest", "cart", "boosting"])
def test_each_family_regresses_and_is_saved(model):
    (x, y), (new, truth) = friedman(), friedman(seed=1)
    keys = {"model": model, "strategies": "random", "budget": 3, "folds": 3, "plain": True}
    result = tuner.tune(x, y, test=(new, truth), out="result", tracking=False, **keys)
    assert not [trial.error for trial in result.trials if trial.error]
    assert result.best.test.r2 > 0.3
    loaded = tuner.load("result")
    assert np.array_equal(loaded.predict(new), result.predict(new))
    assert np.array_equal(loaded.predict_interval(new), result.predict_interval(new))
    assert loaded.to_json() == result.to_json()
    assert np.allclose(loaded.predictions["default"], result.predictions["default"])


def test_a_tree_is_scikit_learns_with_labels_below_zero():
    x, y = friedman()
    y, new = np.round(y - 1700, -2), friedman(seed=1)[0]
    result = tuner.tune(x, y, model="cart", task="regression", budget=2, tracking=False)
    scaler = StandardScaler().fit(x)
    tree = DecisionTreeRegressor(random_state=np.random.RandomState(0)).fit(scaler.transform(x), y)
    assert list(result.predict(new, "default")) == list(tree.predict(scaler.transform(new)))


@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1, 1e11)])
def test_trees_learn_labels_of_any_scale(unit, origin):
    (x, y), (new, truth) = friedman(), friedman(seed=1)
    test, keys = (new, truth * unit + origin), {"model": "cart", "budget": 2, "tracking": False}
    assert tuner.tune(x, y * unit + origin, test, **keys).best.test.r2 > 0.3


def test_a_nodata_label_in_an_array_is_left_out():
    x, y = friedman(100)
    clean = tune(x[2:], y[2:])
    y[:2] = -9999
    assert outcomes(tune(x, y)) == outcomes(clean)


def test_lssvm_leaves_one_out_as_refitting_would():
    x, y = friedman(30)
    grid = {"C": [8.0], "gamma": [0.5]}
    (trial,) = tuner.cross_validate(
        x, y, grid, model="lssvm", metric="rmse", folds="loo", scale=False
    )
    gram, errors = metrics.pairwise.rbf_kernel(x, gamma=0.5), []
    for row in range(30):
        rest = np.delete(np.arange(30), row)
        system = np.block(
            [[gram[np.ix_(rest, rest)] + np.eye(29) / 8, np.ones((29, 1))], [np.ones(29), 0]]
        )
        *alpha, b = np.linalg.solve(system, [*y[rest], 0])
        errors.append(gram[row, rest] @ alpha + b - y[row])
    assert -trial.score == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_intervals_hold_their_share_where_errors_are_small_and_where_they_are_large():
    def drawn(rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(1, 10, (rows, 2))
        return x, x[:, 0] * (10 + rng.normal(size=rows))

    result, (new, truth) = tune(*drawn(1600, 0)), drawn(8000, 1)
    low, high = result.predict_interval(new, 0.9).T
    inside = (low <= truth) & (truth <= high)
    assert inside.mean() == pytest.approx(0.9, abs=0.02)
    for part in new[:, 0] < 4, new[:, 0] > 7:
        assert inside[part].mean() == pytest.approx(0.9, abs=0.05)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (RNG.integers(0, 11, 5000) / 10, True),  # a fraction
        (RNG.normal(size=12), True),
        (RNG.integers(25, 350, 442), True),
        (RNG.integers(1800, 3800, 50_000), True),
        (RNG.choice([1.1, 1.2, 2.1, 3.1, 3.2], 200), False),
        (RNG.choice([0.0, 1.0], 200), False),
        (RNG.integers(0, 100, 5000), False),
        (RNG.choice([111, 211, 311, 512], 40), False),
        (np.arange(300), False),
    ],
)
def test_which_labels_are_plainly_continuous(values, expected):
    assert is_continuous(values.astype(float)) == expected


def test_the_task_and_the_metric_overrule_the_labels():
    table = plots().assign(biomass=lambda t: (t["a"] * 4).round() / 4)
    save(table)
    assert run("train.csv", label="biomass").task == "regression"
    result = run("train.csv", label="biomass", task="classification", out="result")
    assert (
        len(result.classes) == 5 and len(tuner.run("result/job.yaml", tracking=False).classes) == 5
    )
    save(table.assign(biomass=table["biomass"] * 4))
    assert run("train.csv", label="biomass").task == "classification"
    assert run("train.csv", label="biomass", metric="mae").task == "regression"


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_job():
    clean = run(save(plots()), label="biomass")
    table = pd.concat([plots(), plots(3, seed=2).assign(biomass=[np.nan, -9999, np.nan])])
    table.to_csv("saved.csv", sep=";", decimal=",", index=False, na_rep="NA")
    assert outcomes(run("saved.csv", label="biomass")) == outcomes(clean)


@pytest.mark.parametrize(("title", "kind"), [("Total", "sum"), ("", "sum"), ("Average", "mean")])
def test_a_row_of_totals_is_no_sample(title, kind):
    table = plots(60).assign(soil=["clay", "sand"] * 30)
    clean = run(save(table), label="biomass")
    table.loc[60] = table.drop(columns="soil").agg(kind).to_dict() | {"soil": title}
    result = run(save(table), label="biomass")
    assert outcomes(result) == outcomes(clean) and "1 rows of totals" in result.notes[0]


def test_the_label_in_other_units_is_no_feature_and_plots_stay_whole():
    table = plots(100).loc[lambda t: t.index.repeat(3)].reset_index(names="plot_id")
    table["a"] += np.random.default_rng(0).normal(0, 0.01, 300)
    result = run(save(table.assign(log=np.log(table["biomass"]))), label="biomass")
    assert result.features == list("abcdefg") and result.best.test.grouped
    assert result.predictions["group"].nunique() == 100


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"biomass": "tall"}, {"task": "regression"}, "'tall' is not a number"),
        ({"biomass": 2.5}, {"task": "regression"}, "every label is 2.5"),
        ({}, {"task": "classification"}, "or --task regression"),
        ({}, {"task": "regression", "metric": "kappa"}, "kappa is not for regression"),
        ({}, {"model": "rvm"}, "rvm only classifies"),
    ],
)
def test_what_cannot_be_regressed_is_refused(change, keys, message):
    with pytest.raises(tuner.InputError, match=message):
        run(save(plots().assign(**change)), label="biomass", **keys)


def test_the_commands_run_report_predict_and_resume():
    save(plots()), save(plots(20, seed=1).drop(columns="biomass"), "new.csv")
    options = "--label", "biomass", "--strategy", "ga,optuna", "--budget", "8", "--out", "result"
    done = cli("run", "train.csv", *options)
    assert done.exit_code == 0 and "RMSE" in done.stdout and "accuracy" not in done.stdout.lower()
    result = tuner.load("result")
    check_mirrored(result)
    assert runs_of(result, "job")[0].data.metrics["test_rmse"] == result.best.test.rmse
    assert "Predicted against observed" in Path("result/report.html").read_text()
    assert json.loads(Path("result/result.json").read_text())["lower_is_better"]

    assert cli("predict", "result", "new.csv", "--out", "o.csv", "--interval", "0.8").exit_code == 0
    new = pd.read_csv("o.csv")
    assert list(new["predicted"]) == pytest.approx(result.predict(new))
    assert np.allclose(new[["predicted_low", "predicted_high"]], result.predict_interval(new, 0.8))
    for option in ("--probabilities", "p.csv"), ("--interval", "90"):
        assert cli("predict", "result", "new.csv", "--out", "o.csv", *option).exit_code == 2

    cut("result", 20)
    assert outcomes(tuner.resume("result", tracking=False)) == outcomes(result)
