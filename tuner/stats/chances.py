"""Metrics of class probabilities, (sample, class), against the classes' codes."""

from collections.abc import Callable

import numpy as np

from tuner._common.arrays import Floats, Ints, Mask

SUREST = float(np.finfo(float).eps)  # as scikit-learn clips them


def surprises(y: Ints, chances: Floats) -> Floats:
    """Each sample's log loss."""
    return np.asarray(-np.log(chances[np.arange(len(y)), y].clip(SUREST, 1 - SUREST)))


def _by_threshold(positive: Mask, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weights of the positives and of the negatives at each score, from the highest down."""
    places = np.unique(-scores, return_inverse=True)[1]
    return np.bincount(places, weights * positive), np.bincount(places, weights * ~positive)


def roc_auc(positive: Mask, scores: Floats, weights: Floats) -> float:
    hits, misses = _by_threshold(positive, scores, weights)
    return float(misses @ (hits.cumsum() - hits / 2) / (hits.sum() * misses.sum()))


def average_precision(positive: Mask, scores: Floats, weights: Floats) -> float:
    hits, misses = _by_threshold(positive, scores, weights)
    return float(hits @ (hits.cumsum() / (hits + misses).cumsum()) / hits.sum())


def against_the_rest(
    area: Callable[[Mask, Floats, Floats], float],
    positive: int | None,
    y: Ints,
    chances: Floats,
    weights: Floats,
) -> float:
    """For the class `positive`, or else the mean over those in `y`. NaN if it has only one."""
    if len(present := np.unique(y)) < 2 or (positive is not None and positive not in present):
        return np.nan
    codes = present if positive is None else [positive]
    return float(np.mean([area(y == code, chances[:, code], weights) for code in codes]))
