"""What each format's tuner stored opens whole, and predicts as it did."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.formats.store import FAMILIES
from tests.geo.test_years import classes, series
from tests.helpers import cli, runs_of, skip_below
from tests.scenes import read
from tests.service.running import service
from tuner.records import job as record
from tuner.result import stored as model
from tuner.tracking.location import resolve_uri

STORED = Path(__file__).parent


@pytest.fixture(autouse=True, params=range(1, max(model.FORMAT, record.FORMAT) + 1))
def _stored(request, _own_folder):
    shutil.copytree(STORED / str(request.param), ".", dirs_exist_ok=True)


def test_each_familys_models_predict_the_same():
    result, new = tuner.load("table"), pd.read_csv("test.csv")
    assert {own.family for own in result.models.values()} == set(FAMILIES)
    for name in result.models:
        expected, alone = (
            pd.read_csv(f"expected/{name}.csv"),
            tuner.load_model(f"table/models/{name}"),
        )
        assert (
            list(result.predict(new, name))
            == list(alone.predict(new))
            == list(expected["predicted"])
        )
        assert np.allclose(result.predict_proba(new, name), expected[result.classes], atol=1e-7)


@pytest.mark.parametrize("folder", ["table", "scene"])
def test_a_result_opens_whole(folder):
    result, stored = tuner.load(folder), json.loads(Path(folder, "result.json").read_text())
    opened = json.loads(result.to_json())
    assert {key: opened[key] for key in stored} == stored
    assert len(result.trials) == Path(folder, "trials.jsonl").read_text().count("\n")
    assert len(result.predictions) == result.n_test
    assert stored["best"] in tuner.write_report(folder).read_text()


def test_a_regression_on_categories_and_gaps_predicts_the_same():
    if not Path("quantity").exists():
        pytest.skip("this format had no regression")
    result, new = tuner.load("quantity"), pd.read_csv("expected/quantity.csv")
    for name in result.models:
        assert np.allclose(result.predict(new, name), new[name])
        assert np.allclose(result.predict_interval(new, use=name)[:, 0], new[f"{name} low"])
    assert "Predicted against observed" in tuner.write_report("quantity").read_text()


def test_a_model_in_cells_predicts_the_same():
    if not Path("cells").exists():
        pytest.skip("this format had no cells")
    x, expected = np.hsplit(np.load("expected/cells.npy"), 2)
    assert np.allclose(tuner.load("cells").predict_proba(x), expected, atol=1e-4)


def test_a_boosting_model_predicts_the_same():
    if not Path("boosting").exists():
        pytest.skip("this format had no boosting")
    skip_below("scikit-learn", "1.10", "need not open an estimator of that version")
    x, expected = np.hsplit(np.load("expected/boosting.npy"), 2)
    assert np.allclose(tuner.load_model("boosting").probabilities(x), expected)


def test_a_model_of_a_season_maps_another_year():
    if not Path("seasons").exists():
        pytest.skip("this format had no seasons")
    tuner.predict_map("seasons", series([2024], "09-01"), "map.tif")
    assert np.array_equal(read("map.tif", 1), classes(2024) + 1)
    assert list(tuner.load("seasons").years) == [2019]


def test_a_scene_maps_the_same():
    assert cli("predict", "scene", "scene.tif", "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif"), read("expected/map.tif"))


def test_a_services_root_keeps_its_tokens_jobs_and_searches():
    if not Path("root").exists():
        pytest.skip("this format has no users or searches")
    expected = json.loads(Path("expected/root.json").read_text())
    with service(Path("root").resolve()) as api:
        api.token = expected["token"]
        (job,), (search,) = (api("GET", route).json() for route in ("/jobs", "/searches"))
        shutil.copytree("table", f"root/jobs/{job['id']}/result")
        assert job["owner"] == "analyst" and api("GET", f"/jobs/{job['id']}/result").ok
        best = api("GET", f"/searches/{search['id']}").json()["best"]
        assert (best["params"], best["score"]) == (expected["params"], 0.5)
        assert api("POST", f"/searches/{search['id']}/ask").json()["trial"] == 1


def test_an_mlflow_store_keeps_its_runs_and_takes_more():
    skip_below("mlflow", "3.19", "cannot open a store of that version")
    Path("mlruns").mkdir()
    with closing(sqlite3.connect("mlruns/mlflow.db")) as database:
        database.executescript(lzma.decompress(Path("mlflow.sql.xz").read_bytes()).decode())
    result = tuner.load("table")
    result.mlflow.tracking_uri = resolve_uri(None)
    scores = [run.data.metrics["cv_score"] for run in runs_of(result, "trial")]
    assert sorted(scores) == sorted(trial.score for trial in result.trials)
    Path("mlruns/artifacts").mkdir()
    more = tuner.run("test.csv", strategies="grid", budget=2)
    assert more.mlflow.experiment_id == result.mlflow.experiment_id
    assert len(runs_of(more, "trial")) == 3
