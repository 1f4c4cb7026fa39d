"""The sums behind kernel values, for sparse samples. kernels.py says what those are.

Each is a norm of either sample plus a term for every feature that both have, so a row is done by
walking the columns of its own features.
"""

from typing import Any, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.compiled import compiled, inlined
from tuner.models.svm.kernels import ABSOLUTES, PRODUCTS, SQUARES
from tuner.models.svm.simd import item


class Lines(NamedTuple):
    """The rows or the columns of a matrix, compressed as scipy does."""

    starts: Ints
    places: Ints
    values: Floats


class Sparse(NamedTuple):
    rows: Lines  # of one side; a place is the number of a column
    columns: Lines  # of the other side; a place is a sample
    norms: Floats  # (kind of sum, sample of the other side)


_NO_LINES = Lines(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
NOT_SPARSE = Sparse(_NO_LINES, _NO_LINES, np.empty((0, 0)))


def row_sums(x: Any, terms: Floats) -> Floats:
    """For each row of a CSR matrix, the sum of the `terms` that stand for its entries."""
    rows = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
    return np.bincount(rows, terms, x.shape[0]).astype(np.float64)


class Columns:
    """A CSR matrix by feature. Features without a value take no room, however many there are."""

    def __init__(self, x: Any) -> None:
        order = np.argsort(x.indices, kind="stable")
        features = x.indices[order].astype(np.int64)
        firsts = np.flatnonzero(np.diff(features, prepend=-1))
        # A last, empty column stands for all the others.
        self._features = np.append(features[firsts], x.shape[1])
        samples = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
        self._lines = Lines(np.append(firsts, [len(order)] * 2), samples[order], x.data[order])
        self._norms = np.zeros((3, x.shape[0]))
        self._norms[SQUARES] = row_sums(x, x.data**2)
        self._norms[ABSOLUTES] = row_sums(x, np.abs(x.data))

    def against(self, x: Any) -> Sparse:
        places = np.searchsorted(self._features, x.indices)
        places[self._features[places] != x.indices] = len(self._features) - 1
        rows = Lines(x.indptr.astype(np.int64), places, np.array(x.data))
        return Sparse(rows, self._lines, self._norms)


@inlined
def _first_from(places: Ints, low: int, high: int, sample: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if item(places, middle) < sample else (low, middle)
    return low


@compiled
def fill_sparse_sums(
    sums: int, sparse: Sparse, chosen: Ints, count: int, span: Any, out: Array, to: int
) -> None:
    """As `fill_sums`: those of the rows chosen[:count] with the samples range(*span)."""
    rows, columns, width = sparse.rows, sparse.columns, span[1] - span[0]
    for r in range(count):
        start, norm = to + r * width - span[0], 0.0
        for t in range(span[0], span[1]):
            out[np.uint64(start + t)] = 0
        for entry in range(rows.starts[chosen[r]], rows.starts[chosen[r] + 1]):
            x, column = rows.values[entry], rows.places[entry]
            norm += x * x if sums == SQUARES else abs(x)
            last = columns.starts[column + 1]
            for e in range(
                _first_from(columns.places, columns.starts[column], last, span[0]), last
            ):
                t, y = item(columns.places, e), item(columns.values, e)
                if t >= span[1]:
                    break
                shared = (abs(x) + abs(y) - abs(x - y)) / 2 if sums == ABSOLUTES else x * y
                out[np.uint64(start + t)] += shared
        if sums != PRODUCTS:
            for t in range(span[0], span[1]):
                here = np.uint64(start + t)
                out[here] = max(norm + sparse.norms[sums, np.uint64(t)] - 2 * out[here], 0.0)
