"""Conformal intervals around predicted quantities, from the errors on held-out samples.

An interval's half-width is the quantile of the absolute errors at rank ⌈(n + 1) × coverage⌉. Errors
often grow with the quantity, so each range of the predictions has quantiles of its own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tuner._common.arrays import Floats
from tuner._common.errors import InputError

PERCENTS = np.arange(50, 100)
MOST_RANGES, FEWEST_ERRORS = 8, 200  # in each


@dataclass(frozen=True)
class Intervals:
    edges: Floats  # between the ranges
    widths: Floats  # (range, one of PERCENTS); infinite where the errors are too few

    @classmethod
    def fit(cls, observed: Floats, predicted: Floats) -> Self:
        order = np.argsort(predicted, kind="stable")
        parts = np.array_split(order, np.clip(len(order) // FEWEST_ERRORS, 1, MOST_RANGES))
        # A tree predicts few values, and all the samples with one of them are in one range.
        edges = np.unique([predicted[part[0]] for part in parts])[1:]
        ranges, widths = np.searchsorted(edges, predicted, "right"), []
        for number in range(len(edges) + 1):
            errors = np.abs(predicted - observed)[ranges == number]
            errors = errors if len(errors) >= FEWEST_ERRORS / 2 else np.abs(predicted - observed)
            ranks = -(-(len(errors) + 1) * PERCENTS // 100)
            widths.append(np.append(np.sort(errors), np.inf)[ranks - 1])
        return cls(edges, np.array(widths))

    def half_widths(self, coverage: float) -> Floats:
        if not 0.5 <= coverage <= 0.99:
            raise InputError(f"An interval's coverage is from 0.5 to 0.99, not {coverage:g}.")
        widths = self.widths[:, np.searchsorted(PERCENTS, round(100 * coverage, 6))]
        if np.isinf(widths).any():
            raise InputError(
                f"Too few samples were held out for a coverage of {coverage:g}. Lower it."
            )
        return widths

    def __call__(self, predicted: Floats, coverage: float) -> Floats:
        """(sample, low and high)"""
        half = self.half_widths(coverage)[np.searchsorted(self.edges, predicted, "right")]
        return np.column_stack([predicted - half, predicted + half])
