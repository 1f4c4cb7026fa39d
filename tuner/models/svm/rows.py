"""Kernel rows, computed when first needed and kept within a fixed amount of memory.

Samples are sorted by class. A segment is one sample's kernel values against one class. Segments
against a sample's own class serve every pair of classes, and fill the store from the bottom.
Those against the other class serve one pair, and fill it from the top. When the two meet, the
store starts afresh: the solver sweeps its rows in cycles, so no cleverer eviction would gain.

At large gamma nearly all values are negligible, and a segment keeps only the others.

The sums behind a segment are remembered too, while there is room, for the next value of gamma.
"""

from typing import Any, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Singles
from tuner._common.compiled import ZERO, inlined, internal, merged
from tuner.models.svm import simd
from tuner.models.svm.kernels import (
    FAST_FLOOR,
    LAPLACIAN,
    LOG2_E,
    RBF,
    SINGLE_FLOOR,
    SUMS,
    TILE,
    Kernel,
    fill_sums,
    finish,
)
from tuner.models.svm.simd import LANES, fma, item, load, padded, store
from tuner.models.svm.sparse import Sparse, fill_sparse_sums

BATCH = 4 * TILE  # rows that are sure to be in the store together
# A value this many halvings below a segment's largest is lost in the rounding of that one.
NEGLIGIBLE = 25
SPARSE = 6  # a segment is sparse if under one value in this many is kept
PREFETCHED = 512  # sums of each segment, after which the processor sees the pattern
MISSING = DENSE = ZERO - 1
BOTTOM, TOP = 0, 1


class Points(NamedTuple):
    rows: Array
    panels: Array
    sums: Array  # BATCH rows for passing use, then the remembered ones


class Memo(NamedTuple):
    where: Ints  # (class, sample): offset of the segment's sums, or MISSING
    end: Ints  # one number: the offset of the free space


class Store(NamedTuple):
    kernel: Kernel
    single: Points  # radial or precomputed kernels only; one of the two is empty
    double: Points
    sparse: Sparse  # if the points have no features
    memo: Memo
    starts: Ints  # of the classes
    values: Singles
    columns: Array  # the same memory as int32: a sparse segment's columns follow its values
    where: Ints  # (own class or other, sample): offset of the segment, or MISSING
    kept: Ints  # likewise: the number of values in it, or DENSE
    ends: Ints  # BOTTOM and TOP of the free space
    wanted: Ints  # BATCH samples whose segments are missing
    unknown: Ints  # those whose sums are missing too
    found: Ints  # where the sums of each wanted one are
    near: Array  # the columns of one sparse segment


@inlined
def span_of(cache: Store, code: int) -> tuple[int, int]:
    return cache.starts[code], cache.starts[code + 1]


@inlined
def _slot(sample: int, span: Any) -> int:
    return BOTTOM if span[0] <= sample < span[1] else TOP


@inlined
def forget(cache: Store, span: Any) -> None:
    """Drop the other-class segments of a class that is starting on a new pair."""
    for sample in range(span[0], span[1]):
        cache.where[TOP, sample] = MISSING
    cache.ends[TOP] = len(cache.values)


@inlined
def _reserve(cache: Store, sample: int, slot: int, kept: int, size: int) -> int:
    at: int = cache.ends[BOTTOM] if slot == BOTTOM else cache.ends[TOP] - size
    cache.ends[slot] = at + size if slot == BOTTOM else at
    cache.where[slot, sample], cache.kept[slot, sample] = at, kept
    return at


@inlined
def _keep_sparse(cache: Store, sample: int, slot: int, start: int, width: int) -> bool:
    """Store a radial segment from its distances, if few of its values matter."""
    if cache.kernel.kind not in (RBF, LAPLACIAN):  # whose exponents are in proportion to the sums
        return False
    sums, near, most = cache.single.sums, cache.near, width // SPARSE
    per_halving = 1 / (cache.kernel.gamma * LOG2_E)
    # The limit is at least this, which rules out most dense segments within a few vectors.
    limit, kept = NEGLIGIBLE * per_halving, ZERO
    nearest = simd.splat(-np.inf, sums)
    for t in range(0, width, LANES):
        distance = load(sums, start + t, sums)
        nearest = simd.maximum(nearest, simd.where_above(distance, 0, 0 - distance, -np.inf))
        kept += simd.count_bits(simd.lanes_above(limit, distance))
        if kept >= most:
            return False
    limit, kept = min(limit - simd.largest(nearest), -SINGLE_FLOOR * per_halving), ZERO
    for t in range(0, width, LANES):
        bits = simd.lanes_above(limit, load(sums, start + t, sums))
        while bits:
            near[np.uint64(kept)] = t + simd.lowest_bit(bits)
            kept += 1
            bits &= bits - 1
        if kept >= most:
            return False
    size = padded(kept) + padded(kept)
    if size > width:
        return False
    at = _reserve(cache, sample, slot, kept, size)
    for e in range(kept):
        cache.values[np.uint64(at + e)] = item(sums, start + item(near, e))
        cache.columns[np.uint64(at + padded(kept) + e)] = item(near, e)
    finish(cache.kernel, SINGLE_FLOOR, cache.values, at, kept, cache.values, at)
    return True


@internal
def _keep_dense(
    cache: Store, points: Points, sample: int, slot: int, start: int, width: int
) -> None:
    at = _reserve(cache, sample, slot, DENSE, width)
    finish(cache.kernel, FAST_FLOOR, points.sums, start, width, cache.values, at)


