import errno
import multiprocessing
import os
import re
import resource
import shlex
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.helpers import (
    QUICK_OPTIONS,
    TUNER,
    background,
    blobs,
    check_mirrored,
    cli,
    cut,
    essence,
    frame,
    journal,
    lines_in,
    outcomes,
    run,
    save,
    tune,
    wait_until,
)
from tests.scenes import train
from tuner.evaluation.folds import ModelFolds
from tuner.job import searches
from tuner.job.config.reading import read_job
from tuner.result.journal import Journal, read_entries
from tuner.search.registry import STRATEGIES
from tuner.search.strategies.random import Random

SMALL_BATCHES = {"ga": {"population": 5}, "pso": {"particles": 5}}
SMALL_BATCHES |= {"random": {"batch": 5}, "optuna": {"batch": 5, "startup": 3}}


@pytest.mark.parametrize("name", list(STRATEGIES))
def test_five_trials_a_stop_and_five_more_are_the_ten_of_an_unbroken_run(name, monkeypatch):
    monkeypatch.setattr(searches, "MOST_PATHS", 1 if name in ("grid", "sweep") else 5)
    table, options = save(frame()), {"strategies": {name: SMALL_BATCHES.get(name)}, "budget": 10}
    run(table, test=table, out="whole", **options)
    append, stop = Journal.append, 3 if name == "sweep" else 5  # whose paths have 3 and 7

    def stopping(self, entries):
        append(self, entries)
        if lines_in("out") > stop:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "append", stopping)
        run(table, test=table, out="out", **options)
    saved, computed, score = journal("out"), [], ModelFolds.score_path
    assert stop < len(saved) < lines_in("whole")
    monkeypatch.setattr(
        ModelFolds, "score_path", lambda *given: computed.extend(given[-1]) or score(*given)
    )
    assert cli("resume", "out").exit_code == 0
    assert essence("out") == essence("whole")
    assert journal("out")[: len(saved)] == saved
    assert sorted(map(str, computed)) == sorted(
        5 * [str(t["params"]) for t in journal("out")[len(saved) :]]
    )


def test_a_journal_cut_anywhere_gives_the_same_result():
    table = frame().assign(note="text")
    options = {"strategies": "grid,ga", "model": "svm,cart", "repeats": 2, "budget": 3, "folds": 2}
    run(save(table), out="whole", **options)
    for lines in 0, 3, 9, 71, lines_in("whole"):
        cut(copy := shutil.copytree("whole", f"copy {lines}"), lines, b'{"strategy": "g')
        tuner.resume(copy)
        assert essence(copy) == essence("whole")


def test_a_job_on_a_scene_or_on_arrays_goes_on_too():
    train()
    before = essence("out")
    cut("out", 7)
    tuner.resume("out")
    assert essence("out") == before
    whole = tune(*blobs(), out="arrays")
    cut("arrays", 6)
    assert "Call tuner.tune as before" in cli("resume", "arrays").stderr
    again = tune(*blobs(), out="arrays")
    assert (outcomes(again), again.trials[:6]) == (outcomes(whole), whole.trials[:6])


def test_changed_data_and_a_changed_strategy_are_refused(monkeypatch):
    run(save(table := frame()), strategies="random", out="out")
    cut("out", 7)
    save(table.assign(red=table["red"] + (table.index == 40)))
    done = cli("resume", "out")
    assert (done.exit_code, "has changed since the job began" in done.stderr) == (2, True)
    save(table, "moved.csv")
    job = Path("out/job.yaml")
    edited = job.read_text().partition("\n")[2].replace("train.csv", "moved.csv")
    job.write_text(edited.replace("metric: accuracy", "metric: kappa"))
    assert "metric has changed" in cli("resume", "out").stderr
    job.write_text(edited, "utf-8-sig")
    assert tuner.resume(shutil.copytree("out", "copy")).n_train == 90
    monkeypatch.setattr(Random, "ask", lambda self: [self._space.decode([0.5, 0.5])])
    assert "now asks for other settings" in cli("resume", "out").stderr
    assert lines_in("out") >= 6


JOB = f"""
import pathlib, tuner
if pathlib.Path(out, "job.yaml").exists():
    tuner.resume(out)
else:
    strategies = {dict.fromkeys(list(STRATEGIES)) | SMALL_BATCHES}
    tuner.run("train.csv", test="train.csv", strategies=strategies, budget=20, out=out)
"""


