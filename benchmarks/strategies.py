"""The part that sets the strategies against each other, at the default budget and space."""

import logging

import numpy as np

import tuner
from benchmarks.page import check
from benchmarks.workloads import TITLES, load

NAMES = ["grid", "random", "ga", "pso", "optuna", "sweep"]
SEEDS, MOST_ROWS = 5, 3000


def spreads(name, strategies=NAMES, seed=0):
    x, y = load(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
    options = {"strategies": strategies, "repeats": SEEDS, "seed": seed, "tracking": False}
    return tuner.tune(x[rows], y[rows], test=(x[:50], y[:50]), plain=True, **options).repeats


def _row(title, gaps, times):
    cells = (f"{gap:.2f} ({time:.1f} s)" for gap, time in zip(gaps, times, strict=True))
    return {"": title} | {f"`{name}`": cell for name, cell in zip(NAMES, cells, strict=True)}


def strategies(options):
    logging.getLogger("tuner").setLevel(logging.ERROR)
    gaps, times = [], []
    for name in [*(name for name in options.workloads if name != "mining"), "shuttle"]:
        found = spreads(name)
        scores = np.array([found[strategy].cv_scores for strategy in NAMES])
        gaps.append(100 * (scores.max() - scores.mean(axis=1)))
        times.append([np.mean(found[strategy].seconds) for strategy in NAMES])
        yield _row(TITLES.get(name, name.title()), gaps[-1], times[-1])
    means = dict(zip(NAMES, np.mean(gaps, axis=0), strict=True))
    for name in "ga", "pso", "optuna":
        check(means[name] <= means["random"], f"{name} does worse than random")
    yield _row("mean", means.values(), np.mean(times, axis=0))
