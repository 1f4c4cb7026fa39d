"""One cross-validated search, by tuner and by each peer, on the same folds and cores."""

import time
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from joblib import Parallel, delayed
from sklearn import svm
from sklearn.metrics.pairwise import euclidean_distances, laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import tuner

CORES = 2
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
KERNELS = {
    "rbf": rbf_kernel,
    "laplacian": laplacian_kernel,
    "exponential": lambda a, b, gamma: np.exp(-gamma * euclidean_distances(a, b)),
}


@dataclass
class Timing:
    seconds: float
    scores: np.ndarray  # (setting, fold); NaN where a sample left the fit out
    estimate: bool = False


def timed(work):
    """The seconds and the result of `work`. Quick work gets the median of several runs."""
    times = []
    while len(times) < 15 and sum(times) < 2:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def scaled(svc):
    return Pipeline([("scale", StandardScaler()), ("svc", svc)])


def scaled_split(x, y, fold):
    train, test = list(FOLDS.split(x, y))[fold]
    scale = StandardScaler().fit(x[train]).transform
    return scale(x[train]), y[train], scale(x[test]), y[test]


def as_grid(settings):
    return [{f"svc__{name}": [value] for name, value in setting.items()} for setting in settings]


def settings_of(search):
    found = search.cv_results_["params"]
    return [
        {name.removeprefix("svc__"): value for name, value in setting.items()} for setting in found
    ]


def _search(search, x, y):
    seconds, search = timed(lambda: search.fit(x, y))
    splits = [search.cv_results_[f"split{fold}_test_score"] for fold in range(FOLDS.n_splits)]
    return Timing(seconds, np.transpose(splits)), search


def ours(x, y, grid, svc=None, **options):
    """The Timing of a TunerSearchCV, refit included, and the fitted search."""
    options |= {"cv": FOLDS, "n_jobs": CORES, "tracking": False, "random_state": 0}
    timing, search = _search(tuner.TunerSearchCV(scaled(svc or svm.SVC()), grid, **options), x, y)
    assert search.n_plain_fits_ == 0
    return timing, search


def _intelex(**setting):
    from sklearnex.svm import SVC

    return SVC(n_jobs=1, **setting)  # each of the two workers has one core


def _unit(peer, x, y, fold, settings):
    """Seconds of shared set-up, seconds of all the fits, and their scores."""
    x, y, probe, truth = scaled_split(x, y, fold)
    make, start = _intelex if peer == "intelex" else svm.SVC, time.perf_counter()
    if peer == "precomputed":
        gamma, kernel = settings[0]["gamma"], KERNELS[settings[0].get("kernel", "rbf")]
        x, probe = kernel(x, x, gamma=gamma), kernel(probe, x, gamma=gamma)
        settings = [{"kernel": "precomputed", "C": setting["C"]} for setting in settings]
    make()
    ready = time.perf_counter()
    scores = [make(**setting).fit(x, y).score(probe, truth) for setting in settings]
    return (ready - start) * (peer == "precomputed"), time.perf_counter() - ready, scores


def _run_units(peer, x, y, settings, units):
    """`units` are (fold, numbers of settings)."""
    start = time.perf_counter()
    done = Parallel(CORES)(
        delayed(_unit)(peer, x, y, fold, [settings[n] for n in numbers]) for fold, numbers in units
    )
    scores = np.full((len(settings), FOLDS.n_splits), np.nan)
    for (fold, numbers), (*_, unit_scores) in zip(units, done, strict=True):
        scores[numbers, fold] = unit_scores
    return Timing(time.perf_counter() - start, scores), np.mean([unit[:2] for unit in done], axis=0)


def peer_search(peer, x, y, settings, limit, sample):
    """Time "scikit-learn", "intelex" or "precomputed" on `settings`, in which C varies fastest.

    A `sample` of fits, spread over the settings and folds, goes first. If it shows that the
    whole would take over `limit` seconds, it is scaled up to an estimate.
    """
    by_gamma = groupby(range(len(settings)), key=lambda number: settings[number].get("gamma"))
    paths = [list(numbers) for _, numbers in by_gamma]
    stride = len(settings) / sample
    units = [
        (k % FOLDS.n_splits, [int(k * stride + k * stride // len(paths[0]) % max(1, stride))])
        for k in range(sample)
    ]
    part, (set_up, fit) = _run_units(peer, x, y, settings, units)
    projected = (set_up * len(paths) + fit * len(settings)) * FOLDS.n_splits / CORES
    if projected > limit:
        return Timing(projected, part.scores, estimate=True)
    if peer == "precomputed":
        units = [(fold, path) for fold in range(FOLDS.n_splits) for path in paths]
        return _run_units(peer, x, y, settings, units)[0]
    svc = _intelex() if peer == "intelex" else svm.SVC()
    return _search(GridSearchCV(scaled(svc), as_grid(settings), cv=FOLDS, n_jobs=CORES), x, y)[0]


def score_gap(first, second):
    """The largest difference in CV score, or in a fold's score where `second` is a sample."""
    gaps = first.scores - second.scores
    return float(np.nanmax(np.abs(gaps if second.estimate else gaps.mean(axis=1))))
