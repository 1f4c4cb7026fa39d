"""Training data laid out for the solver, and the models of a path of C values."""

from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tuner.arrays import Array, Floats, Ints, Mask
from tuner.models.svm import solver
from tuner.models.svm.compiled import announced_compiling
from tuner.models.svm.kernels import RBF, Kernel, to_panels
from tuner.models.svm.predictor import Machine
from tuner.models.svm.simd import padded
from tuner.models.svm.workspace import make_workspace
from tuner.workers import Workers, current_worker

TOLERANCE = 1e-3  # libsvm's
LARGEST_KERNEL = 1e30  # leaves float32 room for sums
LARGEST_SINGLE_C = 2.0**12


def step_cap(samples: int) -> int:
    """libsvm's limit on the steps of one solve."""
    return max(10**7, 100 * samples)


class Fitted(NamedTuple):
    machine: Machine
    models: Ints  # for each C, its model in the machine
    converged: Mask  # for each C
    support: Ints  # the training row of each support vector
    steps: Ints  # (C, pair)


class Problem:
    """Samples sorted by class. `codes` are 0 … k−1 and each occurs; `weights` are positive."""

    def __init__(self, x: Floats, codes: Ints, weights: Floats) -> None:
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        starts = np.concatenate([[0], np.cumsum(padded(sizes))])
        places = np.arange(len(x)) + np.repeat(starts[:-1] - np.cumsum(sizes) + sizes, sizes)
        self.source = np.repeat(order[np.cumsum(sizes) - 1], np.diff(starts))  # rows of `x`
        self.source[places] = order
        self.x = np.ascontiguousarray(x[self.source], np.float64)
        self.classes = solver.Classes(starts, np.zeros(starts[-1]))
        self.classes.weights[places] = weights[order]
        pairs = enumerate(combinations(range(len(sizes)), 2))
        self.pairs = np.array([(pair, a, b) for pair, (a, b) in pairs])
        self._longest = float(np.einsum("ij,ij->i", self.x, self.x).max())

    @cached_property
    def _variance(self) -> float:
        return float(self.x.var(axis=0).sum())

    @cached_property
    def _double(self) -> tuple[Array, Array]:
        return self.x, to_panels(self.x)

    @cached_property
    def _single(self) -> tuple[Array, Array]:
        centred = (self.x - self.x.mean(axis=0)).astype(np.float32)
        return centred, to_panels(centred)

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
            np.zeros((length, len(self.classes.starts) - 2, len(self.x))),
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
        # Dot products cancel in float32. So do RBF values near 1, once a large C multiplies them.
        delicate = path[-1] > LARGEST_SINGLE_C and kernel.gamma * self._variance < 1
        points = self._single if kernel.kind == RBF and not delicate else self._double
        workspace = make_workspace(worker, kernel, *points, self.classes.starts, not persist)
        rules = solver.Rules(float(tolerance), step_cap(len(self.x)), persist, worker.stop)
        solver.solve_pairs(self.classes, pairs, path, rules, workspace, out)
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


@cache
def prepare_engine() -> None:
    """Load or compile the engine on the calling thread, where Ctrl-C can interrupt it."""
    x = np.eye(2)
    with announced_compiling():
        problem = Problem(x, np.arange(2), np.ones(2))
        machine = problem.fit_path(Kernel(RBF, 1.0, 3, 0.0), np.ones(1)).machine
        machine.predict(x)
        machine.decide(x)
