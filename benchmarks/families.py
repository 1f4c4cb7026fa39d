"""The parts on the LS-SVM and the RVM."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product

import numpy as np
from scipy.linalg import cho_solve
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsOneClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import tuner
from benchmarks.page import Ratio, check, seconds
from benchmarks.peers import CORES, timed
from benchmarks.workloads import TITLES, held_out_table, load
from tuner.models.family import get_family
from tuner.parallel.workers import Workers

CS, GAMMAS = 2.0 ** np.arange(-3, 8, 2), 2.0 ** np.arange(-11, 4, 2)


def _refit(gram, y, c, train, held):
    """Labels of `held` from a fresh Cholesky factor for each pair, on a given kernel matrix."""
    votes = np.zeros((len(held), y.max() + 1))
    for a, b in combinations(range(y.max() + 1), 2):
        rows = train[(y[train] == a) | (y[train] == b)]
        factor = np.linalg.cholesky(gram[np.ix_(rows, rows)] + np.eye(len(rows)) / c)
        sides = np.column_stack([np.ones(len(rows)), np.where(y[rows] == a, 1, -1)])
        g, gy = cho_solve((factor.T, False), sides, check_finite=False).T
        bias = gy.sum() / g.sum()
        first = gram[np.ix_(held, rows)] @ (gy - bias * g) + bias > 0
        votes[np.arange(len(held)), np.where(first, a, b)] += 1
    return votes.argmax(axis=1)


def _refitting(x, y, parts):
    """Seconds, and (setting, sample) whether each sample of the `parts` was right when held out."""

    def along(gamma):
        gram, everyone = rbf_kernel(x, gamma=gamma), np.arange(len(y))
        return [
            np.concatenate([_refit(gram, y, c, np.delete(everyone, p), p) == y[p] for p in parts])
            for c in CS
        ]

    with ThreadPoolExecutor(CORES) as pool, threadpool_limits(1):
        return timed(lambda: np.concatenate(list(pool.map(along, GAMMAS))))


def lssvm(options):
    x, y = load("statlog")
    space = {"C": list(CS), "gamma": list(GAMMAS)}
    for size in 80, 500, len(y):
        rows = np.random.default_rng(0).permutation(len(y))[:size]
        sample_x, sample_y = StandardScaler().fit_transform(x[rows]), y[rows]
        job = {"model": "lssvm", "folds": "loo", "space": space, "strategies": "grid"}
        result = tuner.tune(
            sample_x, sample_y, test=(sample_x + 1, sample_y), tracking=False, **job
        )
        taken, singles = result.models["grid"].seconds, np.arange(size)[:, None]
        sampled = size > 500
        peer, right = _refitting(sample_x, sample_y, singles[:3] if sampled else singles)
        if not sampled:
            scores = {(t.params["gamma"], t.params["C"]): t.score for t in result.trials}
            ours = [scores[setting] for setting in product(GAMMAS, CS)]
            check(np.allclose(ours, right.mean(axis=1)), "leave-one-out differs from refitting")
        folds = _refitting(sample_x, sample_y, np.array_split(np.arange(size), 5))[0]
        yield {
            "": f"{size:,} samples",
            "tuner": seconds(taken),
            "refitting for each sample": str(Ratio(peer * size / right.shape[1] / taken, sampled)),
            "refitting for 5 folds": str(Ratio(folds / taken)),
        }


def rvm(options):
    from fastrvm import RVC

    for name in "statlog", "wilt", "urban":
        (x, y), (new, truth) = load(name), held_out_table(name)
        scale, gamma = StandardScaler().fit(x).transform, 1 / x.shape[1]
        x, new, family = np.ascontiguousarray(scale(x)), scale(new), get_family("rvm")
        family.load()
        with Workers(CORES) as workers, threadpool_limits(1):
            trainer, setting = family.trainer(x, y, 0), family.baseline(x.shape[1])
            taken, (model, _) = timed(lambda t=trainer, s=setting, w=workers: t.fit(s, w))
        theirs, plain = (
            OneVsOneClassifier(
                RVC(kernel="rbf", gamma=gamma, fit_intercept=intercept), n_jobs=CORES
            )
            for intercept in (True, False)
        )
        peer = timed(lambda m=theirs, x=x, y=y: m.fit(x, y))[0]
        accuracy, expected = np.mean(model.predict(new) == truth), theirs.score(new, truth)
        check(accuracy >= expected - 0.01, f"{name}: the RVM is less accurate than fastrvm")
        yield {
            "": TITLES[name],
            "accuracy": f"{accuracy:.4f}",
            "fastrvm's": f"{expected:.4f}",
            "its own without an intercept": f"{plain.fit(x, y).score(new, truth):.4f}",
            "vectors": str(model.vectors),
            "the SVM's": str(len(tuner.SVC(gamma=gamma).fit(x, y).support_)),
            "fit": seconds(taken),
            "fastrvm's fit": str(Ratio(peer / taken)),
        }
