"""The rules by which a paper's finding holds, does not hold, or cannot be told.

A finding holds when a 95% interval lies wholly on its side, and does not hold when one lies wholly
on the other. A finding about several figures needs all of them to hold, while any one can refute
it, so for that purpose the intervals are widened by Bonferroni's rule.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

ALPHA = 0.05
SLIGHT = 0.02  # a difference in accuracy

Verdict = bool | None  # None if it cannot be told


class Finding(NamedTuple):
    paper: str
    ours: str
    holds: Verdict


@dataclass(frozen=True)
class Estimate:
    value: float
    variance: float
    freedom: float  # Student's degrees

    def bounds(self, among: int = 1) -> tuple[float, float]:
        margin = stdtrit(self.freedom, 1 - ALPHA / 2 / among) * math.sqrt(self.variance)
        return self.value - margin, self.value + margin

    def __sub__(self, other: "Estimate") -> "Estimate":
        """For estimates whose errors are independent. The degrees of freedom are Welch's."""
        variance = self.variance + other.variance
        spread = sum(part.variance**2 / part.freedom for part in (self, other))
        freedom = variance**2 / spread if 0 < spread < math.inf else 1
        return Estimate(self.value - other.value, variance, freedom)

    def __format__(self, style: str) -> str:
        """In points, with its interval. The style "+" shows the sign."""
        value, low, high = (100 * figure for figure in (self.value, *self.bounds()))
        return f"{value:{style}.1f} [{low:.1f}, {high:.1f}]".replace("-", "−")


def _jackknife(values: Any, clusters: Any, weights: Any) -> Estimate:
    """The weighted mean, with the variance that comes from leaving out each cluster in turn."""
    codes = pd.factorize(np.asarray(clusters))[0]
    sums, sizes = np.bincount(codes, values * weights), np.bincount(codes, weights)
    if (count := len(sums)) < 2:
        return Estimate(float(sums[0] / sizes[0]) if count else math.nan, math.inf, 1)
    without = (sums.sum() - sums) / (sizes.sum() - sizes)
    # Clusters of uneven size tell less than as many even ones.
    even = sizes.sum() ** 2 / np.square(sizes).sum()
    return Estimate(sums.sum() / sizes.sum(), (count - 1) * without.var(), max(1, even - 1))


def mean_of(repeats: Any) -> Estimate:
    """Of independent values, such as one for each repeat of an experiment."""
    values = pd.Series(repeats, dtype=float).dropna().to_numpy()
    return _jackknife(values, np.arange(len(values)), np.ones(len(values)))


def right(points: pd.DataFrame, *models: str) -> pd.Series:
    """For each point, the share of the `models` whose label is its `reference`."""
    return points[list(models)].eq(points["reference"], axis=0).mean(axis=1)


def share_of(values: Any, points: pd.DataFrame) -> Estimate:
    """The mean of the points' right answers, or of their differences between two models.

    `points` has each one's `draw`, `group` and `weight`. Both the groups and the draws could have
    been others, so their variances add up.
    """
    values, weights = np.asarray(values, float), points["weight"].to_numpy(float)
    found, draws = _jackknife(values, points["group"], weights), points["draw"].nunique()
    if draws > 1:
        by_draw = _jackknife(values, points["draw"], weights)
        found -= Estimate(0, by_draw.variance, by_draw.freedom)
    # No error among n points does not show that there is none: three could have been missed.
    unseen = 3 * (draws / len(values)) ** 2 if len(values) else math.inf
    return Estimate(found.value, found.variance + unseen, found.freedom)


def all_of(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return False if False in found else (found == {True} or None)


def within(figures: Sequence[Estimate], low: float, high: float) -> Verdict:
    """Whether each figure is between `low` and `high`: two one-sided tests of equivalence."""

    def judge(figure: Estimate) -> Verdict:
        (least, most), wide = figure.bounds(), figure.bounds(len(figures))
        if low < least and most < high:
            return True
        return False if wide[1] < low or high < wide[0] else None

    return all_of(map(judge, figures))


def alike(gaps: Sequence[Estimate]) -> Verdict:
    return within(gaps, -SLIGHT, SLIGHT)


def beats(leads: Sequence[Estimate], least: float = SLIGHT) -> Verdict:
    """Whether each lead is above zero. One that may be zero, and is under `least`, refutes it."""
    return all_of(
        within([lead], 0, math.inf) or (False if lead.bounds(len(leads))[1] < least else None)
        for lead in leads
    )


def significant(p_for: float, p_against: float = 1) -> Verdict:
    """From one-sided tests, at the level of one end of an interval."""
    return True if p_for < ALPHA / 2 else (False if p_against < ALPHA / 2 else None)


def listed(figures: dict[Any, Estimate]) -> str:
    return ", ".join(f"{name} {figure:+}" for name, figure in figures.items())
