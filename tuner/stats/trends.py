"""Whether a figure rises or falls with a factor, such as accuracy with the training size."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import fdtrc, ndtr

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, unknown

ALTERNATIVES = ("increasing", "decreasing", "two-sided")


@dataclass(frozen=True)
class Jonckheere:
    statistic: float  # pairs from different levels in which the higher level has the higher value
    z: float
    p_value: float


@dataclass(frozen=True)
class PolynomialTrend:
    coefficients: list[float]  # the constant first
    r_squared: float
    statistic: float  # F, against a constant
    p_value: float


def _paired(levels: Any, values: Any) -> tuple[Floats, Floats]:
    x, y = np.asarray(levels, float), np.asarray(values, float)
    if x.ndim != 1 or x.shape != y.shape or not np.isfinite([x, y]).all():
        raise InputError("A trend needs one level and one value for each observation, all numbers.")
    return x, y


def _tie_sums(values: Floats) -> Floats:
    t = np.unique(values, return_counts=True)[1].astype(float)
    return np.asarray(np.array([2 * t + 5, t - 2, np.ones(len(t))]) @ (t * (t - 1)))


def jonckheere(levels: Any, values: Any, alternative: str = "increasing") -> Jonckheere:
    """Test whether independent values rise or fall with their level, after Jonckheere and Terpstra.

    It uses the normal approximation. A tie counts as half a pair, and the variance is Kendall's for
    ties.

    Args:
        levels: Each observation's level, such as the size of its training set.
        values: Each observation's value.
        alternative: The trend to look for, such as `"increasing"` or `"decreasing"`.
    """
    if alternative not in ALTERNATIVES:
        raise unknown("alternative", alternative, ALTERNATIVES)
    x, y = _paired(levels, values)
    groups, n = [np.sort(y[x == level]) for level in np.unique(x)], len(y)
    if len(groups) < 2 or n < 3:
        raise InputError("A trend needs two levels and three values at least.")
    statistic = pairs = 0.0
    for lower, higher in combinations(groups, 2):
        statistic += (lower.searchsorted(higher) + lower.searchsorted(higher, "right")).sum() / 2
        pairs += len(lower) * len(higher)
    if np.ptp(y) == 0:
        return Jonckheere(float(statistic), 0.0, 1.0)
    whole, a, b = _tie_sums(np.zeros(n)), _tie_sums(x), _tie_sums(y)
    variance = (whole - a - b)[0] / 72 + a[1] * b[1] / whole[1] / 36 + a[2] * b[2] / whole[2] / 8
    z = (statistic - pairs / 2) / math.sqrt(variance)
    p_values = dict(zip(ALTERNATIVES, (ndtr(-z), ndtr(z), 2 * ndtr(-abs(z))), strict=True))
    return Jonckheere(float(statistic), float(z), float(p_values[alternative]))


def polynomial_trend(levels: Any, values: Any, degree: int = 2) -> PolynomialTrend:
    """Fit a polynomial by least squares, and test by F whether it explains anything.

    Args:
        levels: Each observation's level, such as the size of its training set.
        values: Each observation's value.
        degree: The degree of the polynomial.

    Returns:
        A record of the `coefficients`, from the constant up, `r_squared` and the `p_value`.
    """
    x, y = _paired(levels, values)
    if not 0 < degree < min(len(np.unique(x)), len(x) - 1):
        raise InputError(f"A trend of degree {degree} needs more values, at more levels.")
    if np.ptp(y) == 0:
        return PolynomialTrend([float(y[0]), *[0.0] * degree], 0.0, 0.0, 1.0)
    curve, spare = np.polynomial.Polynomial.fit(x, y, degree), len(x) - degree - 1
    left = float(np.square(y - curve(x)).mean() / y.var())
    statistic = (1 - left) / degree / (left / spare) if left else math.inf
    coefficients = np.asarray(curve.convert().coef, float).tolist()
    p_value = float(fdtrc(degree, spare, statistic))
    return PolynomialTrend(coefficients, 1 - left, statistic, p_value)