def test_a_job_that_is_killed_at_twenty_moments_ends_as_an_unbroken_one():
    save(frame((150, 150, 150)))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tuner.service.warm"])
    exec(JOB, {"out": "whole"})
    database, rng = sqlite3.connect("mlruns/mlflow.db"), np.random.default_rng(0)

    def runs(condition="1"):
        return database.execute(f"SELECT count(*) FROM runs WHERE {condition}").fetchone()[0]

    def entries():
        """The first kill may come before there is a journal."""
        return read_entries(Path("out/trials.jsonl")) if lines_in("out") > 0 else []

    def progress(folder):
        """Trials, their runs, the result's files and their copies in MLflow."""
        files = (len(own) for top in (folder, "mlruns/artifacts") for *_, own in os.walk(top))
        return lines_in(folder) + runs() + sum(files)

    total, whole, start, unfinished = runs(), progress("whole"), progress("out"), 0
    for moment in np.sort(rng.uniform(1, 0.97 * whole, 20)):
        saved = entries()
        process = context.Process(target=exec, args=(JOB, {"out": "out"}))
        process.start()
        while progress("out") - start < moment and process.is_alive():
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        unfinished += runs("name = 'train' AND status = 'FINISHED'") == 1
        assert entries()[: len(saved)] == saved
    assert unfinished == 20
    assert cli("resume", "out").exit_code == 0
    assert essence("out") == essence("whole")
    check_mirrored(tuner.load("out"))
    assert runs() == 2 * total
    assert {p.name for p in Path("out").iterdir()} == {p.name for p in Path("whole").iterdir()}


LONG = "--test", "train.csv", "--strategy", "random", "--budget", "400", "--no-tracking", "--out"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_prints_the_best_so_far_and_the_command_that_resumes(number):
    command = *TUNER, "run", save(frame((200, 200, 200))), *LONG, "my out"
    with background(command, stderr=subprocess.PIPE, text=True) as job:
        wait_until(lambda: lines_in("my out") > 1)
        job.send_signal(signal.SIGSTOP)
        assert "Another job is working in" in cli("resume", "my out").stderr
        job.send_signal(number)
        job.send_signal(signal.SIGCONT)
        said = job.communicate(timeout=15)[1]
    assert job.returncode == 130
    assert f"CV score of {max(trial['score'] for trial in journal('my out')):.4f}" in said
    assert shlex.split(re.search("To go on: (.*)", said)[1]) == [
        "tuner",
        "resume",
        str(Path("my out").resolve()),
    ]


def test_a_full_disk_loses_nothing():
    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    arguments = "run", save(frame()), *LONG
    done = subprocess.run(
        [*TUNER, *arguments, "out"], preexec_fn=full, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "File too large" in done.stderr
    assert "To go on: tuner resume" in done.stderr
    assert Path("out/trials.jsonl").stat().st_size == 60_000
    assert cli("resume", "out").exit_code == cli(*arguments, "whole").exit_code == 0
    assert essence("out") == essence("whole")


def test_a_timeout_ends_each_search_and_compares_what_it_has(spread):
    data = {"test": blobs(seed=1), "strategies": "grid,random", "budget": 100_000, "kernel": None}
    result = tune(*blobs(), timeout="2s", out="out", **data)
    assert list(result.models) == ["default", "grid", "random", "vote"]
    assert len(result.comparisons) == 6
    for name in "grid", "random":
        assert 0 < result.models[name].trials < 100_000
        assert any(re.match(f"{name} ended after .* timeout", note) for note in result.notes)
    cut("out", lines_in("out"))
    again = tune(*blobs(), timeout="2s", out="out", **data)
    assert again.models["grid"] == result.models["grid"]


def test_a_timeout_stops_a_running_solve_and_spoils_no_later_score(spread):
    x, y = blobs((1500, 1500), spread=3)
    space = [{"kernel": "linear", "C": 1}, {"kernel": "poly", "C": 1e9, "gamma": 9, "degree": 7}]
    options = {"test": (x, y), "kernel": None, "budget": None, "folds": 50, "repeats": 2}
    result = tune(x, y, space=space, timeout=4, **options)
    plain = tune(x, y, space=space[:1], **options)
    assert outcomes(result) == outcomes(plain)


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), ("90", 90), ("10 min", 600), ("1.5h", 5400)]
)
def test_a_timeout_is_written_as_people_do(written, seconds):
    assert read_job({"timeout": written}).timeout == seconds
    with pytest.raises(tuner.InputError, match="not a time"):
        read_job({"timeout": "10 ms"})


def test_a_finished_folder_is_logged_on_request_unless_it_is_damaged():
    run(save(frame()), out="out")
    Path("out/resume.json").unlink()
    assert tuner.resume("out").mlflow is None
    first = tuner.resume("out", tracking_uri="store")
    check_mirrored(first)
    assert tuner.resume("out").mlflow == first.mlflow
    Path("out/trials.jsonl").write_text("")
    assert "lacks trials" in cli("resume", "out").stderr


@pytest.mark.parametrize("name", ["predictions.csv", "report.html"])
def test_a_disk_that_fills_at_the_very_end_is_an_outage(monkeypatch, name):
    def replace(file, target, original=Path.replace):
        if target.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(file, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        done = cli("run", save(frame()), *QUICK_OPTIONS, "--no-tracking", "--out", "out")
    assert (done.exit_code, "To go on: tuner resume" in done.stderr) == (1, True)
    assert cli("resume", "out").exit_code == 0
