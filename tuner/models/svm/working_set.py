"""Which variables the solver optimises next. The symbols are solver.py's."""

from typing import Any, NamedTuple

from tuner._common.arrays import Floats, Ints, Singles
from tuner._common.compiled import ZERO, inlined, internal
from tuner.models.svm import simd
from tuner.models.svm.simd import LANES, load, maximum, splat, store, where_above

HALVINGS = 8  # of the search for the limit that fills a quota
KEPT, OUT = -1.0, 2.0  # in Selection.behind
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
    behind: Singles  # (rising or falling, sample): how far from the worst violator, in gaps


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


@internal
def change_sides(variables: Variables, epsilon: float) -> None:
    """In regression, put each variable at 0 on the side of the tube that its sample lies on."""
    beta, residuals, lanes = variables.beta, variables.residual, simd.lanes_of(variables.beta)
    top = bottom = splat(-FAR, beta)
    for t in range(0, len(beta), lanes):  # as `survey`, if those at 0 could move either way
        value, residual = load(beta, t, beta), load(residuals, t, beta)
        low, high = load(variables.low, t, beta), load(variables.high, t, beta)
        crossing = where_above(simd.absolute(value), 0, -FAR, residual - 2 * epsilon)
        top = maximum(top, where_above(high, value, residual, where_above(0, low, crossing, -FAR)))
        crossing = where_above(simd.absolute(value), 0, -FAR, 0 - residual - 2 * epsilon)
        otherwise = where_above(high, 0, crossing, -FAR)
        bottom = maximum(bottom, where_above(value, low, 0 - residual, otherwise))
    middle = (simd.largest(top) - simd.largest(bottom)) / 2
    for t in range(0, len(beta), lanes):
        value, residual = load(beta, t, beta), load(residuals, t, beta)
        low, high = load(variables.low, t, beta), load(variables.high, t, beta)
        sign = where_above(high, 0, 1, -1)
        moves = where_above(simd.absolute(value), 0, 0, sign * (middle - residual) - epsilon)
        store(residuals, t, where_above(moves, 0, residual + sign * (2 * epsilon), residual))
        store(variables.low, t, where_above(moves, 0, 0 - high, low))
        store(variables.high, t, where_above(moves, 0, 0 - low, high))


@internal
def _count_under(behind: Singles, start: int, spans: Any, limit: float) -> int:
    count = 0
    for first, last in spans:
        for t in range(start + first, start + last, LANES):
            count += simd.count_bits(simd.lanes_above(limit, load(behind, t, behind)))
    return count


@inlined
def _limits(behind: Singles, start: int, spans: Any, quota: int) -> tuple[float, float, int]:
    """All under the first limit fit the quota, which leaves room for some under the second."""
    sure, maybe, taken = 0.0, 1.0, 0
    free = _count_under(behind, start, spans, 0.0)
    limit = 1.0
    for _ in range(HALVINGS):
        count = _count_under(behind, start, spans, limit) - free
        if count > quota:
            maybe = limit
        else:
            sure, taken = limit, count
            if limit == 1 or 4 * count > 3 * quota:
                return sure, sure, 0
        limit = (sure + maybe) / 2
    return sure, maybe, quota - taken


@internal
def select(
    variables: Variables, spans: Any, state: Survey, keep_free: bool, quota: int, chosen: Selection
) -> int:
    """Choose up to `quota` of the worst violators in each direction, and the free ones if asked.

    They go to chosen.samples, in order. Returns how many there are.
    """
    beta, behind = variables.beta, chosen.behind
    scale, n = 1 / (state.top - state.bottom), behind.shape[1]
    for start, stop in spans:
        for t in range(start, stop, simd.lanes_of(beta)):
            value, residual = load(beta, t, beta), load(variables.residual, t, beta)
            low, high = load(variables.low, t, beta), load(variables.high, t, beta)
            up = where_above(high, value, (state.top - residual) * scale, OUT)
            down = where_above(value, low, (residual - state.bottom) * scale, OUT)
            if keep_free:
                up = where_above(simd.minimum(high - value, value - low), 0, KEPT, up)
                down = where_above(0, up, OUT, down)
            store(behind, t, up)
            store(behind, n + t, down)
    up_sure, up_maybe, up_room = _limits(behind, ZERO, spans, quota)
    down_sure, down_maybe, down_room = _limits(behind, n, spans, quota)
    count = 0
    for start, stop in spans:
        for t in range(start, stop, LANES):
            up, down = load(behind, t, behind), load(behind, n + t, behind)
            sure = simd.lanes_above(up_sure, up) | simd.lanes_above(down_sure, down)
            ups = simd.lanes_above(up_maybe, up) if up_room else 0
            bits = sure | ups | (simd.lanes_above(down_maybe, down) if down_room else 0)
            while bits:
                lane = simd.lowest_bit(bits)
                bits &= bits - 1
                if not sure >> lane & 1:
                    if ups >> lane & 1 and up_room:
                        up_room -= 1
                    elif down_room and behind[1, t + lane] < down_maybe:
                        down_room -= 1
                    else:
                        continue
                chosen.samples[count] = t + lane
                count += 1
    return count
