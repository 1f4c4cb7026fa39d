"""The working set as a small dense problem. It grows from round to round, until it is stale."""

from typing import Any, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Singles
from tuner._common.compiled import inlined, internal, merged
from tuner.models.svm import rows
from tuner.models.svm.simd import LANES, item, padded, splat, store

# The most variables: at first, and for a pair that proves to need more. An odd number of vectors
# spreads a column over the cache.
USUAL, LARGEST = 3088, 12_304
STALE = 1.7  # members for each one that is wanted
COUNT, STRIDE, RUNS = 0, 1, 2


class Block(NamedTuple):
    shape: Ints  # COUNT of variables, STRIDE of the kernel, and RUNS
    samples: Ints
    runs: Ints  # (class of the pair, run, start or stop): where that class's samples are
    place: Array  # of every sample in `samples`, or −1
    kernel: Singles
    diagonal: Singles
    residual: Singles  # less a constant, so that float32 keeps the digits that matter
    rising: Singles  # 0 if the variable can rise, else smo.BARRED
    falling: Singles
    beta: Floats
    low: Floats
    high: Floats


@inlined
def clear(block: Block) -> None:
    for c in range(block.shape[COUNT]):
        block.place[block.samples[c]] = -1
    block.shape[COUNT] = block.shape[STRIDE] = block.shape[RUNS] = 0


@internal
def _append(block: Block, wanted: Ints, count: int, second: int) -> int:
    """Give places to the newcomers, and zero their kernel values. Returns the first such place.

    `second` is where the samples of the pair's second class begin.
    """
    shape, place, kernel = block.shape, block.place, block.kernel
    total = shape[COUNT]
    for w in range(count):
        total += place[wanted[w]] < 0
    if total > min(shape[STRIDE], STALE * count):
        clear(block)
        shape[STRIDE] = min(padded(2 * count), len(block.samples))
    old: int = shape[COUNT]
    stride = shape[STRIDE]
    total = split = old
    for w in range(count):
        t = wanted[w]
        if place[t] < 0:
            place[t], block.samples[total] = total, t
            total += 1
            split += t < second
    if total > old:
        run = shape[RUNS]
        block.runs[0, run, 0], block.runs[0, run, 1] = old, split
        block.runs[1, run, 0], block.runs[1, run, 1] = split, total
        shape[COUNT], shape[RUNS] = total, run + 1
        for r in range(total):
            for c in range(padded(old) if r < old else 0, total, LANES):
                store(kernel, r * stride + c, splat(0, kernel))
    return old


@internal
def _mirror(block: Block, old: int) -> None:
    kernel, total, stride = block.kernel, block.shape[COUNT], block.shape[STRIDE]
    for r in range(old):
        for c in range(old, total):
            kernel[np.uint64(r * stride + c)] = item(kernel, c * stride + r)
    for c in range(old, total):
        block.diagonal[c] = kernel[c * stride + c]


@merged
def admit(block: Block, cache: rows.Store, codes: Any, wanted: Ints, count: int) -> None:
    """Make the sorted wanted[:count] members. Earlier ones stay unless they are too many."""
    old = _append(block, wanted, count, cache.starts[codes[1]])
    new, stride = (old, block.shape[COUNT]), block.shape[STRIDE]
    for side in range(2):
        runs = block.runs[side, : block.shape[RUNS]]
        rows.gather(cache, codes[side], block.samples, new, runs, block.place, block.kernel, stride)
    _mirror(block, old)
