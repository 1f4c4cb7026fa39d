import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import tuner
from tests import helpers
from tests.helpers import QUICK_OPTIONS, ROOT, TUNER, frame, journal, python, run, runs_of, save


def history(result, run_id, key):
    points = MlflowClient(result.mlflow.tracking_uri).get_metric_history(run_id, key)
    return [point.value for point in sorted(points, key=lambda point: point.step)]


def test_the_demo(monkeypatch):
    done = helpers.cli("run", ROOT / "configs" / "demo.yaml", "--out", "out")
    result, lines = tuner.load("out"), journal("out")
    assert result.verdict in done.stdout
    assert "significantly better" in result.verdict
    assert result.models["default"].test.overall_accuracy == 0.896
    assert result.best.test.overall_accuracy >= 0.91
    assert result.mlflow.tracking_uri == f"sqlite:///{Path.cwd()}/mlruns/mlflow.db"

    (job,) = runs_of(result, "job")
    searches = {search.info.run_name: search for search in runs_of(result, "search")}
    assert set(searches) == {"default", "grid", "ga", "pso", "optuna", "vote"}
    assert {s.data.tags["mlflow.parentRunId"] for s in searches.values()} == {job.info.run_id}
    trials = runs_of(result, "trial")
    assert Counter(
        (
            t.data.tags["mlflow.parentRunId"],
            *sorted(t.data.params.items()),
            t.data.metrics["cv_score"],
        )
        for t in trials
    ) == Counter(
        (
            searches[line["strategy"]].info.run_id,
            *sorted((name, str(value)) for name, value in line["params"].items()),
            line["score"],
        )
        for line in lines
    )
    assert {r.info.status for r in (job, *searches.values(), *trials)} == {"FINISHED"}

    curve = np.maximum.accumulate([line["score"] for line in lines if line["strategy"] == "ga"])
    assert history(result, searches["ga"].info.run_id, "best_cv_score") == list(curve)
    assert history(result, job.info.run_id, "best_cv_score/ga") == list(curve)
    assert job.data.metrics["mcnemar_p/default_vs_grid"] == result.comparisons[0].p_value
    files = MlflowClient(result.mlflow.tracking_uri).list_artifacts(job.info.run_id)
    kept = {path.name for path in Path("out").iterdir()} - {".lock", "resume.json"}
    assert {file.path for file in files} >= kept

    inputs = {own.tags[0].value: own.dataset for own in job.inputs.dataset_inputs}
    assert (inputs["training"].name, inputs["evaluation"].name) == ("train.csv", "test.csv")
    assert f"{inputs['training'].digest}-{inputs['evaluation'].digest}" == result.digest

    monkeypatch.setenv("MLFLOW_TRACKING_URI", result.mlflow.tracking_uri)
    x, _ = helpers.statlog("test")
    model = mlflow.pyfunc.load_model(result.mlflow.model_uri)
    named = pd.DataFrame(x, columns=result.features)
    assert list(model.predict(named)) == list(result.predictions[result.best_name])


def test_nested_trials_odd_labels_odd_paths_and_a_deleted_experiment(tmp_path):
    for name in "pyproject.toml", "uv.lock":
        Path(name).write_text("# private")
    save(frame(names=("forêt", "Forest (dense), 50%", "=1+1")))
    options = {"tracking": True, "tracking_uri": "a store? 50%20"}
    first = run("train.csv", **options)
    client = MlflowClient(first.mlflow.tracking_uri)
    assert len(runs_of(first, "trial")) == 5
    (grid,) = (search for search in runs_of(first, "search") if search.info.run_name == "grid")
    outer = [t.score for t in first.trials if (t.strategy, t.outer_fold) == ("grid", 2)]
    assert history(first, grid.info.run_id, "outer_2_cv_score") == outer
    table = client.download_artifacts(grid.info.run_id, "outer_trials.json", ".")
    assert list(
        pd.read_json(table, orient="split").query("outer_fold == 2")["score"]
    ) == pytest.approx(outer)
    assert runs_of(first, "job")[0].info.status == "FINISHED"
    assert len(list(tmp_path.rglob("uv.lock"))) == 1

    client.delete_experiment(first.mlflow.experiment_id)
    assert len(runs_of(run("train.csv", **options), "trial")) == 5
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["a store? 50%20"]


def test_four_jobs_start_at_once_on_a_new_store():
    command = [*TUNER, "run", save(frame()), *QUICK_OPTIONS, "--json"]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    ids = {json.loads(job.communicate()[0])["mlflow"]["run_id"] for job in jobs}
    results = [tuner.load(folder) for folder in Path("results").iterdir()]
    assert len(ids) == len(results) == 4
    for result in results:
        assert len(runs_of(result, "trial")) == 5
        assert runs_of(result, "job")[0].info.status == "FINISHED"


HOST = """
import logging, os, random, sys
import numpy as np
logging.basicConfig(filename="../host.log", filemode="w", level=logging.ERROR)
handlers = list(logging.root.handlers)
import mlflow
mlflow.set_tracking_uri("sqlite:///" + os.path.abspath("../host.db"))
mlflow.set_experiment(experiment_id=mlflow.create_experiment("host", os.path.abspath("../files")))
with mlflow.start_run() as parent:
    random.seed(1); np.random.seed(1)
    import tuner
    x = np.random.default_rng(0).normal(size=(60, 2))
    result = tuner.tune(x, x[:, 0] > 0, test=(x, x[:, 0] > 0), budget=14)
    assert random.random() == random.Random(1).random()
    assert np.random.random() == np.random.RandomState(1).random()
    assert mlflow.active_run().info.run_id == parent.info.run_id
    job = mlflow.get_run(result.mlflow.run_id)
    assert job.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert job.info.experiment_id == parent.info.experiment_id
assert logging.root.handlers == handlers and logging.root.level == logging.ERROR
logging.error("still writing")
"""


def test_a_host_program_is_left_as_it_was():
    Path("empty").mkdir(mode=0o555)
    python(HOST, cwd="empty")
    assert not list(Path("empty").iterdir())
    assert "still writing" in Path("host.log").read_text()


@pytest.mark.parametrize("server", [False, True])
def test_a_store_that_cannot_be_used_costs_one_note(server, caplog):
    Path("mlruns").write_text("a file where the store's folder should be")
    uri = f"http://ann:secret@127.0.0.1:{helpers.free_port()}" if server else None
    result = run(save(frame()), tracking=True, tracking_uri=uri)
    (note,) = (message for message in caplog.messages if "MLflow" in message)
    assert "MLflow cannot log" in note
    assert "secret" not in note
    assert result.mlflow is None


@pytest.mark.parametrize(
    ("given", "expected"), [({}, "true"), ({"MLFLOW_DISABLE_TELEMETRY": "false"}, "false")]
)
def test_telemetry_is_off_unless_the_user_turned_it_on(given, expected):
    code = "import os, tuner.job.api; print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    others = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert python(code, env=others | given).stdout.strip() == expected
