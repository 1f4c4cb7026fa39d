"""Tables with columns of text, and with gaps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import tuner
from tests.helpers import cli, cut, frame, outcomes, run, save, tune

SOILS = np.array(["clay", "sand", "peat", "loam"], object)


def soils(rows=300, seed=0):
    """The class needs both the soil and the rain. A fifth of the rows lack some value."""
    rng = np.random.default_rng(seed)
    soil, rain = rng.integers(0, 4, rows), rng.normal(size=rows)
    table = pd.DataFrame({"soil": SOILS[soil], "rain": rain, "slope": rng.normal(size=rows)})
    table["class"] = np.where(rain + 2 * (soil % 2) > 1, "forest", "grass")
    table.loc[rng.random(rows) < 0.05, "rain"] = np.nan
    table.loc[rng.random(rows) < 0.15, "slope"] = np.nan
    return table.round(3)


def test_trials_are_those_of_scikit_learns_pipeline():
    table = soils()
    result = run(save(table), test=save(soils(seed=1), "test.csv"))
    assert result.features == ["soil", "rain", "slope"]
    assert (result.n_train, result.n_test) == (300, 300) and result.best.test.overall_accuracy > 0.9
    columns = make_column_transformer(
        (OneHotEncoder(), ["soil"]),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["rain", "slope"]),
        (MissingIndicator(features="all"), ["rain", "slope"]),
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for trial in result.trials:
        model = make_pipeline(columns, SVC(**trial.params))
        expected = cross_val_score(model, table, table["class"], cv=folds)
        assert trial.score == pytest.approx(expected.mean(), abs=0.004)


def test_a_frame_a_file_and_a_resumed_job_agree():
    table = soils()
    result = run(save(table), out="result")
    x = table.drop(columns="class")
    for data in x, x.astype({"soil": "category"}), x.to_numpy(), x.to_numpy().tolist():
        assert outcomes(tune(data, table["class"])) == outcomes(result)
    assert outcomes(tune(*tuner.read_labelled("train.csv")[:2])) == outcomes(result)
    cut("result", 3)
    assert outcomes(tuner.resume("result")) == outcomes(result)


def test_a_category_is_one_whatever_its_case_and_spacing():
    table = soils()
    clean = run(save(table))
    table.loc[::7, "soil"] = " " + table["soil"].str.upper()
    table.loc[1::7, "soil"] += "."
    assert outcomes(run(save(table))) == outcomes(clean)


@pytest.mark.parametrize("model", ["svm", "random_forest"])
def test_rows_with_gaps_and_unseen_categories_are_predicted(model, caplog):
    result = tuner.run(
        save(soils()), model=model, budget=6, strategies="ga", tracking=False, out="result"
    )
    new = pd.DataFrame(
        {
            "slope": [0, np.nan, 0, 0, np.nan, -9999],
            "rain": [0, 0, 4, -4, np.nan, 0],
            "soil": ["Sand", "clay", "chalk", None, None, "loam"],
        }
    )
    expected = ["forest", "grass", "forest", "grass", None, "forest"]
    assert list(tuner.load("result").predict(new)) == list(result.predict(new)) == expected
    assert "values of 'soil' that training had not ('chalk')" in caplog.text
    assert cli("predict", "result", save(new, "new.csv"), "--out", "out.csv").exit_code == 0
    written = pd.read_csv("out.csv")
    assert list(written["predicted"]) == [label for label in expected if label]  # an empty row
    assert list(written["soil"][:3]) == ["Sand", "clay", "chalk"]


def test_a_model_of_a_whole_table_fills_gaps_with_means():
    table = frame()
    result, x = run(save(table)), table.drop(columns="class")
    filled = result.predict_proba(x.assign(nir=x["nir"].mean()))
    assert result.predict_proba(x.assign(nir=np.nan)) == pytest.approx(filled)


def test_ids_free_text_and_second_labels_stay_out():
    table, rng = soils(), np.random.default_rng(1)
    table["sample"] = [f"S{n:03}" for n in range(300)]
    table["story"] = [
        "A long account of what was seen at the site, " * 2 + w for w in table["soil"]
    ]
    table["visited"] = rng.choice(["2024-05-01", "2024-06-12"], 300)
    table["observer"] = rng.choice(["A", "B"], 300)
    table["german"] = table["class"].map({"forest": "Wald", "grass": "Wiese"})
    table["kind"] = table["class"].map({"forest": "f", "grass": "g"}) + rng.choice(["1", "2"], 300)
    table["old_map"] = table["class"].where(rng.random(300) > 0.04, "water")
    result = run(save(table))
    assert result.features == ["soil", "rain", "slope"]
    assert "'sample' (ids or free text)" in result.notes[0]
    x = table[["soil", "rain", "sample", "story"]]
    assert tune(x, table["class"]).features == ["soil", "rain"]


def test_a_category_that_nearly_settles_the_class_stays():
    table = soils()
    noise = np.random.default_rng(0).random(300) < 0.03
    table["class"] = np.where(table["soil"].isin(["clay", "peat"]) ^ noise, "wet", "dry")
    assert run(save(table)).best.test.overall_accuracy > 0.94


def test_a_category_can_be_switched_off():
    result = run(save(soils()), feature_groups="soil, slope", space={"use_soil": False})
    assert set(result.models["grid"].features_off) >= {f"soil={name}" for name in SOILS}


@pytest.mark.parametrize(
    ("values", "dtype"),
    [(["01", "02", "A", "B"], object), ([1, 2, 3, 4], "category"), (["1", "2", "3", "4+"], object)],
)
def test_codes_are_categories_in_every_batch_and_file(values, dtype):
    table = soils()
    table["soil"] = table["soil"].map(dict(zip(SOILS, values, strict=True))).astype(dtype)
    x, first = table.drop(columns="class"), (table["soil"] == values[0]).to_numpy()
    result = tune(x, table["class"])
    assert outcomes(result) == outcomes(tune(soils().drop(columns="class"), table["class"]))
    assert np.allclose(result.predict_proba(x[first]), result.predict_proba(x)[first])
    if dtype is object:
        assert outcomes(run(save(table))) == outcomes(result)


def test_an_empty_column_is_left_out_of_training_and_filled_in_a_test_set():
    table = soils()
    x, y = table.drop(columns="class").assign(depth=np.nan), table["class"]
    result = tune(x[:200], y[:200], test=(x[200:].assign(slope=np.nan), y[200:]))
    assert result.features == ["soil", "rain", "slope"] and result.n_test == 100


def test_a_typo_among_numbers_is_no_category():
    x = soils().astype({"rain": object})
    x.loc[4, "rain"] = "0.4o"
    with pytest.raises(tuner.InputError, match=r"row 4, column 'rain': '0\.4o' is not a number"):
        tune(x.drop(columns="class"), x["class"])
