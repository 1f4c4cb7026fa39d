"""Data and commands that several test files use."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder
from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from packaging.version import Version
from typer.testing import CliRunner

import tuner
from tuner.cli.main import app
from tuner.data.source import example_data

ROOT = Path(__file__).parent.parent
TUNER = [sys.executable, "-m", "tuner"]
QUICK = {"strategies": ["grid"], "budget": 4, "kernel": "rbf", "tracking": False}
QUICK_OPTIONS = ["--strategy", "grid", "--budget", "4", "--kernel", "rbf"]


def blobs(sizes=(30, 30, 30), features=3, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    centres = 1.5 * np.random.default_rng(99).normal(size=(len(sizes), features))
    return centres[y] + spread * rng.normal(size=(len(y), features)), y


def frame(sizes=(30, 30, 30), names=("forest", "water", "urban"), seed=0):
    x, y = blobs(sizes, seed=seed)
    table = pd.DataFrame((100 + 10 * x).round(2), columns=["red", "nir", "swir"])
    table["class"] = np.array(names, object)[y]
    return table


def save(table, name="train.csv"):
    table.to_csv(name, index=False)
    return name


def statlog(part):
    table = pd.read_csv(example_data("statlog_landsat")[part])
    return table.drop(columns="class").to_numpy(float), table["class"].to_numpy(object)


def public(name):
    if "TUNER_DATA" not in os.environ:
        missing = pytest.fail if "CI" in os.environ else pytest.skip
        missing("TUNER_DATA does not point at the public data sets")
    return Path(os.environ["TUNER_DATA"], name)


def skip_below(package, least, reason):
    """For the run on the oldest dependencies."""
    if Version(version(package)) < Version(least):
        pytest.skip(f"{package} before {least} {reason}")


def tune(x, y, **options):
    return tuner.tune(x, y, **(QUICK | options))


def run(source, **options):
    return tuner.run(source, **(QUICK | options))


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def python(code, **options):
    """Run code in a fresh process, and return what it printed."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def blocks(page, language):
    """The examples on a page of the manual."""
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def journal(folder):
    return [json.loads(line) for line in Path(folder, "trials.jsonl").read_text().splitlines()]


def outcomes(result):
    return [(t.strategy, t.outer_fold, t.params, t.score, t.fold_scores) for t in result.trials]


def runs_of(result, kind):
    from mlflow import MlflowClient

    tracked = result.mlflow
    query = f"tags.tuner.job = '{tracked.run_id}' and tags.tuner.kind = '{kind}'"
    return MlflowClient(tracked.tracking_uri).search_runs([tracked.experiment_id], query)


def essence(folder):
    """All of a result but its timings and its place in MLflow."""
    result = tuner.load(folder)
    content = json.loads(result.to_json()) | {"mlflow": None}
    for own in *content["models"].values(), *content["repeats"].values():
        del own["seconds"]
    arrays = {name: model.calibration.sigmoids.tolist() for name, model in result.fitted.items()}
    return content, outcomes(result), result.predictions.to_csv(), arrays


def check_mirrored(result):
    """MLflow has each of the result's trials once, and nothing of it is left running."""
    from mlflow import MlflowClient

    (job,), searches, trials = (runs_of(result, kind) for kind in ("job", "search", "trial"))
    own = [trial for trial in result.trials if trial.outer_fold is None]
    assert sorted(
        (t.info.run_name.rpartition("-")[0], t.data.metrics["cv_score"]) for t in trials
    ) == sorted((t.search, t.score) for t in own)
    names = {trial.search for trial in own} | {*result.models}
    assert sorted(search.info.run_name for search in searches) == sorted(names)
    assert {run.info.status for run in (job, *searches, *trials)} == {"FINISHED"}
    client, name = MlflowClient(result.mlflow.tracking_uri), own[-1].search
    steps = [
        point.step for point in client.get_metric_history(job.info.run_id, f"best_cv_score/{name}")
    ]
    assert sorted(steps) == list(range(1, 1 + sum(trial.search == name for trial in own)))
    assert len(client.get_run(job.info.run_id).outputs.model_outputs) == 1
    assert "report.html" in {file.path for file in client.list_artifacts(job.info.run_id)}


def cut(folder, lines, torn=b""):
    """Make a finished folder look as if its job had been stopped."""
    path = Path(folder, "trials.jsonl")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines]) + torn)
    Path(folder, "result.json").unlink()


def lines_in(folder):
    path = Path(folder, "trials.jsonl")
    return path.read_bytes().count(b"\n") if path.exists() else -1


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def background(command, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.communicate()


@contextmanager
def server(*command, port=None, **options):
    """The address and the process of a server that takes --port, once its /health answers."""
    port = port or free_port()

    def answers():
        assert process.poll() is None, "the server ended"
        try:
            return urlopen(f"http://127.0.0.1:{port}/health", timeout=2).status == 200
        except OSError:
            return False

    with background([*command, "--port", str(port)], **options) as process:
        wait_until(answers)
        yield f"http://127.0.0.1:{port}", process


def install_package(folder, files, site):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    (wheel,) = WheelBuilder(str(folder)).build(directory=str(folder), versions=["standard"])
    with WheelFile.open(wheel) as source:
        install(source, SchemeDictionaryDestination({"purelib": str(site)}, "", "posix"), {})
