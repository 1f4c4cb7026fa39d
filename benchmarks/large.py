"""The default job on large tables: with racing against without, and beside a default forest."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import tuner
from benchmarks.accuracy import with_mean
from benchmarks.page import seconds
from benchmarks.peers import CORES, timed
from benchmarks.workloads import TITLES, bands, load

RACED, TESTED = 5000, 20_000


def clusters(rows, seed=0):
    """8 classes of 6 clusters each in 10 of 25 features, with 5% of the labels wrong."""
    shape = {"n_informative": 10, "n_redundant": 5, "n_classes": 8, "n_clusters_per_class": 6}
    return make_classification(rows, 25, **shape, flip_y=0.05, random_state=seed)


def rules(rows, seed=0):
    """5 classes from thresholds on 8 of 20 skewed features, which suits trees; 10% are wrong."""
    rng = np.random.default_rng(seed)
    x, nodes = rng.normal(size=(rows, 20)), np.zeros(rows, int)
    features, cuts = rng.integers(8, size=2**8), rng.normal(0, 0.6, 2**8)
    for _ in range(7):
        nodes = 2 * nodes + 1 + (x[np.arange(rows), features[nodes]] > cuts[nodes])
    y = np.where(
        rng.random(rows) < 0.1, rng.integers(5, size=rows), rng.integers(5, size=2**8)[nodes]
    )
    return np.exp(x / 2), y


def terrain(rows, seed=0):
    """Pixels of one landscape, whose 7 classes lie in patches that 12 smooth layers only locate."""
    rng, side = np.random.default_rng(seed), 700

    def layer(scale, noise=0.0):
        field = gaussian_filter(rng.normal(size=(side, side)), scale)
        return (field / field.std()).ravel() + noise * rng.normal(size=side**2)

    scales = [40, 40, 30, 30, 20, 8, 8, 3, 3, 2, 2, 1]
    noises = [0.01, 0.01, 0.02, 0.02, 0.05, 0.1, 0.1, 0.3, 0.3, 0.3, 1, 1]
    x = np.column_stack(list(map(layer, scales, noises)))
    scores = 0.6 * x[:, [0, 1, 5, 7]] @ rng.normal(size=(4, 7)) + np.linspace(1, -1, 7)
    scores += np.column_stack([layer(10) for _ in range(7)])
    chosen = rng.permutation(side**2)[:rows]
    return x[chosen], scores.argmax(axis=1)[chosen]


def racing(options):
    def figures(x, y):
        train, test = np.split(
            np.random.default_rng(1).permutation(len(y))[: RACED + TESTED], [RACED]
        )
        keys = {"test": (x[test], y[test]), "tracking": False}
        (taken, raced), (whole, exact) = (
            timed(lambda e=e: tuner.tune(x[train], y[train], exact=e, **keys))
            for e in (False, True)
        )
        accuracies = (one.best.test.overall_accuracy for one in (raced, exact))
        return dict(zip(("raced", "`--exact`"), accuracies, strict=True)) | {"time": taken / whole}

    tables = {TITLES[name]: load(name) for name in ("crowdsourced", "covertype", "mining")}
    tables |= {"Bands": bands(RACED + TESTED), "Rules": rules(RACED + TESTED)}
    return with_mean((title, [figures(*table)]) for title, table in tables.items())


def _alone(make, rows, peer):
    """Seconds, accuracy on new rows, and the process's largest size in GB."""
    x, y = make(rows + TESTED, seed=2)
    start = time.perf_counter()
    if peer:
        model = RandomForestClassifier(n_jobs=CORES, random_state=0).fit(x[:rows], y[:rows])
    else:
        model = tuner.tune(x[:rows], y[:rows], tracking=False)
    taken, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return taken, np.mean(model.predict(x[rows:]) == y[rows:]), peak * 1024 / 1e9


def large(options):
    context = multiprocessing.get_context("spawn")
    tables = [(make, 200_000) for make in (clusters, terrain, rules, bands)]
    for make, rows in *tables, (bands, 10**6):
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            ours, forest = (
                pool.submit(_alone, make, rows, peer).result() for peer in (False, True)
            )
        yield {
            "": f"{make.__name__.title()}, {rows:,} rows",
            "tuner": f"{ours[1]:.3f}",
            "forest": f"{forest[1]:.3f}",
            "the job": seconds(ours[0]),
            "against the forest's fit": f"{ours[0] / forest[0]:.2f}×",
            "GB": f"{ours[2]:.1f}",
        }
