"""The default regression job's error, beside a forest and boosting at their defaults."""

from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics import root_mean_squared_error

import tuner
from benchmarks.accuracy import DRAWS, MOST_TEST, MOST_TRAINING
from benchmarks.peers import CORES, timed
from benchmarks.workloads import TABLES, load, public


def _sets():
    yield "Diabetes", *load_diabetes(return_X_y=True)
    yield "Friedman's first", *make_friedman1(4000, noise=1, random_state=0)
    cover = pd.read_csv(public(TABLES["covertype"])).drop(columns="class")
    elevation = cover.pop(cover.filter(regex="(?i)elevation").columns[0])
    yield "Covertype's elevation", cover.to_numpy(float), elevation.to_numpy(float)
    pixels = load("statlog")[0]
    yield "Statlog's central green band", np.delete(pixels, 16, axis=1), pixels[:, 16]


def errors(x, y, seed):
    """Each model's RMSE on half of the rows, and the job's seconds."""
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    train, test = train[:MOST_TRAINING], test[:MOST_TEST]
    keys = {"task": "regression", "seed": seed, "tracking": False}
    taken, result = timed(lambda: tuner.tune(x[train], y[train], (x[test], y[test]), **keys))
    peers = {
        "forest": RandomForestRegressor(random_state=seed, n_jobs=CORES),
        "boosting": HistGradientBoostingRegressor(random_state=seed),
    }
    found = {"tuner": result.predict(x[test])}
    found |= {name: peer.fit(x[train], y[train]).predict(x[test]) for name, peer in peers.items()}
    found["untuned SVR"] = result.predict(x[test], "default")
    return {name: root_mean_squared_error(y[test], one) for name, one in found.items()}, taken


def regression(options):
    shares = []
    for title, x, y in _sets():
        draws = [errors(x, y, seed)[0] for seed in range(DRAWS)]
        means = {name: fmean(draw[name] for draw in draws) for name in draws[0]}
        shares.append({name: mean / y.std() for name, mean in means.items()})
        yield {"": title} | {name: f"{mean:#.4g}" for name, mean in means.items()}
    title = "mean, in standard deviations of the label"
    yield {"": title} | {name: f"{fmean(one[name] for one in shares):.3f}" for name in shares[0]}
