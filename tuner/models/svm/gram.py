"""Whole kernel matrices in float64, from the engine's tiles."""

from functools import cache

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.compiled import ZERO, announced_compiling, compiled
from tuner.models.svm.kernels import FAST_FLOOR, RBF, TILE, Kernel, fill_sums, finish, to_panels
from tuner.models.svm.simd import padded


@compiled
def _fill(kernel: Kernel, rows: Floats, counting: Ints, panels: Floats, out: Floats) -> None:
    width = out.shape[1]
    for first in range(0, len(rows), TILE):
        count, start = min(TILE, len(rows) - first), first * width
        fill_sums(kernel, rows, counting[first:], count, panels, (ZERO, width), out, start)
        finish(kernel, FAST_FLOOR, out, start, count * width, out, start)


def kernel_matrix(kernel: Kernel, a: Floats, b: Floats) -> Floats:
    """(row of a, row of b)."""
    columns = np.zeros((padded(len(b)), b.shape[1]))
    columns[: len(b)] = b
    out = np.empty((len(a) + TILE, len(columns)))
    _fill(kernel, np.array(a, order="C"), np.arange(len(a)), to_panels(columns), out)
    return out[: len(a), : len(b)]


@cache
def prepare_gram() -> None:
    with announced_compiling("the kernel matrices"):
        kernel_matrix(Kernel(RBF, 1.0, 3, 0.0), np.eye(2), np.eye(2))
