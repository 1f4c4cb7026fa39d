"""The part that sets a Dask cluster against threads, on the same two cores."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np

import tuner
from benchmarks.page import seconds
from benchmarks.peers import CORES
from benchmarks.workloads import load

ADDRESS, BUDGET, FOLDS = "tcp://127.0.0.1:8799", 48, 5


def _start(stack, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)


def cluster(options):
    from distributed import Client

    x, y = load("covertype")

    def search(size, scheduler):
        rows = np.random.default_rng(0).permutation(len(y))[:size]
        job = {"strategies": "ga", "kernel": "rbf", "tracking": False, "scheduler": scheduler}
        job["exact"] = True  # racing would leave out some of the units that are counted below
        return tuner.tune(x[rows], y[rows], test=(x[::99] + 1, y[::99]), **job).models["ga"].seconds

    with ExitStack() as stack:
        _start(stack, "scheduler", "--port", ADDRESS.rpartition(":")[2])
        for _ in range(CORES):
            _start(stack, "worker", ADDRESS, "--nthreads", "1", "--no-nanny")
        with Client(ADDRESS, timeout=60) as client:
            client.wait_for_workers(CORES)
        search(200, ADDRESS)  # the workers load the engine
        for size in 200, 2000, 5000, 15_000:
            local, remote, units = search(size, None), search(size, ADDRESS), BUDGET * FOLDS
            yield {
                "": f"{size:,} samples",
                "a unit's work": f"{1000 * CORES * local / units:.1f} ms",
                "threads": seconds(local),
                "cluster": seconds(remote),
                "overhead for each unit": f"{1000 * (remote - local) / units:.1f} ms",
            }
