"""The memory that the solver works in, sized for a problem and for a worker's share."""

import numpy as np

from tuner._common.arrays import Array, Ints
from tuner.models.svm import block, rows
from tuner.models.svm.kernels import Kernel, aligned
from tuner.models.svm.simd import LANES
from tuner.models.svm.solver import Workspace
from tuner.models.svm.working_set import Selection, Variables
from tuner.parallel.workers import Worker

FEWEST_FEATURES_TO_REMEMBER = 16  # with fewer, a sum is computed faster than it is read back


def _points(
    worker: Worker, x: Array, panels: Array, widths: Ints, remember: bool
) -> tuple[rows.Points, rows.Memo]:
    n, passing = len(x), rows.BATCH * int(widths.max())
    wanted = passing + (n * n if remember and x.shape[1] >= FEWEST_FEATURES_TO_REMEMBER else 0)

    def empty_memo() -> rows.Memo:
        return rows.Memo(np.full((len(widths), n), rows.MISSING), np.array([passing]))

    sums, memo = worker.lasting(x, passing * x.itemsize, wanted * x.itemsize, empty_memo)
    return rows.Points(x, panels, sums.view(x.dtype)), memo


def make_workspace(
    worker: Worker, kernel: Kernel, x: Array, panels: Array, starts: Ints, remember: bool
) -> Workspace:
    """`remember` keeps sums for the worker's next kernel on the same `x`."""
    n, widths = len(x), np.diff(starts)
    second, widest = np.sort(widths)[-2:].tolist()
    side = min(block.LARGEST, widest + second)
    least = side**2 + rows.BATCH * widest
    everything = least + int((widths**2).sum()) + 2 * widest * second
    memory = worker.scratch(4 * least, 4 * everything).view(np.float32)
    values = memory[side**2 :]

    points, memo = _points(worker, x, panels, widths, remember)
    single = x.dtype == np.float32
    unused = rows.Points(*(np.empty((0,) * n, "f8" if single else "f4") for n in (2, 3, 1)))
    wanted, unknown, found = np.empty((3, rows.BATCH), np.int64)
    cache = rows.Store(
        kernel=kernel,
        single=points if single else unused,
        double=unused if single else points,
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
    return Workspace(cache, Variables(*aligned((4, n), np.float64)), chosen, dense, np.empty(side))
