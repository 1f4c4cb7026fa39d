import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.helpers import blobs, frame, run, save, tune
from tuner.result.folder import locked


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_moved_folder_loads_as_the_result_that_was_written():
    table = frame(names=("NA", "01", "=1+1"))
    result = run(save(table), out="out")
    loaded = tuner.load(shutil.move("out", "moved"))
    assert loaded.to_json() == result.to_json() == Path("moved/result.json").read_text()
    assert (loaded.trials, loaded.models) == (result.trials, result.models)
    pd.testing.assert_frame_equal(loaded.predictions, result.predictions)
    for name in result.models:
        assert np.array_equal(loaded.predict(table, name), result.predict(table, name))


def test_nothing_is_written_without_out(tmp_path):
    assert tune(*blobs()).folder is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["thesis.txt", "job.yaml", "result.json", "models"])
def test_a_folder_that_holds_something_else_is_left_alone(name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(tuner.InputError, match="already holds"):
        tune(*blobs(), out="out")
    assert contents("out") == {Path("out", name): b"mine"}


def test_only_the_same_job_on_the_same_samples_may_run_into_a_result():
    tune(*blobs(), out="out")
    tune(*blobs(), out="out", workers=1)
    before = contents("out")
    assert len(tuner.load("out").trials) == 30
    for samples, seed in (blobs(), 1), (blobs(seed=1), 0):
        with pytest.raises(tuner.InputError, match="already holds"):
            tune(*samples, seed=seed, out="out")
    assert contents("out") == before


def test_two_jobs_cannot_share_a_folder():
    with locked(Path("out")), pytest.raises(tuner.InputError, match="Another job"):
        tune(*blobs(), out="out")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    "damage",
    [
        {"vectors": np.array([Trap()])},
        {"sizes": np.array([10**6, 1, 1])},
        {"coefficients": np.zeros((1, 2, 1))},
        {"mean": np.zeros(2)},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_a_tampered_model_is_refused_and_runs_no_code(damage):
    tune(*blobs(), out="out")
    path = "out/models/grid/arrays.npz"
    np.savez(path, **dict(np.load(path)) | damage)
    with pytest.raises(tuner.InputError, match="damaged"):
        tuner.load("out").model("grid")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", ["result.json", "models/grid/model.json"])
def test_a_newer_format_asks_for_an_upgrade(name):
    tune(*blobs(), out="out")
    path = Path("out", name)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(tuner.InputError, match="Upgrade"):
        tuner.load("out")
