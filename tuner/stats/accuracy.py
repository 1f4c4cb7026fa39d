"""The error matrix and what follows from it. Rows are predicted classes, columns the reference.

Averages over classes cover those that the reference has. The confidence intervals are of 95%, and
none of them ever has zero width.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError, unknown
from tuner.stats.labels import checked_weights, encode, group_codes

TAIL = 0.025
Z = float(ndtri(1 - TAIL))
KORN_GRAUBARD, WEIGHTED, CENSUS = "korn-graubard", "weighted", "census"


def error_matrix(
    reference: Ints, predicted: Ints, classes: int, weights: Floats | None = None
) -> Array:
    counts = np.bincount(predicted * classes + reference, weights, classes**2)
    return counts.reshape(classes, classes)


def _share(matrix: Array, totals: Any) -> Floats:
    shares: Floats = np.diag(matrix) / np.where(totals > 0, totals, np.nan)
    return shares


def producers_accuracy(matrix: Array) -> Floats:
    return _share(matrix, matrix.sum(axis=0))


def users_accuracy(matrix: Array) -> Floats:
    return _share(matrix, matrix.sum(axis=1))


def f1(matrix: Array) -> Floats:
    reference = matrix.sum(axis=0)
    return _share(matrix, (reference + matrix.sum(axis=1)) / 2 * (reference > 0))


def overall_accuracy(matrix: Array) -> float:
    return min(1.0, float(np.trace(matrix) / matrix.sum()))  # weights add up with rounding


def kappa(matrix: Array) -> float:
    """Cohen's kappa. With a single class on both sides nothing beats chance, so it is 0."""
    chance = float(matrix.sum(axis=0) @ matrix.sum(axis=1) / matrix.sum() ** 2)
    return (overall_accuracy(matrix) - chance) / (1 - chance) if chance < 1 else 0.0


METRICS: dict[str, Callable[[Array], float]] = {
    "accuracy": overall_accuracy,
    "balanced_accuracy": lambda matrix: float(np.nanmean(producers_accuracy(matrix))),
    "f1_macro": lambda matrix: float(np.nanmean(f1(matrix))),
    "kappa": kappa,
}


def credits(metric: str, matrix: Array) -> tuple[Floats, Floats]:
    """The metric's slope at `matrix`, up to a factor, as a gain and a cost for each class.

    Predicting a class costs its cost, and earns its gain too if it is right.
    """
    reference, predicted = matrix.sum(axis=0), matrix.sum(axis=1)
    present = np.where(reference > 0, 1.0, np.nan)
    gain, cost = np.ones(len(matrix)), np.zeros(len(matrix))
    if metric == "balanced_accuracy":
        gain = present / (reference * present)
    elif metric == "f1_macro":
        gain = 2 / ((reference + predicted) * present)
        cost = gain * f1(matrix) / 2
    elif metric == "kappa":
        cost = (1 - kappa(matrix)) * reference / matrix.sum()
    unit = np.nanmean(gain)
    return np.nan_to_num(gain / unit), np.nan_to_num(cost / unit)


def percentage_deviation(value: float | None, baseline: float | None) -> float | None:
    """The change relative to the baseline, in percent; None where that has no meaning."""
    return None if value is None or not baseline else 100 * (value - baseline) / abs(baseline)


