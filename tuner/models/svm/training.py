"""Training data laid out for the solver, and the models of a path of C values."""

from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tuner.arrays import Array, Floats, Ints, Mask
from tuner.models.svm import rows, smo, solver, working_set
from tuner.models.svm.compiled import announced_compiling
from tuner.models.svm.kernels import RBF, TILE, Kernel, aligned, to_panels
from tuner.models.svm.predictor import Machine
from tuner.models.svm.simd import LANES
from tuner.workers import Workers, current_worker

TOLERANCE = 1e-3  # libsvm's
# Rounding in float32 kernels reaches the decision values multiplied by C.
LARGEST_SINGLE_C = 2.0**9
LARGEST_KERNEL = 1e30  # leaves float32 room for sums
TUNE = np.array([1500, 0.1, 32, 128, 0.5, 100, 0.25])
STATS = np.zeros(8)


def step_cap(samples: int) -> int:
    """libsvm's limit on the steps of one solve."""
    return max(10**7, 100 * samples)


def _points(x: Array) -> rows.Points:
    return rows.Points(x, to_panels(x))


class Fitted(NamedTuple):
    machine: Machine
    models: Ints  # for each C, its model in the machine
    converged: Mask  # for each C
    support: Ints  # the training row of each support vector
    steps: Ints  # (C, pair)


class Problem:
    """Samples sorted by class. `codes` are 0 … k−1, and each occurs with a positive weight."""

    def __init__(self, x: Floats, codes: Ints, weights: Floats) -> None:
        used = np.flatnonzero(weights > 0)
        order = used[np.argsort(codes[used], kind="stable")]
        sizes = np.bincount(codes[order])
        padded = -(-sizes // LANES) * LANES
        starts = np.concatenate([[0], np.cumsum(padded)])
        places = np.arange(len(order)) + np.repeat(
            np.cumsum(padded - sizes) - padded + sizes, sizes
        )
        self.source = np.zeros(starts[-1], np.int64)  # each place's row in `x`
        self.source[places] = order
        self.x = np.ascontiguousarray(x[self.source], np.float64)
        self.classes = solver.Classes(starts, sizes, np.zeros(starts[-1]))
        self.classes.weights[places] = weights[order]
        self.pairs = np.array(
            [(p, a, b) for p, (a, b) in enumerate(combinations(range(len(sizes)), 2))]
        )
        self._longest = float(np.einsum("ij,ij->i", self.x, self.x).max())

    @cached_property
    def _double(self) -> rows.Points:
        return _points(self.x)

    @cached_property
    def _single(self) -> rows.Points:
        return _points((self.x - self.x.mean(axis=0)).astype(np.float32))

    def fit_path(self, kernel: Kernel, path: Floats, tolerance: float = TOLERANCE) -> Fitted:
        """Solve for each C of the rising `path` on this thread, up to the first capped solve."""
        solutions = self._empty_solutions(kernel, len(path))
        self._solve(kernel, path, tolerance, self.pairs, solutions, persist=False)
        return self._fitted(kernel, solutions)

    def fit(
        self, kernel: Kernel, c: float, workers: Workers, tolerance: float = TOLERANCE
    ) -> Fitted:
        """Solve for one C, with the pairs of classes shared out among the workers."""
        solutions, path = self._empty_solutions(kernel, 1), np.array([c], float)
        shares = min(workers.count, len(self.pairs))
        solves = [
            workers.submit(self._solve, kernel, path, tolerance, pairs.copy(), solutions, True)
            for pairs in (self.pairs[first::shares] for first in range(shares))
        ]
        for solve in solves:
            solve.result()
        return self._fitted(kernel, solutions)

    def _empty_solutions(self, kernel: Kernel, length: int) -> solver.Solutions:
        if kernel.bound(self._longest) > LARGEST_KERNEL:
            raise ValueError("The kernel's values overflow. Scale the data, or lower gamma.")
        shape = length, len(self.pairs)
        return solver.Solutions(
            np.zeros((length, len(self.classes.sizes) - 1, len(self.x))),
            np.zeros(shape),
            np.zeros(shape, np.int64),
            np.full(shape, solver.CAPPED),
        )

    def _solve(
        self,
        kernel: Kernel,
        path: Floats,
        tolerance: float,
        pairs: Ints,
        out: solver.Solutions,
        persist: bool,
    ) -> None:
        worker = current_worker()
        rules = solver.Rules(
            float(tolerance), step_cap(len(self.x)), persist, worker.stop, TUNE, STATS
        )
        single = kernel.kind == RBF and path[-1] * self.classes.weights.max() <= LARGEST_SINGLE_C
        solver.solve_pairs(self.classes, pairs, path, rules, self._workspace(kernel, single), out)
        worker.check()

    def _fitted(self, kernel: Kernel, solutions: solver.Solutions) -> Fitted:
        coefficients, intercepts = solutions.coefficients, solutions.intercepts
        # Once no variable is at its bound, a larger C changes nothing.
        new = np.ones(len(intercepts), bool)
        new[1:] = solutions.steps[1:].any(axis=1) | (intercepts[1:] != intercepts[:-1]).any(axis=1)
        for c in np.flatnonzero(~new):
            new[c] = not np.array_equal(coefficients[c], coefficients[c - 1])
        support = np.flatnonzero(coefficients.any(axis=(0, 1)))
        machine = Machine(
            kernel,
            self.x[support],
            np.diff(np.searchsorted(support, self.classes.starts)),
            coefficients[new].take(support, axis=2),
            intercepts[new],
        )
        converged = (solutions.status == solver.CONVERGED).all(axis=1)
        return Fitted(machine, np.cumsum(new) - 1, converged, self.source[support], solutions.steps)

    def _workspace(self, kernel: Kernel, single: bool) -> solver.Workspace:
        n, depth = self.x.shape
        widths = np.diff(self.classes.starts)
        widest, side = int(widths.max()), min(smo.LARGEST_BLOCK, n)
        whole = int((widths**2).sum()) + 2 * widest * int(np.sort(widths)[-2])
        least = rows.room_needed(widest)
        memory = current_worker().scratch(4 * (side**2 + least), 4 * (side**2 + whole + least))
        memory = memory.view(np.float32)
        values = memory[side**2 :]
        cache = rows.Store(
            kernel,
            self._single if single else _points(np.empty((0, depth), np.float32)),
            _points(np.empty((0, depth))) if single else self._double,
            values,
            values.view(np.int32),
            where=np.full((2, n), rows.MISSING),
            kept=np.empty((2, n), np.int64),
            ends=np.array([0, len(values)]),
            fresh=aligned((TILE * widest,), np.float32),
            wanted=np.empty(TILE, np.int64),
        )
        chosen = working_set.Selection(
            np.empty(side, np.int64),
            candidates=np.empty(n, np.int64),
            ranks=np.empty(n, np.int64),
            histogram=np.empty(2 * working_set.BINS + 1, np.int64),
            place=np.full(n, -1, np.int32),
        )
        block = smo.Block(memory[: side**2], *aligned((4, side), np.float32), *np.empty((3, side)))
        variables = working_set.Variables(*aligned((4, n), np.float64))
        return solver.Workspace(cache, variables, chosen, block, np.empty(side))


@cache
def prepare_engine() -> None:
    """Load or compile the engine on the calling thread, where Ctrl-C can interrupt it."""
    x = np.eye(2)
    with announced_compiling():
        problem = Problem(x, np.arange(2), np.ones(2))
        machine = problem.fit_path(Kernel(RBF, 1.0, 3, 0.0), np.ones(1)).machine
        machine.predict(x)
        machine.decide(x)
