import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.helpers import blobs, cli, essence, frame, journal, lines_in, run, save, tune
from tests.scenes import read, train
from tuner.result.folder import locked
from tuner.result.journal import Journal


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
        {"standardise.mean": np.zeros(2)},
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
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(tuner.InputError, match="Upgrade"):
        tuner.load("out")


def test_a_stopped_second_run_leaves_the_first_result_and_goes_on(monkeypatch):
    first, append = run(save(frame()), out="out"), Journal.append
    before = essence("out")

    def stopping(journal, entries):
        append(journal, entries)
        if lines_in("out/.rerun") > 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "append", stopping)
        run("train.csv", out="out")
    assert tuner.load("out").to_json() == first.to_json()
    saved = journal("out/.rerun")
    shutil.copytree("out", "copy")
    tuner.resume("out")
    run("train.csv", out="copy")
    for folder in "out", "copy":
        assert journal(folder)[: len(saved)] == saved
        assert essence(folder) == before
        assert not Path(folder, ".rerun").exists()


def test_a_second_run_leaves_a_whole_result_at_every_step(monkeypatch):
    """A copy made before each change to the folder is what a kill at that moment would leave."""
    run(save(frame()), out="out")
    before, copies = essence("out"), []

    def copying(change):
        def changed(*arguments, **options):
            copies.append(shutil.copytree("out", f"copy {len(copies)}"))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in "replace", "rename", "rmdir":
            patch.setattr(os, name, copying(getattr(os, name)))
        run("train.csv", out="out")
    assert len(copies) > 30
    for copy in copies:
        assert essence(copy) == before
        result = tuner.load(copy)
        assert result.best.seconds in [trial.elapsed for trial in result.trials]  # of one run
    for copy in copies[::6]:
        tuner.resume(copy)
        assert essence(copy) == before
        assert contents(copy).keys() == {copy / path.relative_to("out") for path in contents("out")}


@pytest.mark.parametrize("name", ["arrays.npz", "model.json"])
def test_a_damaged_model_or_picture_blocks_no_other(name):
    result = train()
    (other,) = set(result.models) - {result.best_name}
    tuner.predict_map("out", None, "before.tif", use=other)
    for path in Path("out/models", result.best_name, name), Path("out/quicklook.png"):
        path.write_bytes(path.read_bytes()[:-40])
    assert tuner.load("out").picture is None
    assert cli("report", "out").exit_code == 0
    assert cli("predict", "out", "--use", other, "--out", "after.tif").exit_code == 0
    assert np.array_equal(read("after.tif"), read("before.tif"))
    done = cli("predict", "out", "--out", "best.tif")
    assert (done.exit_code, f"--use: {other}" in done.stderr) == (2, True)
