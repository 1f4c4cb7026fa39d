"""The parts on the two studies that were slow when they were published."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

import tuner
from benchmarks.page import Ratio, check, seconds
from benchmarks.peers import CORES, timed
from experiments import agreement
from experiments.mixed_pixels import GRID, MixedPixels, make_image, read_site, training_set
from experiments.study import Study, crossed

SIZES, SHARES = (80, 300, 600, 1200), (20, 80)  # a training set for each core
PAPER_CORE_HOURS = 187 * 24 * 16
SAMPLED_PIXELS = 3000


def _libsvm(image, size, share):
    """Core-seconds for the image, from a sample of it, and the share of labels that differ."""
    rng = np.random.default_rng([0, size, share, 0])
    x, y, _ = image.draw(size, share, rng)
    probe = rng.choice(image.x, SAMPLED_PIXELS)
    total, differing = 0.0, []
    for part in GRID:
        ours = tuner.fit_grid(x, y, part, scale=False, workers=1)
        labels = dict(
            zip(map(_key, ours.settings), ours.predict(np.tile(probe, (2, 1))).T, strict=True)
        )
        for setting in ParameterGrid({name: np.ravel(v).tolist() for name, v in part.items()}):
            fitting, model = timed(lambda s=setting: SVC(gamma="auto", **s).fit(x, y))
            predicting, theirs = timed(lambda m=model: m.predict(probe))
            total += fitting + predicting * len(image.x) / len(probe)
            differing.append(np.mean(theirs != labels[_key(setting)][: len(probe)]))
    return total, np.mean(differing)


def _key(setting):
    return setting["kernel"], setting.get("degree"), setting["C"]


def mixed_pixels(options):
    design = MixedPixels(**MixedPixels.FULL)
    with tempfile.TemporaryDirectory() as folder:
        site = read_site(Study("mixed_pixels", Path(folder), Path(), -1, f"{folder}/runs"), design)
    image, times, peer = make_image(design, site)[0], [], []
    for size in SIZES:

        def ours(share, size=size):
            return timed(lambda: training_set(size, share, 0, image, 0, GRID))[0]

        with ThreadPoolExecutor(CORES) as pool:
            times.append(np.mean(list(pool.map(ours, SHARES))))
            theirs = np.mean(list(pool.map(lambda s, n=size: _libsvm(image, n, s), SHARES)), axis=0)
        peer.append(theirs[0])
        check(theirs[1] < 0.005, f"{theirs[1]:.2%} of the labels differ at {size} samples a class")
        yield {
            "": f"{size:,} samples a class",
            "tuner, on one core": seconds(times[-1]),
            "scikit-learn": str(Ratio(peer[-1] / times[-1], True)),
            "labels that differ": f"{theirs[1]:.3%}",
        }
    sets = (len(design.shares) + 1) * design.repeats
    hours, slow = (sets * np.interp(design.sizes, SIZES, t).sum() / 3600 for t in (times, peer))
    yield {
        "": f"all 66,000 maps, projected: 1/{PAPER_CORE_HOURS / hours:,.0f} of the paper's time",
        "tuner, on one core": f"{hours:.0f} h",
        "scikit-learn": str(Ratio(slow / hours, True)),
    }


def support_sets(options):
    design, rng = agreement.Agreement(**agreement.Agreement.FULL), np.random.default_rng(0)
    y = np.arange(design.points // 2) % len(agreement.CLASSES)
    x = 0.4 * rng.normal(size=(y.max() + 1, 49))[y] + rng.normal(size=(len(y), 49))
    cells = crossed(draw=[1], pool=["all"], first=range(0, design.sets, agreement.SETS_AT_ONCE))
    shared = {"pools": {(1, "all"): agreement.Pool(x, y, np.arange(len(y)))}, "design": design}
    with tempfile.TemporaryDirectory() as folder:
        study = Study("agreement", Path(folder), Path())
        taken, sets = timed(lambda: study.map(agreement.support_sets, cells, **shared))
    yield {"": f"{len(sets):,} support sets of {design.support}", "tuner": seconds(taken)}
