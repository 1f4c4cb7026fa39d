"""The process that logs a program's first job."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tuner
from tests.helpers import (
    TUNER,
    background,
    check_mirrored,
    frame,
    lines_in,
    python,
    save,
    wait_until,
)
from tuner.tracking.location import resolve_uri

JOB = """
import sys, tuner
def job(out, **keys):
    return tuner.run("train.csv", strategies="grid", budget=4, out=out, **keys)
"""
COMMAND = *TUNER, "run", "train.csv", "--strategy", "random", "--out", "out", "--budget"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it finds the process in /proc")


def test_only_a_second_job_loads_mlflow_into_the_program():
    save(frame())
    Path("mlflow.py").touch()  # a user's file, which the program itself does not see
    code = "job('a'); assert 'mlflow' not in sys.modules; job('b'); assert 'mlflow' in sys.modules"
    assert (
        python("import pathlib, sys; sys.path[0] = pathlib.Path('ignored')" + JOB + code).stdout
        == ""
    )
    for folder in "ab":
        check_mirrored(tuner.load(folder))


def test_its_failure_reaches_the_programs_logger_without_the_password():
    save(frame())
    store = "postgresql+nodriver://me:Xyzzy@localhost/db"
    said = python(f"{JOB}assert job('out', tracking_uri={store!r}).mlflow is None").stderr
    assert said.count("MLflow cannot log") == 1
    assert "Xyzzy" not in said


def test_jobs_outlive_an_mlflow_that_cannot_be_loaded():
    save(frame())
    Path("mlflow.py").write_text("raise ImportError('no pool', name='sqlalchemy.pool')")
    code = "sys.path.insert(0, '.'); assert job('a').mlflow is job('b').mlflow is None"
    said = python(JOB + code).stderr
    assert said.count("install 'sqlalchemy<2.1'") == 2
    assert "Traceback" not in said


def writer_of(job):
    listing = subprocess.run(["pgrep", "-P", str(job.pid)], capture_output=True, check=True)
    return int(listing.stdout)


def has_ended(process):
    status = Path(f"/proc/{process}/stat")
    return not status.exists() or " Z " in status.read_text()


def statuses():
    if not Path("mlruns/mlflow.db").exists():
        return []
    return [run.info.status for run in MlflowClient(resolve_uri(None)).search_runs(["1"])]


@on_linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_ends_with_the_job(number):
    save(frame())
    with background([*COMMAND, "2000"], stderr=subprocess.DEVNULL) as job:
        wait_until(lambda: len(statuses()) > 2)
        writer = writer_of(job)
        job.send_signal(number)
        job.wait()
        wait_until(lambda: has_ended(writer), 10)
    assert ("KILLED" if number == signal.SIGINT else "RUNNING") in statuses()


def test_a_job_that_is_killed_at_once_goes_on_in_its_own_store():
    save(frame())
    with background([*COMMAND, "48", "--tracking-uri", "new"], stderr=subprocess.DEVNULL):
        wait_until(lambda: lines_in("out") > 0)
    assert tuner.resume("out").mlflow.tracking_uri == resolve_uri("new")


@on_linux
def test_a_job_outlives_it_and_can_be_logged_later():
    save(frame())
    pipes = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with background([*COMMAND, "20"], **pipes) as job:
        wait_until(Path("out/job.yaml").exists)
        os.kill(writer_of(job), signal.SIGKILL)
        assert "`tuner resume` logs the rest" in job.stderr.read()
        assert job.wait() == 0
    check_mirrored(tuner.resume("out"))
