"""How far predicted quantities are from the observed ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner._common.arrays import Floats, Mask
from tuner.stats.labels import checked_weights, group_codes
from tuner.stats.paired import JACKKNIFE_BLOCKS, blocks_of, margin, pseudo_values


def rmse(observed: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    return math.sqrt(np.average(np.square(predicted - observed), weights=weights))


def mae(observed: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    return float(np.average(np.abs(predicted - observed), weights=weights))


def r2(observed: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    """The share of the variance that is explained. Where there is none, it is 0."""
    spread = rmse(observed, np.asarray(np.average(observed, weights=weights)), weights)
    return 1 - (rmse(observed, predicted, weights) / spread) ** 2 if np.ptp(observed) else 0.0


@dataclass(frozen=True)
class Errors:
    """In the label's own units, but for R²."""

    n: int
    rmse: float
    interval: tuple[float, float] | None  # 95%, of the RMSE. None for a single group
    mae: float
    r2: float
    bias: float  # the mean of predicted less observed
    grouped: bool


def assess_errors(
    observed: Any, predicted: Any, groups: Any, weights: Any, design_effect: float = 1.0
) -> Errors:
    observed, predicted = np.asarray(observed, float), np.asarray(predicted, float)
    count, shares = len(observed), checked_weights(weights, len(observed))
    error = rmse(observed, predicted, shares)

    def score(rows: Mask) -> float:
        return rmse(observed[rows], predicted[rows], shares[rows])

    half = margin(pseudo_values(score, blocks_of(groups, count, JACKKNIFE_BLOCKS)), design_effect)
    # On a log scale, since a sample that lacks the rare large errors also seems surer than it is.
    factor = math.exp(min(half / error, 10)) if half and error else 1.0
    return Errors(
        n=count,
        rmse=error,
        interval=None if half is None else (error / factor, error * factor),
        mae=mae(observed, predicted, shares),
        r2=r2(observed, predicted, shares),
        bias=float(np.average(predicted - observed, weights=shares)),
        grouped=bool(group_codes(groups, count).max() + 1 < count),
    )
