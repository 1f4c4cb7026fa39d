"""Sample sizes, and accuracy and areas from a stratified probability sample.

Each point stands for its share w of its stratum's area. Every figure is a ratio Σ w y / Σ w x of
indicators, with the variance of its linearisation summed over the strata (Stehman 2014). Where the
strata are the map's classes, these are the estimators of Olofsson et al. (2014).

Their interval of ±1.96 standard errors fails for a rare class: a large stratum whose few points
show none of it seems to hold none for certain. So each end of our interval is a quantile of the
beta distribution with the mean and variance that one more point would give, placed where it moves
that end the most (as Fay and Feuer, 1997, do for rates). For one stratum this is close to Clopper
and Pearson's interval.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import betaincinv, ndtri

from tuner._common.arrays import Floats, Ints, Mask
from tuner._common.errors import InputError, listed
from tuner.stats.accuracy import TAIL, error_matrix
from tuner.stats.labels import encode

Z = 1.96  # rounded as Olofsson et al. round it, so that their figures come out


def cochran_size(margin: float = 0.05, confidence: float = 0.95, expected: float = 0.5) -> int:
    """Return the number of points that an estimate of accuracy needs, by Cochran's formula.

    Args:
        margin: Half the width of the interval that you want.
        confidence: The confidence with which that interval should hold.
        expected: The accuracy that you expect. 0.5 needs the most points.
    """
    for name, value in ("margin", margin), ("confidence", confidence), ("expected", expected):
        if not 0 < value < 1:
            raise InputError(f"{name} must be between 0 and 1, such as 0.05 for 5%, not {value}.")
    z = float(ndtri((1 + confidence) / 2))
    return math.ceil(z**2 * expected * (1 - expected) / margin**2)


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]  # 95%
    margin: float  # 1.96 standard errors, as Olofsson et al. print it


@dataclass(frozen=True)
class _Sample:
    stratum: Ints  # each point's
    within: Floats  # each point's share of its stratum
    extent: Floats  # each stratum's share of the whole

    @property
    def weights(self) -> Floats:
        return self.within * self.extent[self.stratum]

    def _shares(self, points: Mask) -> Floats:
        return np.bincount(self.stratum, self.within * points).astype(float)

    def _lowest(self, hits: Floats, misses: Floats, may_miss: Mask, unseen: float) -> float:
        """The lower end. `hits` and `misses` are shares of each stratum."""
        counts = 1 / np.bincount(self.stratum, self.within**2)
        # A row for each stratum in which one more point could be a miss.
        added = np.eye(len(counts))[np.unique(self.stratum[may_miss | ~may_miss.any()])]
        hits = hits * counts / (counts + added)
        misses = (misses * counts + added) / (counts + added)
        base = (hits + misses) @ self.extent
        mean = hits @ self.extent / base
        up, down = 1 - mean[:, None], mean[:, None]
        spread = hits * up**2 + misses * down**2 - (hits * up - misses * down) ** 2
        freedom = np.maximum(counts + added - 1, 1)
        variance = ((spread / freedom) @ self.extent**2 + unseen) / base**2
        size = np.maximum(mean * (1 - mean) / np.maximum(variance, 1e-12) - 1, 1e-9)
        return float(np.nan_to_num(betaincinv(mean * size, (1 - mean) * size, TAIL)).min())

    def share(
        self, hits: Mask, among: Mask, may_hit: Mask, may_miss: Mask, unit: float = 1.0
    ) -> Estimate:
        """`may_hit` and `may_miss` are the points that would, with another reference class."""
        stratum, weights, counts = self.stratum, self.weights, np.bincount(self.stratum)
        base = weights[among].sum()
        value = float(weights[hits & among].sum() / base)
        residuals = among * (hits - value)
        residuals -= np.bincount(stratum, self.within * residuals)[stratum]
        spread = np.bincount(stratum, (weights * residuals) ** 2) @ (counts / (counts - 1).clip(1))
        # A lone point shows no spread, so its stratum is given the most that it could have.
        unseen = (weights[among & (counts[stratum] == 1)] ** 2).sum() / 4
        margin = Z * math.sqrt(spread + unseen) / base
        if margin < 1e-12:  # no error was seen: Wilson's bound for the effective sample size
            margin = Z**2 / (base**2 / (weights[among] ** 2).sum() + Z**2)
        good, bad = self._shares(hits & among), self._shares(~hits & among)
        low = min(value, self._lowest(good, bad, may_miss, unseen))
        high = max(value, 1 - self._lowest(bad, good, may_hit, unseen))
        return Estimate(unit * value, (unit * low, unit * high), float(unit * margin))


@dataclass(frozen=True)
class AreaAssessment:
    """A figure by class is None where it has no samples."""

    overall_accuracy: Estimate
    producers_accuracy: dict[Any, Estimate | None]
    users_accuracy: dict[Any, Estimate | None]
    areas: dict[Any, Estimate]  # of the reference classes, in the unit of the strata's
    total_area: float
    classes: list[Any]
    error_matrix: list[list[float]]  # shares of the total area
    error_matrix_rows: Literal["predicted"] = "predicted"
    error_matrix_columns: Literal["reference"] = "reference"


def assess_areas(
    reference: Any, predicted: Any, areas: Mapping[Any, float], strata: Any = None, sizes: Any = 1.0
) -> AreaAssessment:
    """Estimate a map's accuracy and its classes' areas from a stratified sample of points.

    Args:
        reference: Each point's true class.
        predicted: Each point's class on the map.
        areas: The area of each stratum, by its name.
        strata: Each point's stratum, if that is not its class on the map.
        sizes: The area of each point's pixel, if pixels differ.

    Returns:
        A record of `overall_accuracy`, and by class of `areas`, `producers_accuracy` and
        `users_accuracy`. Each estimate has a `value`, a 95% `interval` and a `margin`.
    """
    classes, (truth, guess) = encode(reference=reference, predicted=predicted)
    names, (stratum,) = encode(strata=predicted if strata is None else strata)
    if len(stratum) != len(truth):
        raise InputError(f"There are {len(stratum)} strata for {len(truth)} points. Give one each.")
    if odd := set(names) ^ {name for name, area in areas.items() if area > 0}:
        raise InputError(f"Each stratum needs both an area and points: see {listed(odd)}.")
    extent = np.array([areas[name] for name in names], float)
    total, sizes = float(extent.sum()), np.broadcast_to(sizes, stratum.shape)
    sample = _Sample(stratum, sizes / np.bincount(stratum, sizes)[stratum], extent / total)
    k, right, everywhere = len(classes), truth == guess, np.ones(len(truth), bool)

    def by_class(side: Ints, may_miss: Callable[[Mask], Mask]) -> dict[Any, Estimate | None]:
        return {
            name: sample.share(right, side == code, guess == code, may_miss(guess == code))
            if code in side
            else None
            for code, name in enumerate(classes)
        }

    return AreaAssessment(
        overall_accuracy=sample.share(right, everywhere, everywhere, everywhere),
        producers_accuracy=by_class(truth, np.logical_not),
        users_accuracy=by_class(guess, np.asarray),
        areas={
            name: sample.share(truth == code, everywhere, everywhere, everywhere, total)
            for code, name in enumerate(classes)
        },
        total_area=total,
        classes=classes,
        error_matrix=error_matrix(truth, guess, k, sample.weights).tolist(),
    )
