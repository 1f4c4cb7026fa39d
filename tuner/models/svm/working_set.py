"""Which variables the solver optimises next. The symbols are solver.py's."""

from typing import Any, NamedTuple

import numpy as np

from tuner.arrays import Array, Floats, Ints
from tuner.models.svm import simd
from tuner.models.svm.compiled import inlined, internal
from tuner.models.svm.simd import item, load, maximum, splat, where_above

BINS = 128
FAR = 1e300


class Variables(NamedTuple):
    """One entry for each sample. Padding has low = high = 0, so it never moves."""

    beta: Floats
    residual: Floats
    low: Floats
    high: Floats


class Survey(NamedTuple):
    top: float  # the largest residual of a variable that can rise
    bottom: float  # the smallest of one that can fall
    free: int  # variables strictly between their bounds


class Selection(NamedTuple):
    samples: Ints
    candidates: Ints
    ranks: Ints
    histogram: Ints  # rising, then falling
    place: Array  # of each sample in `samples`, or −1


@internal
def survey(variables: Variables, spans: Any) -> Survey:
    beta = variables.beta
    top = bottom = splat(-FAR, beta)
    free = 0
    for start, stop in spans:
        for t in range(start, stop, simd.lanes_of(beta)):
            value, residual = load(beta, t, beta), load(variables.residual, t, beta)
            low, high = load(variables.low, t, beta), load(variables.high, t, beta)
            top = maximum(top, where_above(high, value, residual, -FAR))
            bottom = maximum(bottom, where_above(value, low, 0 - residual, -FAR))
            free += simd.count_bits(simd.lanes_above(high, value) & simd.lanes_above(value, low))
    return Survey(simd.largest(top), -simd.largest(bottom), free)


@inlined
def _cut(histogram: Ints, first: int, quota: int) -> None:
    """Turn counts into how many each bin may give, filling the quota from the worst violators."""
    for rank in range(first, first + BINS):
        histogram[rank] = min(histogram[rank], quota)
        quota -= histogram[rank]


@internal
def select(
    variables: Variables, spans: Any, state: Survey, keep_free: bool, quota: int, chosen: Selection
) -> tuple[int, int]:
    """Choose `quota` of the worst violators in each direction, and the free variables if asked.

    Returns how many are of the first class, and how many there are. They are in sample order.
    """
    beta, residuals = variables.beta, variables.residual
    candidates, ranks, histogram = chosen.candidates, chosen.ranks, chosen.histogram
    for rank in range(2 * BINS + 1):
        histogram[rank] = 0
    scale, middle = (BINS - 2) / (state.top - state.bottom), (state.top + state.bottom) / 2
    found = 0
    for start, stop in spans:
        for t in range(start, stop, simd.lanes_of(beta)):
            value, residual = load(beta, t, beta), load(residuals, t, beta)
            rises = simd.lanes_above(load(variables.high, t, beta), value)
            falls = simd.lanes_above(value, load(variables.low, t, beta))
            free = rises & falls
            bits = free | rises & simd.lanes_above(residual, state.bottom)
            bits |= falls & simd.lanes_above(state.top, residual)
            rises &= ~free | simd.lanes_above(residual, middle)
            while bits:
                lane = simd.lowest_bit(bits)
                bits &= bits - 1
                up = rises >> lane & 1
                here = item(residuals, t + lane)
                behind = state.top - here if up else here - state.bottom
                # The very worst have a bin of their own, so that they are always taken.
                rank = (0 if up else BINS) + (behind > 0) + int(behind * scale)
                if keep_free and free >> lane & 1:
                    rank = 2 * BINS
                candidates[np.uint64(found)], ranks[np.uint64(found)] = t + lane, rank
                histogram[np.uint64(rank)] += 1
                found += 1
    _cut(histogram, 0, quota)
    _cut(histogram, BINS, quota)
    count = split = 0
    for c in range(found):
        rank = item(ranks, c)
        if histogram[rank] > 0:
            histogram[rank] -= 1
            chosen.samples[count] = item(candidates, c)
            count += 1
            split += item(candidates, c) < spans[0][1]
    return split, count
