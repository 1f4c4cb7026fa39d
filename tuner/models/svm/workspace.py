"""The solver's memory, sized for a problem and for a worker's share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Array, Ints
from tuner.models.svm import block, rows, solver
from tuner.models.svm.kernels import SUMS, Kernel, aligned
from tuner.models.svm.simd import LANES
from tuner.models.svm.sparse import NOT_SPARSE, Sparse
from tuner.models.svm.working_set import Selection, Variables
from tuner.parallel.workers import Worker


class Source(NamedTuple):
    """Where the sums behind the kernel's values come from."""

    points: rows.Points
    memo: rows.Memo
    sparse: Sparse


def remembering(
    worker: Worker, kernel: Kernel, x: Array, panels: Array, starts: Ints, remember: bool
) -> Source:
    """`remember` keeps sums for the worker's next kernel on the same `x`."""
    n, widths = len(x), np.diff(starts)
    passing = rows.BATCH * int(widths.max())
    wanted = passing + n * n * remember

    sums, memos = worker.lasting(x, passing * x.itemsize, wanted * x.itemsize, dict[int, rows.Memo])
    if (kind := SUMS[kernel.kind]) not in memos:  # another kind of sum takes the memory over
        memos.clear()
        memos[kind] = rows.Memo(np.full((len(widths), n), rows.MISSING), np.array([passing]))
    return Source(rows.Points(x, panels, sums.view(x.dtype)), memos[kind], NOT_SPARSE)


def workspace(
    worker: Worker, kernel: Kernel, starts: Ints, source: Callable[[], Source], most: int
) -> solver.Workspace:
    """The `source` gets what the kernel's values leave of the worker's share.

    The block holds up to `most` variables.
    """
    n, widths = int(starts[-1]), np.diff(starts)
    second, widest = np.sort(widths)[-2:].tolist()
    side = min(most, widest + second)
    least = side**2 + rows.BATCH * widest
    everything = least + int((widths**2).sum()) + 2 * widest * second
    memory = worker.scratch(4 * least, 4 * everything).view(np.float32)
    values = memory[side**2 :]

    points, memo, sparse = source()
    single = points.sums.dtype == np.float32
    unused = rows.Points(*(np.empty((0,) * n, "f8" if single else "f4") for n in (2, 3, 1)))
    wanted, unknown, found = np.empty((3, rows.BATCH), np.int64)
    cache = rows.Store(
        kernel=kernel,
        single=points if single else unused,
        double=unused if single else points,
        sparse=sparse,
        memo=memo,
        starts=starts,
        values=values,
        columns=values.view(np.int32),
        where=np.full((2, n), rows.MISSING),
        kept=np.empty((2, n), np.int64),
        ends=np.array([0, len(values)]),
        wanted=wanted,
        unknown=unknown,
        found=found,
        near=np.empty(widest + LANES, np.int32),
    )
    dense = block.Block(
        np.zeros(3, np.int64),
        np.empty(side, np.int64),
        np.empty((2, side, 2), np.int64),
        np.full(n, -1, np.int32),
        memory[: side**2],
        *aligned((4, side), np.float32),
        *np.empty((3, side)),
    )
    chosen = Selection(np.empty(side, np.int64), aligned((2, n), np.float32))
    variables = Variables(*aligned((4, n), np.float64))
    return solver.Workspace(cache, variables, chosen, dense, np.empty(side))