@internal
def _locate_sums(cache: Store, points: Points, count: int, code: int) -> None:
    """Have the sums of cache.wanted[:count], and put their offsets in cache.found."""
    span, memo, unknown = span_of(cache, code), cache.memo, ZERO
    width = span[1] - span[0]
    to = memo.end[0] if memo.end[0] + BATCH * width <= len(points.sums) else 0
    for w in range(count):
        sample = cache.wanted[w]
        cache.found[w] = memo.where[code, sample]
        if cache.found[w] == MISSING:
            cache.unknown[unknown], cache.found[w] = sample, to + unknown * width
            unknown += 1
            if to:
                memo.where[code, sample] = cache.found[w]
                memo.end[0] += width
        else:
            for t in range(0, min(width, PREFETCHED), simd.lanes_of(points.sums)):
                simd.prefetch(points.sums, cache.found[w] + t)
    kernel, sums = cache.kernel, points.sums
    if points.rows.shape[1]:
        fill_sums(kernel, points.rows, cache.unknown, unknown, points.panels, span, sums, to)
    else:
        fill_sparse_sums(SUMS[kernel.kind], cache.sparse, cache.unknown, unknown, span, sums, to)


@internal
def _compute(cache: Store, count: int, code: int) -> None:
    """Store the segments of cache.wanted[:count] against the class `code`."""
    span, single = span_of(cache, code), len(cache.single.rows) > 0
    width = span[1] - span[0]
    if single:
        _locate_sums(cache, cache.single, count, code)
    else:
        _locate_sums(cache, cache.double, count, code)
    for w in range(count):
        sample, start = cache.wanted[w], cache.found[w]
        slot = _slot(sample, span)
        if not single:
            _keep_dense(cache, cache.double, sample, slot, start, width)
        elif not _keep_sparse(cache, sample, slot, start, width):
            _keep_dense(cache, cache.single, sample, slot, start, width)


@merged
def _fetch(cache: Store, samples: Ints, first: int, last: int, code: int) -> None:
    """Have the segments of samples[first:last], at most BATCH, against the class `code`."""
    span, count = span_of(cache, code), ZERO
    if cache.ends[TOP] - cache.ends[BOTTOM] < (last - first) * (span[1] - span[0]):
        for sample in range(cache.where.shape[1]):
            cache.where[BOTTOM, sample] = cache.where[TOP, sample] = MISSING
        cache.ends[BOTTOM], cache.ends[TOP] = 0, len(cache.values)
    for r in range(first, last):
        cache.wanted[count] = samples[r]
        count += cache.where[_slot(samples[r], span), samples[r]] == MISSING
    if count:
        _compute(cache, count, code)


@merged
def subtract_rows(
    cache: Store, samples: Ints, weights: Floats, count: int, code: int, target: Floats
) -> None:
    """target[t] −= Σ weights[r] K(samples[r], t) over r < count, for t in the class `code`."""
    values, columns, span = cache.values, cache.columns, span_of(cache, code)
    start = span[0]
    for first in range(0, count, BATCH):
        last = min(first + BATCH, count)
        _fetch(cache, samples, first, last, code)
        # Dense rows go four at a time, so that the target is read and written less often.
        a0 = a1 = a2 = a3 = waiting = 0
        w0 = w1 = w2 = w3 = 0.0
        for r in range(first, last):
            slot = _slot(samples[r], span)
            at, kept = cache.where[slot, samples[r]], cache.kept[slot, samples[r]]
            if kept == DENSE:
                if waiting == 0:
                    a0 = a1 = a2 = at
                    w0 = w1 = w2 = 0.0
                a0, a1, a2, a3 = at, a0, a1, a2
                w0, w1, w2, w3 = -weights[r], w0, w1, w2
                waiting += 1
            else:
                weight = weights[r]
                for e in range(at, at + kept):
                    t = start + item(columns, e + padded(kept))
                    target[np.uint64(t)] -= weight * item(values, e)
            if waiting == 4 or (waiting and r == last - 1):
                for t in range(0, span[1] - start, simd.lanes_of(target)):
                    total = load(target, start + t, target)
                    total = fma(load(values, a0 + t, target), w0, total)
                    total = fma(load(values, a1 + t, target), w1, total)
                    total = fma(load(values, a2 + t, target), w2, total)
                    total = fma(load(values, a3 + t, target), w3, total)
                    store(target, start + t, total)
                waiting = 0


@merged
def gather(
    cache: Store,
    code: int,
    samples: Ints,
    rows: Any,
    runs: Ints,
    place: Array,
    out: Singles,
    stride: int,
) -> None:
    """Write K(samples[r], samples[c]) to out[r × stride + c], for r in range(*rows), c in `runs`.

    Those columns are all that are of the class `code`. `place` is the inverse of `samples`,
    with −1 for the others. `out` must start at zero.
    """
    values, columns, span = cache.values, cache.columns, span_of(cache, code)
    for first in range(rows[0], rows[1], BATCH):
        last = min(first + BATCH, rows[1])
        _fetch(cache, samples, first, last, code)
        for r in range(first, last):
            slot, to = _slot(samples[r], span), r * stride
            at, kept = cache.where[slot, samples[r]], cache.kept[slot, samples[r]]
            if kept == DENSE:
                for run in range(len(runs)):
                    for c in range(runs[run, 0], runs[run, 1]):
                        out[np.uint64(to + c)] = item(values, at - span[0] + item(samples, c))
            else:
                for e in range(at, at + kept):
                    c = item(place, span[0] + item(columns, e + padded(kept)))
                    if c >= 0:
                        out[np.uint64(to + c)] = item(values, e)
