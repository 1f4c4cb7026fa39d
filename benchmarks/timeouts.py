"""Whether jobs keep to their timeout, and how well a long one foretells its time."""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_friedman1

from benchmarks.large import bands, clusters, rules
from benchmarks.page import seconds
from benchmarks.process import TUNER


def friedman(rows):
    return make_friedman1(rows, noise=1, random_state=0)


# The table's maker and its rows, or an example; further options; and the limits in seconds.
LIMITED = [
    (clusters, 300, "", [10]),
    (clusters, 5000, "", [10, 30]),
    (clusters, 30_000, "", [10, 30]),
    (clusters, 200_000, "", [10, 60]),
    (bands, 10**6, "", [10, 60]),
    (friedman, 30_000, "", [10]),
    ("indian_pines", 0, "", [10, 30]),
    (clusters, 300, "--model boosting", [10]),
    (rules, 200_000, "--model boosting", [20]),
    (rules, 30_000, "--model random_forest", [10]),
    (clusters, 200_000, "--model lssvm", [10]),
    (clusters, 5000, "--model rvm", [10]),
]
LONG = [
    (clusters, 10_000, ""),
    (clusters, 200_000, ""),
    (friedman, 10_000, ""),
    (rules, 5000, "--model random_forest"),
]
UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}


def _title(make, rows, more):
    name = f"{make.__name__.title()}, {rows:,} rows" if rows else f"The scene `{make}`"
    return name + f", `{more}`" * bool(more)


def _run(make, rows, more):
    """The whole command with a new MLflow store: its seconds, its timed notes and its result."""
    with tempfile.TemporaryDirectory() as folder:
        source = ["--example", make]
        if rows:
            x, y = make(rows)
            source = [str(Path(folder, "train.parquet"))]
            pd.DataFrame(x).add_prefix("band").assign(**{"class": y}).to_parquet(source[0])
        command, start = [TUNER, "run", *source, *more.split(), "--out", "out"], time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as job:
            notes = [(time.perf_counter() - start, line) for line in job.stderr]
        taken = time.perf_counter() - start
        if job.returncode:
            raise RuntimeError("".join(line for _, line in notes))
        return taken, notes, json.loads(Path(folder, "out", "result.json").read_text())


def _wanted(title, options):
    return not options.cases or any(word in title for word in options.cases)


def timeouts(options):
    for make, rows, more, limits in LIMITED:
        for limit in limits if _wanted(title := _title(make, rows, more), options) else ():
            taken, _, result = _run(make, rows, f"{more} --timeout {limit}")
            scores = result["scores"]
            yield {
                "": title,
                "limit": seconds(limit),
                "elapsed / limit": f"{taken / limit:.2f}",
                "trials": sum(model["trials"] for model in result["models"].values()),
                "rows fitted": f"{result['n_train']:,}",
                "score": f"{scores[result['best']]['value']:.3f}",
                "untuned": f"{scores['default']['value']:.3f}",
            }


def forecasts(options):
    for make, rows, more in LONG:
        if _wanted(title := _title(make, rows, more), options):
            taken, notes, _ = _run(make, rows, more)
            row = {"": title, "took": seconds(taken), "foretold": "", "after": ""}
            for when, line in notes:
                if found := re.search(r"may take about (\d+) (\w+)", line):
                    foretold = int(found[1]) * UNITS[found[2]]
                    row |= {"foretold": seconds(foretold), "after": seconds(when)}
            yield row
