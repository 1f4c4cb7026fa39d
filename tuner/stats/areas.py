"""Sample sizes, and accuracy and areas from a stratified probability sample.

Each point stands for its share w of its stratum's area. Every figure is a ratio Σ w y / Σ w x of
indicators, with the variance of its linearisation summed over the strata (Stehman 2014). Where the
strata are the map's classes, these are the estimators of Olofsson et al. (2014).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from tuner.arrays import Mask
from tuner.errors import InputError, listed
from tuner.stats.labels import encode

Z = 1.96  # rounded as Olofsson et al. round it, so that their figures come out


def cochran_size(margin: float = 0.05, confidence: float = 0.95, expected: float = 0.5) -> int:
    """The points that estimate a share near `expected` to within ±`margin`."""
    for name, value in ("margin", margin), ("confidence", confidence), ("expected", expected):
        if not 0 < value < 1:
            raise InputError(f"{name} must be between 0 and 1, such as 0.05 for 5%, not {value}.")
    return math.ceil(
        float(ndtri((1 + confidence) / 2)) ** 2 * expected * (1 - expected) / margin**2
    )


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # half the width of the 95% interval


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
    """Area-adjusted accuracy and class areas. `areas` holds each stratum's area.

    `strata` gives each point's stratum, if that is not its predicted class, and `sizes` the area
    of its pixel, if pixels differ.
    """
    classes, (truth, guess) = encode(reference=reference, predicted=predicted)
    names, (stratum,) = encode(strata=predicted if strata is None else strata)
    if len(stratum) != len(truth):
        raise InputError(f"There are {len(stratum)} strata for {len(truth)} points. Give one each.")
    if odd := set(names) ^ {name for name, area in areas.items() if area > 0}:
        raise InputError(f"Each stratum needs both an area and points: see {listed(odd)}.")
    extent, counts = np.array([areas[name] for name in names], float), np.bincount(stratum)
    total, sizes = float(extent.sum()), np.broadcast_to(sizes, stratum.shape)
    within = sizes / np.bincount(stratum, sizes)[stratum]
    weights = within * extent[stratum] / total

    def share(hits: Mask, among: Mask, unit: float = 1.0) -> Estimate:
        base = weights[among].sum()
        value = weights[hits & among].sum() / base
        residuals = among * (hits - value)
        residuals -= np.bincount(stratum, within * residuals)[stratum]
        spread = (
            np.bincount(stratum, (weights * residuals) ** 2) * counts / np.maximum(counts - 1, 1)
        )
        # A lone point shows no spread, so its stratum is given the most that it could have.
        lone = among & (counts[stratum] == 1)
        margin = Z * math.sqrt(spread.sum() + (weights[lone] ** 2).sum() / 4) / base
        if margin < 1e-12:  # no error was seen: Wilson's bound for the effective sample size
            margin = Z**2 / (base**2 / (weights[among] ** 2).sum() + Z**2)
        return Estimate(float(unit * value), float(unit * margin))

    def accuracy(side: Any) -> dict[Any, Estimate | None]:
        return {
            name: share(truth == guess, side == code) if code in side else None
            for code, name in enumerate(classes)
        }

    k, everywhere = len(classes), np.ones(len(truth), bool)
    return AreaAssessment(
        overall_accuracy=share(truth == guess, everywhere),
        producers_accuracy=accuracy(truth),
        users_accuracy=accuracy(guess),
        areas={name: share(truth == code, everywhere, total) for code, name in enumerate(classes)},
        total_area=total,
        classes=classes,
        error_matrix=np.bincount(guess * k + truth, weights, k * k)
        .astype(float)
        .reshape(k, k)
        .tolist(),
    )
