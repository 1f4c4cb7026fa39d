"""The parts that time single fits and predictions, and compare their labels with libsvm's."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
from sklearn import svm

import tuner
from benchmarks.page import Ratio, check, seconds
from benchmarks.peers import CORES, scaled_split, timed
from benchmarks.searches import combinations, kernel_grids
from benchmarks.workloads import TITLES, load

ROWS, PEER_ROWS = 10**6, 10**5


def fit(options):
    for name in options.workloads:
        x, y = load(name)
        if len(y) >= 4000:
            x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
            row = {"": TITLES[name]}
            for c in 1, 100:
                models = tuner.SVC(C=c, n_jobs=CORES), svm.SVC(C=c)
                taken, peer = (timed(lambda m=m, x=x, y=y: m.fit(x, y))[0] for m in models)
                row |= {f"tuner, C = {c}": seconds(taken), f"ratio, C = {c}": Ratio(peer / taken)}
            yield row


def _predict_row(title, setting, x, y, probe):
    model = tuner.SVC(**setting, n_jobs=CORES).fit(x, y)
    taken, labels = timed(lambda: model.predict(probe))
    plain, blocks = svm.SVC(**setting).fit(x, y), np.array_split(probe[:PEER_ROWS], CORES)
    with ThreadPoolExecutor(CORES) as pool:
        peer, expected = timed(lambda: np.concatenate(list(pool.map(plain.predict, blocks))))
    differing = np.mean(labels[:PEER_ROWS] != expected)
    check(differing <= 0.001, f"{title}: predicted labels differ")
    row = {"": title, "vectors": str(len(model.support_)), "tuner": seconds(taken)}
    row["scikit-learn"] = Ratio(peer * ROWS / PEER_ROWS / taken, estimate=True)
    if find_spec("sklearnex"):
        from sklearnex.svm import SVC

        fast = SVC(**setting, n_jobs=CORES).fit(x, y)
        row["intelex"] = Ratio(timed(lambda: fast.predict(probe))[0] / taken)
    return row | {"labels that differ": f"{differing:.3%}"}


def predict(options):
    x, y, held, _ = scaled_split(*load("statlog"), 0)
    rng = np.random.default_rng(0)
    probe = rng.choice(held, ROWS) + rng.normal(scale=0.1, size=(ROWS, x.shape[1]))
    yield _predict_row("RBF", {"C": 8, "gamma": 0.125}, x, y, probe)
    yield _predict_row("linear", {"kernel": "linear"}, x, y, probe)


def agreement(options):
    """On the first fold, the most labels that differ from libsvm's at any of the hard settings."""
    for name in options.workloads:
        x, y, probe, truth = scaled_split(*load(name), 0)
        grids = kernel_grids(x.shape[1])
        cases = {
            "RBF, gamma 2^-15": combinations(gamma=[2.0**-15], C=[2.0**-5, 2.0**15]),
            "RBF, gamma 2^-9": [{"gamma": 2.0**-9, "C": 2.0**15}],
            "RBF, gamma 8": combinations(gamma=[8.0], C=[2.0**-5, 2.0**15]),
            "linear": [grids["linear"][0], grids["linear"][-1]],
            "poly": [grids["poly"][0], grids["poly"][-1]],
        }
        settings = [(title, setting) for title, case in cases.items() for setting in case]

        def labels(model, x=x, y=y, probe=probe):
            return model.fit(x, y).predict(probe)

        with ThreadPoolExecutor(CORES) as pool:
            expected = list(pool.map(labels, (svm.SVC(**setting) for _, setting in settings)))
        differing, gaps = dict.fromkeys(cases, 0), []
        for (title, setting), theirs in zip(settings, expected, strict=True):
            ours = labels(tuner.SVC(**setting))
            differing[title] = max(differing[title], int((ours != theirs).sum()))
            gaps.append(abs(int((ours == truth).sum()) - int((theirs == truth).sum())))
        check(max(gaps) <= max(3, 0.002 * len(truth)), f"{name}: accuracy differs from libsvm's")
        cells = {"labels": len(truth), **differing, "gap in right answers": max(gaps)}
        yield {"": TITLES[name]} | {title: str(count) for title, count in cells.items()}
