"""Kernel rows, computed when first needed and kept within a fixed amount of memory.

Samples are sorted by class. A segment is one sample's kernel values against one class. Segments
against a sample's own class serve every pair of classes, and fill the store from the bottom.
Those against the other class serve one pair, and fill it from the top. When the two meet, the
store starts afresh: the solver sweeps its rows in cycles, so no cleverer eviction would gain.

At large gamma nearly all values are negligible, and a segment keeps only the others.
"""

from typing import Any, NamedTuple

import numpy as np

from tuner.arrays import Array, Floats, Ints, Singles
from tuner.models.svm import simd
from tuner.models.svm.compiled import inlined, internal
from tuner.models.svm.kernels import RBF, TILE, Kernel, fill
from tuner.models.svm.simd import LANES, fma, item, load, store

BATCH = 4 * TILE  # rows that are sure to be in the store together
NEGLIGIBLE = 2.0**-33  # a thousandth of the rounding error in a float32 near 1
SPARSE = 6  # a segment is sparse if under one value in this many is kept
MISSING = DENSE = -1
BOTTOM, TOP = 0, 1


class Points(NamedTuple):
    rows: Array
    panels: Array


class Store(NamedTuple):
    kernel: Kernel
    single: Points  # empty unless float32 is precise enough
    double: Points
    values: Singles
    columns: Array  # the same memory as int32: a sparse segment's columns follow its values
    where: Ints  # (own class or other, sample): offset of the segment, or MISSING
    kept: Ints  # likewise: the number of values in it, or DENSE
    ends: Ints  # BOTTOM and TOP of the free space
    fresh: Singles  # one tile of rows before they are stored
    wanted: Ints  # BATCH samples


def room_needed(samples: int) -> int:
    """The least number of values that a store must hold."""
    return BATCH * samples


@inlined
def _slot(sample: int, span: Any) -> int:
    return 0 if span[0] <= sample < span[1] else 1


@internal
def forget(cache: Store, slot: int, span: Any) -> None:
    """Drop the own-class (0) or other-class (1) segments. `span` must cover all that exist."""
    for sample in range(span[0], span[1]):
        cache.where[slot, sample] = MISSING
    cache.ends[slot] = 0 if slot == BOTTOM else len(cache.values)


@inlined
def _keep(cache: Store, sample: int, slot: int, start: int, width: int) -> None:
    """Move one segment from `fresh` into the store."""
    fresh, values, columns = cache.fresh, cache.values, cache.columns
    kept, most = 0, width // SPARSE
    if cache.kernel.kind == RBF:
        for t in range(0, width, LANES):
            kept += simd.count_bits(simd.lanes_above(load(fresh, start + t, fresh), NEGLIGIBLE))
            if kept >= most:
                break
    sparse = cache.kernel.kind == RBF and kept < most
    size = (2 * kept + LANES - 1) // LANES * LANES if sparse else width
    at = cache.ends[BOTTOM] if slot == BOTTOM else cache.ends[TOP] - size
    cache.ends[slot] = at + size if slot == BOTTOM else at
    cache.where[slot, sample], cache.kept[slot, sample] = at, kept if sparse else DENSE
    if not sparse:
        for t in range(0, width, LANES):
            store(values, at + t, load(fresh, start + t, fresh))
    elif kept:
        for t in range(0, width, LANES):
            bits = simd.lanes_above(load(fresh, start + t, fresh), NEGLIGIBLE)
            while bits:
                column = t + simd.lowest_bit(bits)
                values[np.uint64(at)] = item(fresh, start + column)
                columns[np.uint64(at + kept)] = column
                at += 1
                bits &= bits - 1


@internal
def fetch(cache: Store, samples: Ints, first: int, last: int, span: Any) -> None:
    """Have the segments of samples[first:last], at most BATCH, against the class `span`."""
    width = span[1] - span[0]
    if cache.ends[TOP] - cache.ends[BOTTOM] < (last - first) * width:
        for slot in range(2):
            forget(cache, slot, (0, cache.where.shape[1]))
    wanted, count = cache.wanted, 0
    for r in range(first, last):
        if cache.where[_slot(samples[r], span), samples[r]] == MISSING:
            wanted[count] = samples[r]
            count += 1
        if count == TILE or (count and r == last - 1):
            single, double = cache.single, cache.double
            if len(single.rows):
                fill(cache.kernel, single.rows, wanted, count, single.panels, span, cache.fresh)
            else:
                fill(cache.kernel, double.rows, wanted, count, double.panels, span, cache.fresh)
            for w in range(count):
                _keep(cache, wanted[w], _slot(wanted[w], span), w * width, width)
            count = 0


@internal
def subtract_rows(
    cache: Store, samples: Ints, weights: Floats, count: int, span: Any, target: Floats
) -> None:
    """target[t] −= Σ weights[r] K(samples[r], t) over r < count, for t in the class `span`."""
    values, columns, start = cache.values, cache.columns, span[0]
    for first in range(0, count, BATCH):
        last = min(first + BATCH, count)
        fetch(cache, samples, first, last, span)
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
                    target[np.uint64(start + item(columns, e + kept))] -= weight * item(values, e)
            if waiting == 4 or (waiting and r == last - 1):
                for t in range(0, span[1] - start, simd.lanes_of(target)):
                    total = load(target, start + t, target)
                    total = fma(load(values, a0 + t, target), w0, total)
                    total = fma(load(values, a1 + t, target), w1, total)
                    total = fma(load(values, a2 + t, target), w2, total)
                    total = fma(load(values, a3 + t, target), w3, total)
                    store(target, start + t, total)
                waiting = 0


@internal
def gather(
    cache: Store, samples: Ints, count: int, part: Any, span: Any, place: Array, block: Singles
) -> None:
    """Copy K(samples[r], samples[c]) into the square `block`, for r < count and c in `part`.

    Those columns are the samples of the class `span`. `place` maps a sample to its column, and
    any other sample to −1.
    """
    values, columns, start = cache.values, cache.columns, span[0]
    stride = block_stride(count)
    for first in range(0, count, BATCH):
        last = min(first + BATCH, count)
        fetch(cache, samples, first, last, span)
        for r in range(first, last):
            slot, to = _slot(samples[r], span), r * stride
            at, kept = cache.where[slot, samples[r]], cache.kept[slot, samples[r]]
            if kept == DENSE:
                for c in range(part[0], part[1]):
                    block[np.uint64(to + c)] = item(values, at - start + item(samples, c))
            else:
                for c in range(part[0], part[1]):
                    block[np.uint64(to + c)] = 0
                for e in range(at, at + kept):
                    c = item(place, start + item(columns, e + kept))
                    if c >= 0:
                        block[np.uint64(to + c)] = item(values, e)


@inlined
def block_stride(count: int) -> int:
    """The distance between the rows of a block of `count` variables."""
    return (count + LANES - 1) // LANES * LANES
