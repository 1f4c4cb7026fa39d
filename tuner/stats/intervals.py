"""95% confidence intervals for a proportion. None of them ever has zero width."""

import math

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from tuner._common.arrays import Floats, Ints, Mask

TAIL = 0.025
Z = float(ndtri(1 - TAIL))


def wilson(p: float, n: float) -> tuple[float, float]:
    hits = p * n
    centre = (hits + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(hits * (n - hits) / n + Z**2 / 4) / (n + Z**2)
    return 0.0 if p == 0 else centre - half, 1.0 if p == 1 else centre + half


def normal(p: float, n: float) -> tuple[float, float]:
    """The normal approximation with continuity correction, as many map assessments print it."""
    half = Z * math.sqrt(p * (1 - p) / n) + 0.5 / n
    return max(0.0, p - half), min(1.0, p + half)


def clopper_pearson(p: float, n: float) -> tuple[float, float]:
    hits, misses = p * n, (1 - p) * n
    low = betaincinv(hits, misses + 1, TAIL) if p > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if p < 1 else 1
    return float(low), float(high)


def effective_size(right: Mask, groups: Ints, weights: Floats) -> float:
    """How many independent samples would tell as much (Korn and Graubard, 1998).

    The spread between groups understates the variance whenever the largest groups happen to be
    right. So the variance is at least what the groups' sizes imply, given how alike a group's
    samples are; and that likeness is estimated as if one more group were all right or all wrong.
    """
    weights = weights / weights.sum()
    sizes, hits = np.bincount(groups, weights), np.bincount(groups, weights * right)
    count, p, squares = len(sizes), hits.sum(), np.bincount(groups, weights**2)
    if count < 2 or right.all() or not right.any():  # nothing shows the likeness: assume it is full
        return float(1 / (sizes**2).sum())
    within = (hits * (sizes - hits) / sizes).sum() / max((sizes - squares / sizes).sum(), 1e-12)
    likeness = 1 - min(1, within / (p * (1 - p))) * count / (count + 1)
    implied = likeness * (sizes**2).sum() + (1 - likeness) * squares.sum()
    seen = ((hits - p * sizes) ** 2 / (1 - sizes)).sum() / (p * (1 - p))
    freedom = (stdtrit(len(right) - 1, TAIL) / stdtrit(count - 1, TAIL)) ** 2
    return float(freedom / max(implied, seen))
