"""The logged model, as someone who deploys it gets it."""

import json
import os
import shutil
import sys
from pathlib import Path

import mlflow.artifacts
import mlflow.pyfunc
import numpy as np
import pytest
import requests
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tuner
from tests.helpers import ROOT, background, blobs, frame, free_port, run, save, tune, wait_until
from tests.job.test_categories import soils
from tests.job.test_regression import plots
from tuner.tracking.location import resolve_uri


@pytest.fixture(autouse=True)
def _store(monkeypatch, _own_folder):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", resolve_uri(None))


def downloaded(result):
    return Path(mlflow.artifacts.download_artifacts(result.mlflow.model_uri))


def test_it_has_named_columns_an_example_and_probabilities():
    table = frame().astype({"red": int})
    result = run(save(table), tracking=True)
    model = mlflow.pyfunc.load_model(downloaded(result))
    assert model.metadata.signature.inputs.input_names() == ["red", "nir", "swir"]
    assert list(model.input_example.iloc[0]) == pytest.approx(table.iloc[:, :3].mean())
    new = table[["swir", "red", "nir"]]
    assert list(model.predict(new)) == list(result.predict(new))
    chances = model.predict(new, {"probabilities": True})
    assert list(chances) == result.classes and np.allclose(chances, result.predict_proba(new))


def test_it_holds_no_training_rows_but_its_support_vectors():
    x, y = blobs((200, 200), spread=0.3)
    result = tune(x, y, tracking=True, preprocessing=[])
    with np.load(next(downloaded(result).rglob("arrays.npz"))) as arrays:
        found = np.isin(x[:, 0], np.concatenate([arrays[name].ravel() for name in arrays]))
    assert found.sum() == result.best.vectors < 100
    assert list(mlflow.pyfunc.load_model(downloaded(result)).predict(x)) == list(result.predict(x))


def test_a_regression_gives_intervals_on_request():
    result, new = run(save(plots()), label="biomass", tracking=True), plots(9, seed=1)
    found = mlflow.pyfunc.load_model(downloaded(result)).predict(new, {"coverage": 0.8})
    assert np.allclose(found["predicted"], result.predict(new))
    assert np.allclose(found[["low", "high"]], result.predict_interval(new, 0.8))


def test_an_estimator_deploys():
    (x, y), keys = blobs(), {"space": {"n_neighbors": [1, 9]}, "strategies": "grid"}
    result = tuner.tune(x, y, model=KNeighborsClassifier(), **keys)
    assert list(mlflow.pyfunc.load_model(downloaded(result)).predict(x)) == list(result.predict(x))


@pytest.mark.parametrize("last", [SVC(), tuner.SVC(probability=True), KNeighborsClassifier()])
def test_a_search_object_logs_its_best_model(last):
    table, grid = frame(), {"standardscaler__with_std": [True, False]}
    x, pipeline = table.drop(columns="class"), make_pipeline(StandardScaler(), last)
    search = tuner.TunerSearchCV(pipeline, grid, tracking=True).fit(x, table["class"])
    found = mlflow.search_runs(None, "tags.tuner.kind = 'job'", search_all_experiments=True)
    model = mlflow.pyfunc.load_model(f"runs:/{found['run_id'].item()}/model")
    assert list(model.predict(table)) == list(search.predict(x))
    if hasattr(last, "predict_proba"):
        assert np.allclose(model.predict(x, {"probabilities": True}), search.predict_proba(x))


def test_mlflow_serves_it_from_an_environment_of_its_own_requirements(tmp_path):
    path = os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]])
    if not shutil.which("uv", path=path):
        pytest.skip("uv is not installed")
    result, new = run(save(soils()), tracking=True), soils(20, seed=1).drop(columns="class")
    folder, port = downloaded(result), free_port()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        str(folder),
        "-p",
        str(port),
    ]
    settings = {"PATH": path, "MLFLOW_ENV_ROOT": str(tmp_path / "environments"), "PYTHONPATH": ""}
    settings["UV_PYTHON_DOWNLOADS"], url = "never", f"http://127.0.0.1:{port}"
    settings["PATH"] += os.pathsep + str(Path(sys.base_prefix, "bin"))

    def answers():
        assert server.poll() is None, "the server ended"
        try:
            return requests.get(f"{url}/ping", timeout=2).ok
        except OSError:
            return False

    with background([*command, "--env-manager", "uv"], env=os.environ | settings) as server:
        wait_until(answers, 600)
        rows = {"dataframe_split": json.loads(new.to_json(orient="split", index=False))}
        labels = requests.post(f"{url}/invocations", json=rows).json()
        asked = rows | {"params": {"probabilities": True}}
        chances = requests.post(f"{url}/invocations", json=asked).json()
        example = json.loads((folder / "serving_input_example.json").read_text())
        assert requests.post(f"{url}/invocations", json=example).ok
    assert list(tmp_path.glob("environments/**/site-packages/tuner/result/model.py"))
    assert labels == {"predictions": list(result.predict(new))}
    found = [list(row.values()) for row in chances["predictions"]]
    assert np.allclose(found, result.predict_proba(new))
