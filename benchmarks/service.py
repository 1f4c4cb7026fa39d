"""How quickly a busy service answers, and how many trials it takes by ask and tell."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import tuner
from benchmarks.large import clusters
from benchmarks.process import TUNER
from tuner.service.access import User
from tuner.service.connection import Connection
from tuner.service.queue import Queue

TOKEN, STORED, CLIENTS, TRIALS = "benchmark", 1000, 8, 4000


@contextmanager
def _serving(root):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [TUNER, "serve", "--root", root, "--port", str(port), "--jobs", "2"]
    environment = os.environ | {"TUNER_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        process.stderr.readline()  # which says that it listens
        try:
            yield tuner.Client(f"127.0.0.1:{port}", TOKEN)
        finally:
            process.terminate()


def _table(rows):
    x, y = clusters(rows)
    return pd.DataFrame(x).add_prefix("band").assign(**{"class": y})


def _store(root):
    """Copies of one finished job."""
    _table(100).to_csv(table := Path(root, "t.csv"), index=False)
    tuner.run(table, strategies="grid", budget=2, plain=True, tracking=False, out=Path(root, "one"))
    queue = Queue(Path(root, "jobs.db"), STORED)
    for number in range(STORED):
        job = queue.add(f"job {number}", {"data": "t.csv"}, User("admin", True), None)
        queue.move(job.id, ["queued"], "finished")
        shutil.copytree(
            Path(root, "one"), Path(root, "jobs", job.id, "result"), copy_function=os.link
        )
    return job.id


def _answers(client, *routes):
    times = []
    for _ in range(100):
        start = time.perf_counter()
        for route in routes:
            client.connection.call("GET", route)
        times.append(1000 * (time.perf_counter() - start))
        time.sleep(0.05)
    return f"{np.median(times):.0f} ms, at worst {max(times):.0f} ms"


def _work(address, route):
    """When it began and when it ended."""
    connection, start = Connection(address, TOKEN), time.time()
    while (asked := connection.call("POST", f"{route}/ask").json())["trial"] is not None:
        told = {"trial": asked["trial"], "score": asked["params"]["x"]}
        connection.call("POST", f"{route}/tell", json=told)
    return start, time.time()


def service(options):
    with tempfile.TemporaryDirectory() as root:
        stored = f"/jobs/{_store(root)}"
        with _serving(root) as client:
            running = [client.submit(_table(15_000), seed=seed) for seed in (0, 1)]
            for job in running:
                next(client.trials(job))
            cases = {
                f"The list of {STORED:,} jobs, while two more run": ["/jobs"],
                "A running job's state and trials": [f"/jobs/{job}", f"/jobs/{job}/trials"],
                "A finished job's state, result and trials": [
                    stored,
                    f"{stored}/result",
                    f"{stored}/trials",
                ],
            }
            for title, routes in cases.items():
                yield {"": title, "measured": _answers(client, *routes)}
            assert [client.cancel(job).state for job in running] == ["cancelled"] * 2
            time.sleep(2)
            search = {"space": {"x": {"low": 0, "high": 1}}, "strategy": "random", "budget": TRIALS}
            route = f"/searches/{client.connection.post_once('/searches', search)}"
            with ProcessPoolExecutor(CLIENTS) as pool:
                spans = np.array(
                    [
                        *pool.map(
                            _work, *zip(*[(client.connection.url, route)] * CLIENTS, strict=True)
                        )
                    ]
                )
            assert client.connection.call("GET", route).json()["told"] == TRIALS
            title = f"Ask and tell with `random`, {CLIENTS} clients, MLflow on"
            yield {"": title, "measured": f"{TRIALS / np.ptp(spans):.0f} trials a second"}
