"""95% confidence intervals for a proportion. None of them ever has zero width."""

import math

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from tuner.arrays import Ints, Mask

TAIL = 0.025
Z = float(ndtri(1 - TAIL))


def wilson(hits: int, n: int) -> tuple[float, float]:
    centre = (hits + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(hits * (n - hits) / n + Z**2 / 4) / (n + Z**2)
    return 0.0 if hits == 0 else centre - half, 1.0 if hits == n else centre + half


def normal(hits: int, n: int) -> tuple[float, float]:
    """The normal approximation with continuity correction, as many map assessments print it."""
    p = hits / n
    half = Z * math.sqrt(p * (1 - p) / n) + 0.5 / n
    return max(0.0, p - half), min(1.0, p + half)


def korn_graubard(right: Mask, groups: Ints) -> tuple[float, float]:
    """Clopper-Pearson on the effective size of a clustered sample (Korn and Graubard, 1998)."""
    n, p = len(right), float(right.mean())
    sizes = np.bincount(groups)
    count = len(sizes)
    if count < 2:
        return 0.0, 1.0
    excess = np.bincount(groups, right) - p * sizes
    variance = count / (count - 1) * float((excess**2).sum()) / n**2
    if 0 < p < 1:
        effective = n if variance == 0 else min(n, p * (1 - p) / variance)
        effective *= (stdtrit(n - 1, TAIL) / stdtrit(count - 1, TAIL)) ** 2
    else:
        # All right or all wrong says nothing of how alike a group's samples are: assume fully.
        effective = n**2 / float((sizes**2).sum())
    hits, misses = p * effective, (1 - p) * effective
    low = betaincinv(hits, misses + 1, TAIL) if p > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if p < 1 else 1
    return float(low), float(high)
