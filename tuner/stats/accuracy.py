"""The error matrix and what follows from it. Rows are predicted classes, columns the reference.

Averages over classes cover those that the reference has.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tuner.arrays import Floats, Ints
from tuner.errors import InputError, unknown
from tuner.stats import intervals
from tuner.stats.labels import encode, group_codes


def error_matrix(reference: Ints, predicted: Ints, classes: int) -> Ints:
    counts = np.bincount(predicted * classes + reference, minlength=classes**2)
    return counts.reshape(classes, classes)


def _share(matrix: Ints, totals: Any) -> Floats:
    shares: Floats = np.diag(matrix) / np.where(totals > 0, totals, np.nan)
    return shares


def producers_accuracy(matrix: Ints) -> Floats:
    return _share(matrix, matrix.sum(axis=0))


def users_accuracy(matrix: Ints) -> Floats:
    return _share(matrix, matrix.sum(axis=1))


def f1(matrix: Ints) -> Floats:
    reference = matrix.sum(axis=0)
    return _share(matrix, (reference + matrix.sum(axis=1)) / 2 * (reference > 0))


def overall_accuracy(matrix: Ints) -> float:
    return float(np.trace(matrix) / matrix.sum())


def kappa(matrix: Ints) -> float:
    """Cohen's kappa. With a single class on both sides nothing beats chance, so it is 0."""
    chance = float(matrix.sum(axis=0) @ matrix.sum(axis=1) / matrix.sum() ** 2)
    return (overall_accuracy(matrix) - chance) / (1 - chance) if chance < 1 else 0.0


METRICS: dict[str, Callable[[Ints], float]] = {
    "accuracy": overall_accuracy,
    "balanced_accuracy": lambda matrix: float(np.nanmean(producers_accuracy(matrix))),
    "f1_macro": lambda matrix: float(np.nanmean(f1(matrix))),
    "kappa": kappa,
}


def percentage_deviation(value: float | None, baseline: float | None) -> float | None:
    """The change relative to the baseline, in percent; None where that has no meaning."""
    return None if value is None or not baseline else 100 * (value - baseline) / abs(baseline)


@dataclass(frozen=True)
class Assessment:
    """How well labels match a reference. A figure by class is None where it has no samples."""

    n: int
    overall_accuracy: float
    interval: tuple[float, float]  # 95%
    interval_method: str
    kappa: float
    balanced_accuracy: float
    f1_macro: float
    producers_accuracy: dict[Any, float | None]
    users_accuracy: dict[Any, float | None]
    f1: dict[Any, float | None]
    classes: list[Any]
    error_matrix: list[list[int]]
    error_matrix_rows: Literal["predicted"] = "predicted"
    error_matrix_columns: Literal["reference"] = "reference"

    @property
    def grouped(self) -> bool:
        return self.interval_method == "korn-graubard"

    def with_text_labels(self) -> "Assessment":
        """The same, as it reads back from JSON, whose keys are always text."""
        names = [str(label) for label in self.classes]
        by_class: dict[str, Any] = {
            figure: dict(zip(names, getattr(self, figure).values(), strict=True))
            for figure in ("producers_accuracy", "users_accuracy", "f1")
        }
        return replace(self, classes=names, **by_class)


def assess(
    reference: Any, predicted: Any, groups: Any = None, interval: str = "wilson"
) -> Assessment:
    """Assess predicted labels against the reference.

    `interval` is "wilson" or "normal" (with continuity correction). If some of the `groups`
    hold several samples, Korn and Graubard's interval takes the place of Wilson's.
    """
    methods = {"wilson": intervals.wilson, "normal": intervals.normal}
    if interval not in methods:
        raise unknown("interval", interval, methods)
    classes, (truth, guess) = encode(reference=reference, predicted=predicted)
    matrix = error_matrix(truth, guess, len(classes))
    clusters = group_codes(groups, len(truth))
    if clusters.max() + 1 == len(truth):
        bounds = methods[interval](int(np.trace(matrix)), len(truth))
    elif interval == "normal":
        raise InputError("The normal interval needs independent samples. Leave out `interval`.")
    else:
        interval, bounds = "korn-graubard", intervals.korn_graubard(truth == guess, clusters)

    def by_class(values: Floats) -> dict[Any, float | None]:
        return {c: None if np.isnan(v) else float(v) for c, v in zip(classes, values, strict=True)}

    return Assessment(
        n=len(truth),
        overall_accuracy=overall_accuracy(matrix),
        interval=bounds,
        interval_method=interval,
        kappa=kappa(matrix),
        balanced_accuracy=METRICS["balanced_accuracy"](matrix),
        f1_macro=METRICS["f1_macro"](matrix),
        producers_accuracy=by_class(producers_accuracy(matrix)),
        users_accuracy=by_class(users_accuracy(matrix)),
        f1=by_class(f1(matrix)),
        classes=classes,
        error_matrix=matrix.tolist(),
    )
