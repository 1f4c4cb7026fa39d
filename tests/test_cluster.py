"""Real `dask scheduler` and `dask worker` processes on loopback."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tuner
from tests.helpers import (
    TUNER,
    background,
    blobs,
    cli,
    essence,
    frame,
    free_port,
    lines_in,
    outcomes,
    save,
    tune,
    wait_until,
)
from tests.job.test_categories import soils
from tests.scenes import bands, read, train
from tests.scenes import job as scene_job
from tuner.job import splits
from tuner.models.svm import cells
from tuner.parallel import cluster

DASK = sys.executable, "-m", "dask"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Processes(ExitStack):
    def start(self):
        port, here = str(free_port()), ("--host", "127.0.0.1", "--no-dashboard")
        self.address = f"tcp://127.0.0.1:{port}"
        command = *DASK, "scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0", *here
        self.scheduler = self.enter_context(background(command, **QUIET))
        return self

    def worker(self):
        command = *DASK, "worker", self.address, "--nthreads", "1", "--no-nanny", "--no-dashboard"
        # Elsewhere, so that it cannot open the job's files by their names.
        return self.enter_context(background([*command, "--host", "127.0.0.1"], cwd="/", **QUIET))


@pytest.fixture(scope="module")
def address():
    with Processes() as processes:
        processes.start().worker(), processes.worker()
        with Client(processes.address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2)
        yield processes.address


def test_a_cluster_gives_the_local_result_and_the_samples_travel_once(address, monkeypatch):
    x, y = blobs(features=400)
    sizes, wrap = [], cluster._Parcel.__init__
    monkeypatch.setattr(
        cluster._Parcel, "__init__", lambda p, c: sizes.append(len(c)) or wrap(p, c)
    )
    options = {"model": "svm,lssvm,rvm,cart", "strategies": "ga", "budget": 2, "folds": 2}
    remote = tune(x, y, scheduler=address, **options)
    assert outcomes(remote) == outcomes(tune(x, y, **options))
    assert len([size for size in sizes if size > x.nbytes / 10]) == 1
    assert len(sizes) > 6 * 4 * 3 * 2


def test_a_scenes_windows_give_the_local_map(address):
    values = bands(side=300, noise=900)
    values[0, 5, 5] = np.nan
    train(values, ["bands", "gaussian"])
    tuner.predict_map("out", None, "map.tif", probabilities="p.tif")
    options = "--out", "far.tif", "--probabilities", "q.tif", "--scheduler", address
    assert cli("predict", "out", *options).exit_code == 0
    assert np.array_equal(read("far.tif"), read("map.tif"))
    assert np.allclose(read("q.tif"), read("p.tif"), atol=1e-6, equal_nan=True)


def test_the_default_job_and_its_smoothed_map_are_the_local_ones(address):
    data = scene_job(bands(side=300, noise=900), max_samples=200)
    keys = {"strategies": "random", "budget": 6, "tracking": False}
    tuner.run(data, out="near", **keys)
    tuner.run(data, out="far", scheduler=address, **keys)
    assert essence("near") == essence("far")
    assert tuner.load("far").model().margin
    tuner.predict_map("near", None, "near.tif")
    tuner.predict_map("far", None, "far.tif", scheduler=address)
    assert np.array_equal(read("far.tif"), read("near.tif"))


@pytest.mark.parametrize(
    "keys",
    [
        {"label": "rain"},
        {"metric": "log_loss"},
        {"metric": lambda truth, predicted: (truth == predicted).mean()},
        {
            "model": make_pipeline(StandardScaler(), Ridge()),
            "label": "rain",
            "space": {"ridge__alpha": [1, 9]},
        },
    ],
)
def test_any_task_metric_and_estimator_gives_the_local_trials(address, keys):
    data = {"train": save(soils(100)), "test": save(soils(50, seed=1), "test.csv")}
    keys = keys | {"strategies": "ga", "budget": 3, "folds": 2, "tracking": False}
    local, remote = (tuner.run({"data": data}, scheduler=one, **keys) for one in (None, address))
    assert outcomes(remote) == outcomes(local) and all(trial.score for trial in local.trials)


def test_cells_are_fitted_on_the_cluster_as_they_are_here(address, monkeypatch):
    monkeypatch.setattr(splits, "MOST_EXACT", 1000)
    monkeypatch.setattr(splits, "SEARCHED_FOR_CELLS", 200)
    monkeypatch.setattr(cells, "CORE", 300)
    sent, submit_all = [], cluster.Cluster.submit_all

    def watched(self, tasks):
        tasks = list(tasks)
        sent.extend(task.func.__name__ for _, task in tasks)
        return submit_all(self, tasks)

    monkeypatch.setattr(cluster.Cluster, "submit_all", watched)
    x, y = blobs((700, 700), spread=2)
    local, remote = (tune(x, y, budget=1, scheduler=one) for one in (None, address))
    assert "_cell" in sent and (local.predict_proba(x) == remote.predict_proba(x)).all()


def test_a_timeout_gives_up_the_clusters_units(address, spread):
    result = tune(*blobs(), test=blobs(seed=1), budget=10_000, timeout=1, scheduler=address)
    assert 0 < result.models["grid"].trials < 10_000


def test_a_worker_with_other_versions_is_refused(address, monkeypatch):
    monkeypatch.setitem(cluster._versions(), "numba", "0.1")
    with pytest.raises(tuner.InputError, match=r"Install numba==0\.1"):
        tune(*blobs(), scheduler=address)


def test_killed_workers_change_nothing_and_a_killed_scheduler_loses_nothing():
    arguments = "run", save(frame()), "--test", "train.csv", "--strategy", "ga,random"
    arguments += "--budget", "100", "--no-tracking", "--out"
    assert cli(*arguments, "local").exit_code == 0
    with Processes() as processes:
        command = *TUNER, *arguments[:-1], "--scheduler", processes.start().address, "--out"
        only = processes.worker()
        with background([*command, "out"]) as job:
            wait_until(lambda: lines_in("out") > 20)
            only.kill()  # and with it every copy of the samples that a worker had
            assert lines_in("out") < 200
            processes.worker()
            assert job.wait(180) == 0
        assert essence("out") == essence("local")

        with background([*command, "lost"], stderr=subprocess.PIPE, text=True) as job:
            wait_until(lambda: lines_in("lost") > 20)
            os.kill(processes.scheduler.pid, signal.SIGKILL)
            said = job.communicate(timeout=120)[1]
        assert (job.returncode, "Traceback" in said) == (1, False), said
        assert "was lost" in said
    assert cli("resume", "lost", "--scheduler", "").exit_code == 0
    assert essence("lost") == essence("local")


def test_an_absent_scheduler_is_named_and_costs_a_finished_result_nothing(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    before = tune(*blobs(), out="out")
    for address in f"tcp://127.0.0.1:{free_port()}", "typo://127.0.0.1:1":
        with pytest.raises(tuner.InputError, match="No Dask scheduler answers"):
            tune(*blobs(), scheduler=address, out="out")
    assert tuner.load("out").trials == before.trials


def test_an_objective_gives_the_local_trials(address):
    def objective(params):
        if params["x"] < 0.2:
            raise ValueError("too small")
        return params["f"](params["x"])

    def trials(**keywords):
        found = tuner.optimize(objective, space, budget=16, tracking=False, **keywords)
        return [(trial.params, trial.score, trial.error) for trial in found.trials]

    space, keys = {"x": tuner.Range(0, 1), "f": [abs, lambda x: -x]}, {"tracking": False}
    assert trials(scheduler=address, out="out") == trials()
    processes = tuner.optimize(lambda _: os.getpid(), space, budget=4, scheduler=address, **keys)
    assert os.getpid() not in [trial.score for trial in processes.trials]
    lock = threading.Lock()
    with pytest.raises(tuner.InputError, match="cannot be sent"):
        tuner.optimize(lambda _: lock.locked(), space, scheduler=address, **keys)
