"""The strata of the sampling study: existing maps fused into one, and each class's spacing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import tuner
from experiments.scenes import UNLABELLED, Array, Scene
from experiments.study import Row

PLACES = 20_000  # of a class, that stand for all its pixels in the annealing


def fuse(maps: Mapping[str, Array], truth: Array, check: Array) -> Array:
    """Each class from the map whose F1 on the `check` pixels is best for it.

    Where two classes claim a pixel, the one with the better user's accuracy gets it.
    """
    found = {name: tuner.assess(truth[check], labels[check]) for name, labels in maps.items()}
    claims = []
    for code in np.unique(truth[check]).tolist():
        source = max(found, key=lambda name: found[name].f1[code] or 0)
        claims.append((found[source].users_accuracy[code] or 0, code, source))
    fused = np.full(len(truth), UNLABELLED)
    for _, code, source in sorted(claims):
        fused[maps[source] == code] = code
    return fused


def checked(maps: Mapping[str, Array], truth: Array, check: Array) -> pd.DataFrame:
    """The `reference` and each map's class, on the `check` pixels that every map classifies."""
    table = pd.DataFrame(
        {name: codes[check] for name, codes in {**maps, "reference": truth}.items()}
    )
    return table[(table != UNLABELLED).all(axis=1)]


def map_accuracies(checks: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, labels in checks.drop(columns="reference").items():
        found = tuner.assess(checks["reference"], labels)
        rows += [
            {"map": name, "overall": found.overall_accuracy, "class": code}
            | {"pa": found.producers_accuracy[code], "ua": found.users_accuracy[code]}
            for code in found.classes
        ]
    return pd.DataFrame(rows)


def _places(scene: Scene, pixels: Array) -> Array:
    return np.column_stack(np.unravel_index(pixels, scene.shape))


def ranges(scene: Scene, strata: Array, seed: int) -> pd.DataFrame:
    """By class, in pixels. As in the paper, a range above their mean starts at that mean."""
    found = {}
    for code in np.unique(strata[strata != UNLABELLED]).tolist():
        pixels = np.flatnonzero(strata == code)
        found[code] = tuner.variogram_range(_places(scene, pixels), scene.x[pixels], seed)
    reach = pd.Series(found)
    return pd.DataFrame({"range": reach, "start": reach.clip(upper=reach.mean())})


def anneal(code: int, scene: Scene, strata: Array, lattice: Array, seed: int) -> list[Row]:
    """The class's spacing: the root of the least mean squared shortest distance."""
    pixels = np.random.default_rng(seed).permutation(np.flatnonzero(strata == code))
    start = np.intersect1d(lattice, pixels)
    start = start if len(start) else pixels[:1]
    places = np.union1d(pixels[:PLACES], start)
    found = tuner.spread_points(_places(scene, places), np.searchsorted(places, start), seed)
    return [{"annealed": max(1.0, found.mssd**0.5)}]
