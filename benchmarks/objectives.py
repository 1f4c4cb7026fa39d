"""The part that sets `tuner.optimize` against plain Optuna, on functions and a boosting model."""

import math
import time
from functools import cache

import numpy as np
import optuna
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import tuner
from benchmarks.page import check
from tuner import Range

SEEDS, BUDGET = range(20), 48
PLAIN, OURS = "plain Optuna", ["optuna", "ga", "pso", "random"]
MOST_MILLISECONDS = 1  # for a trial, beyond plain Optuna's

# Hartmann's function is a sum of four wells.
DEPTHS = np.array([1, 1.2, 3, 3.2])
STEEPNESS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _point(params):
    return np.array(list(params.values()))


def _cube(dimensions, low, high):
    return {f"x{axis}": Range(low, high) for axis in range(dimensions)}


def branin(params):
    x, y = params["x"], params["y"]
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


def hartmann(params):
    return -DEPTHS @ np.exp(-(STEEPNESS * (_point(params) - CENTRES) ** 2).sum(axis=1))


def styblinski_tang(params):
    x = _point(params)
    return (x**4 - 16 * x**2 + 5 * x).sum() / 2


def ackley(params):
    x = _point(params)
    ripple = np.exp(np.cos(2 * np.pi * x).mean())
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean())) - ripple


@cache
def _diabetes():
    return train_test_split(*load_diabetes(return_X_y=True), test_size=0.4, random_state=0)


def boosting(params):
    """The root mean squared error on held-out rows."""
    x, held_x, y, held_y = _diabetes()
    model = HistGradientBoostingRegressor(max_iter=10, random_state=0, **params).fit(x, y)
    return np.sqrt(np.mean((model.predict(held_x) - held_y) ** 2))


BOOSTING = {
    "learning_rate": Range(0.01, 1, log=True),
    "max_leaf_nodes": Range(2, 16, log=True, integer=True),
    "min_samples_leaf": Range(2, 100, log=True, integer=True),
    "l2_regularization": Range(0.01, 100, log=True),
    "max_bins": Range(4, 32, integer=True),
    "loss": ["squared_error", "poisson", "gamma"],
}
PROBLEMS = {
    "Branin": (branin, {"x": Range(-5, 10), "y": Range(0, 15)}),
    "Hartmann-6": (hartmann, _cube(6, 0, 1)),
    "Styblinski-Tang-4": (styblinski_tang, _cube(4, -5, 5)),
    "Ackley-5": (ackley, _cube(5, -10, 20)),
    "Boosting": (boosting, BOOSTING),
}


def _suggest(trial, name, values):
    if not isinstance(values, Range):
        return trial.suggest_categorical(name, values)
    suggest = trial.suggest_int if values.integer else trial.suggest_float
    return suggest(name, values.low, values.high, log=values.log)


def _plain(objective, space, seed):
    def of_trial(trial):
        return objective({name: _suggest(trial, name, values) for name, values in space.items()})

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(of_trial, BUDGET)
    return study.best_value


def measure(method, objective, space, seed):
    """The lowest value found, and the milliseconds of CPU a trial beyond the objective's."""
    inside = []

    def timed(params):
        start = time.process_time()
        value = objective(params)
        inside.append(time.process_time() - start)
        return value

    start = time.process_time()
    if method == PLAIN:
        best = _plain(timed, space, seed)
    else:
        found = tuner.optimize(timed, space, method, BUDGET, "minimize", seed=seed, tracking=False)
        best = found.best.score
    return best, 1000 * (time.process_time() - start - sum(inside)) / BUDGET


def _row(title, objective, space, seeds):
    methods = [PLAIN, *OURS]
    # The methods take turns, so that a change in the machine's speed meets them all.
    found = np.array([[measure(m, objective, space, seed) for m in methods] for seed in seeds])
    best = dict(zip(methods, found[:, :, 0].T, strict=True))
    theirs, ours = np.median(found[:, :2, 1], axis=0)
    worse = stats.mannwhitneyu(best["optuna"], best[PLAIN], alternative="greater").pvalue
    check(worse > 0.05, f"{title}: optuna does worse than plain Optuna")
    check(ours - theirs < MOST_MILLISECONDS, f"{title}: a trial costs {ours - theirs:.1f} ms more")
    for name in "ga", "pso":
        check(best[name].mean() < best["random"].mean(), f"{title}: {name} does not beat random")
    cells = {
        name if name == PLAIN else f"`{name}`": f"{values.mean():.2f} ± {stats.sem(values):.2f}"
        for name, values in best.items()
    }
    return {"": title, **cells, "p": f"{worse:.2f}", "ms a trial": f"{ours:.1f} / {theirs:.1f}"}


def objectives(options, seeds=SEEDS):
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with threadpool_limits(1):  # the boosting task is too small to gain from threads
        for title, (objective, space) in PROBLEMS.items():
            yield _row(title, objective, space, seeds)
