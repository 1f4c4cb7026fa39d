"""Kernel values, computed in tiles that stay in the processor's registers.

    linear   x·y                          rbf          exp(−gamma |x−y|²)
    poly     (gamma x·y + coef0)^degree   exponential  exp(−gamma |x−y|)
    sigmoid  tanh(gamma x·y + coef0)      laplacian    exp(−gamma Σ |x_f − y_f|)

A value is a function of a "sum" over the features: of products, of squared differences, or of
absolute ones. Sums do not depend on gamma.

One side of a tile is plain rows. The other is a panel: as many samples as a vector has lanes,
stored feature by feature. A value depends on its two samples alone, never on its place in a tile.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Ints
from tuner._common.compiled import inlined, internal
from tuner.models.svm import simd
from tuner.models.svm.simd import exp2, fma, item, load, splat, store

NAMES = ("linear", "poly", "rbf", "sigmoid", "exponential", "laplacian")
LINEAR, POLY, RBF, SIGMOID, EXPONENTIAL, LAPLACIAN = range(len(NAMES))
PRODUCTS, SQUARES, ABSOLUTES = range(3)
SUMS = (PRODUCTS, PRODUCTS, SQUARES, PRODUCTS, SQUARES, ABSOLUTES)  # of each kernel
TILE = 6  # rows; with two registers a vector, more would not fit in AVX2's sixteen
LARGEST_KERNEL = 1e30  # leaves float32 room for sums
LOG2_E = math.log2(math.e)
UNSCALE = 2.0**-simd.HEADROOM
# Radial values under 2^floor count as zero. The first floor keeps products clear of slow denormal
# numbers. The others are where numbers end, for when nothing larger is there to decide.
FAST_FLOOR, SINGLE_FLOOR, DOUBLE_FLOOR = -60.0, -151.0, -1076.0


class Kernel(NamedTuple):
    kind: int
    gamma: float
    degree: int
    coef0: float

    @classmethod
    def named(cls, name: str, gamma: float, degree: int, coef0: float) -> "Kernel":
        return cls(NAMES.index(name), float(gamma), int(degree), float(coef0))

    @property
    def is_radial(self) -> bool:
        """Whether it falls with a distance, from 1 towards 0."""
        return SUMS[self.kind] != PRODUCTS

    def check(self, longest: float) -> None:
        """Refuse values that would overflow, if no sample's x·x exceeds `longest`."""
        with np.errstate(over="ignore"):
            power = np.float64(self.gamma * longest + abs(self.coef0)) ** self.degree
        if (power if self.kind == POLY else longest) > LARGEST_KERNEL:
            raise ValueError("The kernel's values overflow. Scale the data, or lower gamma.")


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array that starts on a vector boundary."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory: Array = np.empty(size + simd.BYTES, np.uint8)
    start = -memory.ctypes.data % simd.BYTES
    return np.ndarray(shape, dtype, memory, start)


def to_panels(rows: Array) -> Array:
    """(samples, features) as (panels, features, lanes). The samples must fill whole panels."""
    lanes = simd.BYTES // rows.itemsize
    panels = aligned((len(rows) // lanes, rows.shape[1], lanes), rows.dtype)
    panels[:] = rows.reshape(-1, lanes, rows.shape[1]).transpose(0, 2, 1)
    return panels


@inlined
def _term(sums: int, x: Any, y: Any, total: Any) -> Any:
    if sums == ABSOLUTES:
        return total + simd.absolute(x - y)
    # Differences cost a tenth more than |x|² + |y|² − 2x·y, and do not cancel in float32.
    return fma(x - y, x - y, total) if sums == SQUARES else fma(x, y, total)


@inlined
def tile(sums: int, rows: Array, at: Any, panels: Array, start: int, depth: int) -> Any:
    """One kind of `sums` of TILE rows with one panel, as TILE vectors.

    The rows begin at the offsets `at` and the panel at `start`. Both are `depth` long.
    """
    lanes = simd.lanes_of(rows)
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0, rows)
    for k in range(depth):
        x = load(panels, start + k * lanes, rows)
        s0 = _term(sums, x, item(rows, at[0] + k), s0)
        s1 = _term(sums, x, item(rows, at[1] + k), s1)
        s2 = _term(sums, x, item(rows, at[2] + k), s2)
        s3 = _term(sums, x, item(rows, at[3] + k), s3)
        s4 = _term(sums, x, item(rows, at[4] + k), s4)
        s5 = _term(sums, x, item(rows, at[5] + k), s5)
    return s0, s1, s2, s3, s4, s5


@inlined
def tile_offsets(chosen: Ints, first: int, count: int, depth: int) -> Any:
    """Where the rows chosen[first : first + TILE] begin. The last of `count` pads a short tile."""
    last = count - 1
    return (
        item(chosen, first) * depth,
        item(chosen, min(first + 1, last)) * depth,
        item(chosen, min(first + 2, last)) * depth,
        item(chosen, min(first + 3, last)) * depth,
        item(chosen, min(first + 4, last)) * depth,
        item(chosen, min(first + 5, last)) * depth,
    )


@internal
def fill_sums(
    kernel: Kernel,
    rows: Array,
    chosen: Ints,
    count: int,
    panels: Array,
    span: Any,
    out: Array,
    to: int,
) -> None:
    """Sums of rows[chosen[:count]] with the samples range(*span) of `panels`.

    `out` takes them row after row from offset `to`, and needs room for a whole last tile.
    """
    depth, lanes, width = rows.shape[1], simd.lanes_of(rows), span[1] - span[0]
    for first in range(0, count, TILE):
        at = tile_offsets(chosen, first, count, depth)
        for column in range(0, width, lanes):
            start, here = (span[0] + column) * depth, to + first * width + column
            # A constant in each call keeps the choice out of the innermost loop.
            if SUMS[kernel.kind] == SQUARES:
                sums = tile(SQUARES, rows, at, panels, start, depth)
            elif SUMS[kernel.kind] == ABSOLUTES:
                sums = tile(ABSOLUTES, rows, at, panels, start, depth)
            else:
                sums = tile(PRODUCTS, rows, at, panels, start, depth)
            store(out, here, sums[0])
            store(out, here + width, sums[1])
            store(out, here + 2 * width, sums[2])
            store(out, here + 3 * width, sums[3])
            store(out, here + 4 * width, sums[4])
            store(out, here + 5 * width, sums[5])


@internal
def finish(
    kernel: Kernel, floor: float, sums: Array, start: int, count: int, out: Array, to: int
) -> None:
    """Turn `count` sums, rounded up to whole vectors, into kernel values. May work in place."""
    lanes = simd.lanes_of(sums)
    if SUMS[kernel.kind] != PRODUCTS:
        for t in range(0, count, lanes):
            distance = load(sums, start + t, sums)
            if kernel.kind == EXPONENTIAL:
                distance = simd.sqrt(distance)
            exponent = distance * (-kernel.gamma * LOG2_E)
            store(out, to + t, simd.where_above(exponent, floor, exp2(exponent), 0) * UNSCALE)
        return
    for t in range(0, count, lanes):
        value = load(sums, start + t, sums)
        if kernel.kind != LINEAR:
            value = x = fma(value, kernel.gamma, splat(kernel.coef0, sums))
            if kernel.kind == SIGMOID:
                x = simd.minimum(simd.maximum(x, -20), 20)
                value = 1 - 2 / (1 + exp2(x * (2 * LOG2_E)) * UNSCALE)
            else:
                value = splat(1, sums)
                for _ in range(kernel.degree):
                    value = value * x
        store(out, to + t, value)