@dataclass(frozen=True)
class Assessment:
    """How well labels match a reference. A figure by class is None where it has no samples."""

    n: int
    overall_accuracy: float
    interval: tuple[float, float] | None  # 95%. None for a census, which is no sample
    interval_method: str
    kappa: float
    balanced_accuracy: float
    f1_macro: float
    producers_accuracy: dict[Any, float | None]
    users_accuracy: dict[Any, float | None]
    f1: dict[Any, float | None]
    classes: list[Any]
    error_matrix: list[list[int | float]]  # samples, or the sums of their weights
    error_matrix_rows: Literal["predicted"] = "predicted"
    error_matrix_columns: Literal["reference"] = "reference"

    @classmethod
    def of(
        cls,
        matrix: Array,
        classes: list[Any],
        n: int,
        interval: tuple[float, float] | None = None,
        interval_method: str = CENSUS,
    ) -> Self:
        def by_class(values: Floats) -> dict[Any, float | None]:
            pairs = zip(classes, values.tolist(), strict=True)
            return {label: None if np.isnan(value) else value for label, value in pairs}

        return cls(
            n=n,
            overall_accuracy=overall_accuracy(matrix),
            interval=interval,
            interval_method=interval_method,
            kappa=kappa(matrix),
            balanced_accuracy=METRICS["balanced_accuracy"](matrix),
            f1_macro=METRICS["f1_macro"](matrix),
            producers_accuracy=by_class(producers_accuracy(matrix)),
            users_accuracy=by_class(users_accuracy(matrix)),
            f1=by_class(f1(matrix)),
            classes=classes,
            error_matrix=matrix.tolist(),
        )

    @property
    def grouped(self) -> bool:
        return self.interval_method == KORN_GRAUBARD

    def score(self, metric: str) -> float:
        return float(getattr(self, "overall_accuracy" if metric == "accuracy" else metric))

    def with_text_labels(self) -> "Assessment":
        """The same, as it reads back from JSON, whose keys are always text."""
        names = [str(label) for label in self.classes]
        by_class: dict[str, Any] = {
            figure: dict(zip(names, getattr(self, figure).values(), strict=True))
            for figure in ("producers_accuracy", "users_accuracy", "f1")
        }
        return replace(self, classes=names, **by_class)


def _wilson(p: float, n: float) -> tuple[float, float]:
    hits = p * n
    centre = (hits + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(hits * (n - hits) / n + Z**2 / 4) / (n + Z**2)
    return 0.0 if p == 0 else centre - half, 1.0 if p == 1 else centre + half


def _normal(p: float, n: float) -> tuple[float, float]:
    """The normal approximation with continuity correction, as many map assessments print it."""
    half = Z * math.sqrt(p * (1 - p) / n) + 0.5 / n
    return max(0.0, p - half), min(1.0, p + half)


def _clopper_pearson(p: float, n: float) -> tuple[float, float]:
    hits, misses = p * n, (1 - p) * n
    low = betaincinv(hits, misses + 1, TAIL) if p > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if p < 1 else 1
    return float(low), float(high)


def _effective_size(right: Mask, groups: Ints, weights: Floats) -> float:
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


def assess(
    reference: Any,
    predicted: Any,
    groups: Any = None,
    interval: str = "wilson",
    weights: Any = None,
    *,
    design_effect: float = 1.0,
) -> Assessment:
    """Assess predicted labels against the true ones.

    With `groups` or `weights`, Korn and Graubard's interval takes the place of Wilson's.

    Args:
        reference: Each sample's true class.
        predicted: Each sample's predicted class.
        groups: An id for each sample, such as its polygon's, if samples are not independent.
        interval: The method for the 95% interval: `"wilson"`, or `"normal"` with the continuity
            correction.
        weights: How much each sample stands for, if that differs.
        design_effect: A factor on the variance, for predictions that depend on each other, as those
            of cross-validation do.

    Returns:
        A record of `overall_accuracy`, `interval`, `kappa`, `balanced_accuracy`, `f1_macro` and
        `error_matrix`, and by class of `producers_accuracy`, `users_accuracy` and `f1`.
    """
    methods = {"wilson": _wilson, "normal": _normal}
    if interval not in methods:
        raise unknown("interval", interval, methods)
    classes, (truth, guess) = encode(reference=reference, predicted=predicted)
    clusters, shares = group_codes(groups, len(truth)), checked_weights(weights, len(truth))
    matrix = error_matrix(truth, guess, len(classes), None if weights is None else shares)
    method, size = methods[interval], float(len(truth))
    if (grouped := clusters.max() + 1 < len(truth)) or weights is not None:
        if interval == "normal":
            raise InputError("The normal interval needs independent samples. Leave out `interval`.")
        interval, method = KORN_GRAUBARD if grouped else WEIGHTED, _clopper_pearson
        size = _effective_size(truth == guess, clusters, shares)
    bounds = method(overall_accuracy(matrix), size / design_effect)
    return Assessment.of(matrix, classes, len(truth), bounds, interval)
