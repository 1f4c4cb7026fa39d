"""How far apart samples should be: the variogram's range, and points spread over a region."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from tuner._common.arrays import Floats, Ints
from tuner._common.compiled import compiled
from tuner._common.errors import InputError

VARIOGRAM_POINTS, LAGS, RANGES = 2000, 30, 200
MOVES, FEWEST_MOVES = 200, 5000  # for each point, and in all
NEIGHBOURS = 64  # the places to which a point may move, at first
HOTTEST, COLDEST = 0.1, 1e-4  # the rise that is accepted, relative to one point's share


def _places(xy: Any) -> Floats:
    places = np.array(xy, float, order="C")
    if places.shape[1:] != (2,) or not len(places) or not np.isfinite(places).all():
        raise InputError("xy must hold two coordinates for each place.")
    return places


def variogram_range(xy: Any, values: Any, seed: int = 0) -> float:
    """Return the distance beyond which values are no longer alike.

    It is the range of a spherical model with a nugget, fitted with Cressie's weights to the
    semivariances of up to 2,000 of the places, over a third of their extent.

    Args:
        xy: The coordinates of the places, one in each row. The distance is in their unit.
        values: The value at each place. Several columns are standardised, and their semivariances
            added.
        seed: Fixes which places are drawn.
    """
    places, z = _places(xy), np.asarray(values, float)
    if len(z) != len(places) or not np.isfinite(z).all():
        raise InputError("A variogram needs a finite value, or a row of them, for each place.")
    chosen = np.random.default_rng(seed).permutation(len(z))[:VARIOGRAM_POINTS]
    z = z.reshape(len(z), -1)[chosen]
    distances = pdist(places[chosen])
    halves = pdist(z / np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1), "sqeuclidean") / 2
    cutoff = math.hypot(*np.ptp(places, axis=0)) / 3
    # Short lags are narrower, since the range may be a small part of the extent.
    edges = cutoff * np.linspace(0, 1, LAGS + 1) ** 2
    counts, spans, sums = (
        np.histogram(distances, edges, weights=summed)[0] for summed in (None, distances, halves)
    )
    if (seen := (sums > 0) & (spans > 0)).sum() < 3:
        raise InputError("There are too few places, or values that differ, for a variogram.")
    lags, semivariances = spans[seen] / counts[seen], sums[seen] / counts[seen]
    weights = np.sqrt(counts[seen]) / semivariances

    def misfit(reach: float) -> float:
        h = np.minimum(lags / reach, 1)
        model = np.column_stack([np.ones(len(h)), 1.5 * h - 0.5 * h**3])
        return round(float(nnls(model * weights[:, None], semivariances * weights)[1]), 9)

    return float(min(np.geomspace(lags[0], cutoff, RANGES), key=misfit))


@dataclass(frozen=True)
class Annealed:
    points: Ints  # rows of the places
    mssd: float  # the mean, over all places, of the squared distance to the nearest point


@compiled
def _anneal(
    xy: Floats, points: Ints, near: Ints, draws: Floats, heat: Floats, gaps: Floats, trial: Floats
) -> None:
    """`gaps` holds each place's squared distance to the nearest of the `points`."""

    def square(a: int, b: int) -> float:
        return float((xy[a, 0] - xy[b, 0]) ** 2 + (xy[a, 1] - xy[b, 1]) ** 2)

    for step in range(len(heat)):
        which = int(draws[step, 0] * len(points))
        old = points[which]
        # Some moves go anywhere, so that a point can reach another patch.
        far = draws[step, 1] < 0.2
        reach = min(near.shape[1], 9 + NEIGHBOURS * (1 - step / len(heat)) ** 2)
        place = draws[step, 2] * (len(xy) if far else reach)
        points[which] = new = int(place) if far else near[old, int(place)]
        change = total = 0.0
        for p in range(len(xy)):
            trial[p] = min(gaps[p], square(p, new))
            if square(p, old) <= gaps[p] * (1 + 1e-9):  # the moved point was its nearest
                trial[p] = math.inf
                for other in points:
                    trial[p] = min(trial[p], square(p, other))
            change, total = change + trial[p] - gaps[p], total + gaps[p]
        if change <= -heat[step] * total / len(points) * math.log(draws[step, 3]):
            for p in range(len(xy)):
                gaps[p] = trial[p]
        else:
            points[which] = old


def spread_points(xy: Any, start: Any, seed: int = 0) -> Annealed:
    """Move points so that every place is near one of them.

    This is spatial simulated annealing on the mean squared shortest distance (van Groenigen and
    Stein 1998). Its time grows with the places times the points.

    Args:
        xy: The coordinates of the places where a point may lie, one place in each row.
        start: The rows of `xy` at which the points begin.
        seed: Fixes the random moves.

    Returns:
        A record of the final `points`, and of that mean as `mssd`.
    """
    places, points = _places(xy), np.array(start, np.int64).ravel()
    if not len(points) or points.min() < 0 or points.max() >= len(places):
        raise InputError("start must hold rows of xy, counted from 0.")

    def gaps() -> Floats:
        return np.asarray(KDTree(places[points]).query(places)[0] ** 2)

    near = KDTree(places).query(places, range(1, min(NEIGHBOURS, len(places)) + 1))[1]
    steps = max(FEWEST_MOVES, MOVES * len(points))
    heat = np.geomspace(HOTTEST, COLDEST, steps)
    draws = np.random.default_rng(seed).random((steps, 4))
    _anneal(places, points, near.astype(np.int64), draws, heat, gaps(), np.empty(len(places)))
    return Annealed(points, float(gaps().mean()))
