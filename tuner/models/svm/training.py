"""Training data and memory laid out for the solver, and the models of a path of C values."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.compiled import announced_compiling
from tuner.models.svm import block, rows, solver
from tuner.models.svm.kernels import RBF, SUMS, Kernel, aligned, to_panels
from tuner.models.svm.machine import Machine
from tuner.models.svm.nearest import nearest_distances
from tuner.models.svm.simd import LANES, padded
from tuner.models.svm.working_set import Selection, Variables
from tuner.parallel.workers import Worker, Workers, current_worker

FEWEST_FEATURES_TO_REMEMBER = 16  # with fewer, a sum is computed faster than it is read back
TOLERANCE = 1e-3  # libsvm's
LARGEST_SINGLE_C = 2.0**12


def _points(
    worker: Worker, kernel: Kernel, x: Array, panels: Array, widths: Ints, remember: bool
) -> tuple[rows.Points, rows.Memo]:
    n, passing = len(x), rows.BATCH * int(widths.max())
    wanted = passing + (n * n if remember and x.shape[1] >= FEWEST_FEATURES_TO_REMEMBER else 0)

    sums, memos = worker.lasting(x, passing * x.itemsize, wanted * x.itemsize, dict[int, rows.Memo])
    if (kind := SUMS[kernel.kind]) not in memos:  # another kind of sum takes the memory over
        memos.clear()
        memos[kind] = rows.Memo(np.full((len(widths), n), rows.MISSING), np.array([passing]))
    return rows.Points(x, panels, sums.view(x.dtype)), memos[kind]


def _workspace(
    worker: Worker, kernel: Kernel, x: Array, panels: Array, starts: Ints, remember: bool
) -> solver.Workspace:
    """The solver's memory, sized for a problem and for the worker's share.

    `remember` keeps sums for the worker's next kernel on the same `x`.
    """
    n, widths = len(x), np.diff(starts)
    second, widest = np.sort(widths)[-2:].tolist()
    side = min(block.LARGEST, widest + second)
    least = side**2 + rows.BATCH * widest
    everything = least + int((widths**2).sum()) + 2 * widest * second
    memory = worker.scratch(4 * least, 4 * everything).view(np.float32)
    values = memory[side**2 :]

    points, memo = _points(worker, kernel, x, panels, widths, remember)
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
    variables = Variables(*aligned((4, n), np.float64))
    return solver.Workspace(cache, variables, chosen, dense, np.empty(side))


def step_cap(samples: int) -> int:
    """libsvm's limit on the steps of one solve."""
    return max(10**7, 100 * samples)


def path_of(cs: Sequence[float], epsilons: Sequence[float] | None = None) -> tuple[Floats, Ints]:
    """(stop, C and ε) in the order of solving, and each setting's stop.

    C rises. At each C, ε goes back the way that it came, so that every start is near its end.
    """
    tubes = np.full(len(cs), solver.NO_TUBE) if epsilons is None else np.array(epsilons, float)
    turns = np.unique(cs, return_inverse=True)[1] % 2 * 2 - 1
    keys = np.column_stack([cs, turns * tubes])
    _, firsts, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.column_stack([cs, tubes])[firsts], places


class Fitted(NamedTuple):
    machine: Machine
    models: Ints  # for each C, its model in the machine
    converged: Mask  # for each C
    support: Ints  # each support vector's place in the problem
    steps: Ints  # (C, pair)


def _distinct(x: Floats, codes: Ints, rows: Ints) -> tuple[Ints, Mask]:
    """`rows` sorted by class, with equal samples together, and which of them start a new sample."""
    fingerprint = np.einsum("ij,j->i", x, np.sqrt(np.arange(2, x.shape[1] + 2)))
    # Scrambled, it leaves the order arbitrary, so that a first working set is a fair sample.
    scrambled = (fingerprint + 0.0).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    order = rows[np.argsort((codes << 47 | (scrambled >> 17).view(np.int64))[rows])]
    new = np.ones(len(order), bool)
    alike = np.flatnonzero(fingerprint[order[1:]] == fingerprint[order[:-1]])
    first, second = order[alike], order[alike + 1]
    new[alike + 1] = (codes[first] != codes[second]) | (x[first] != x[second]).any(axis=1)
    return order, new


class Problem:
    """Samples sorted by class. Those of zero weight are left out; the others have every code.

    Equal samples of a class become one with their joint weight. Integer imagery has many, and
    the solution then depends neither on their number of copies nor on the order of the rows.
    """

    def __init__(
        self, x: Floats, codes: Ints, weights: Floats, targets: Floats | None = None
    ) -> None:
        whole = x if targets is None else np.column_stack([x, targets])
        self._rows, new = _distinct(whole, codes, np.flatnonzero(weights > 0))
        firsts = self._rows[new]
        sizes = np.bincount(codes[firsts])
        starts = np.concatenate([[0], np.cumsum(padded(sizes))])
        places = np.arange(len(firsts)) + np.repeat(starts[:-1] - np.cumsum(sizes) + sizes, sizes)
        source = np.repeat(firsts[np.cumsum(sizes) - 1], np.diff(starts))
        source[places] = firsts
        self.x = np.ascontiguousarray(x.take(source, axis=0), np.float64)
        self._places, self._weights = places[np.cumsum(new) - 1], weights[self._rows]
        joint = np.bincount(self._places, self._weights, starts[-1]).astype(np.float64)
        aims = np.zeros(len(source)) if targets is None else targets[source].astype(np.float64)
        self.classes, self._signed = solver.Classes(starts, joint, aims), targets is None
        pairs = enumerate(combinations(range(len(sizes)), 2))
        self.pairs = np.array([(pair, a, b) for pair, (a, b) in pairs])
        self._longest = float(np.einsum("ij,ij->i", self.x, self.x).max())

    @classmethod
    def of_values(cls, x: Floats, targets: Floats, weights: Floats) -> Self:
        """For regression, on two samples or more. Its machine's decisions are the predictions.

        The samples of high and of low targets take the places of two classes.
        """
        order = np.lexsort((-targets, weights <= 0))
        codes = np.ones(len(order), np.int64)
        codes[order[: np.count_nonzero(weights > 0) // 2]] = 0
        return cls(x, codes, weights, targets)

    @cached_property
    def _variance(self) -> float:
        return float(self.x.var(axis=0).sum())

    @cached_property
    def _double(self) -> tuple[Array, Array]:
        return self.x, to_panels(self.x)

    @cached_property
    def _single(self) -> tuple[Array, Array]:
        centred = (self.x - np.einsum("ij->j", self.x) / len(self.x)).astype(np.float32)
        return centred, to_panels(centred)

    def fit_path(self, kernel: Kernel, path: Floats, tolerance: float = TOLERANCE) -> Fitted:
        """Solve for each stop of a `path_of` on this thread, up to the first capped solve."""
        solutions = self._empty_solutions(kernel, len(path))
        self._solve(kernel, path, tolerance, self.pairs, solutions, persist=False)
        return self._fitted(kernel, solutions)

    def fit(
        self,
        kernel: Kernel,
        c: float,
        workers: Workers | None,
        tolerance: float = TOLERANCE,
        epsilon: float = solver.NO_TUBE,
    ) -> Fitted:
        """Solve for one C, with the pairs of classes shared out among any workers."""
        solutions, path = self._empty_solutions(kernel, 1), np.array([[c, epsilon]], float)
        if workers is None:
            self._solve(kernel, path, tolerance, self.pairs, solutions, persist=True)
            return self._fitted(kernel, solutions)
        shares = min(workers.count, len(self.pairs))
        solves = [
            workers.submit(self._solve, kernel, path, tolerance, pairs.copy(), solutions, True)
            for pairs in (self.pairs[first::shares] for first in range(shares))
        ]
        for solve in solves:
            solve.result()
        return self._fitted(kernel, solutions)

    def copies(self, places: Ints) -> tuple[Ints, Ints, Floats]:
        """The training rows at the sorted `places`, by class and then by row.

        With each come its index in `places` and its share of the weight there.
        """
        samples = np.flatnonzero(np.bincount(places, minlength=len(self.x))[self._places])
        classes = np.searchsorted(self.classes.starts, self._places[samples], side="right")
        samples = samples[np.lexsort((self._rows[samples], classes))]
        shares = self._weights[samples] / self.classes.weights[self._places[samples]]
        return self._rows[samples], np.searchsorted(places, self._places[samples]), shares

    def _empty_solutions(self, kernel: Kernel, length: int) -> solver.Solutions:
        kernel.check(self._longest)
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
        # Dot products cancel in float32. So do kernel values near 1, times a large C.
        spread = self._variance if kernel.kind == RBF else self._variance**0.5
        delicate = path[-1, 0] > LARGEST_SINGLE_C and kernel.gamma * spread < 1
        points = self._single if kernel.is_radial and not delicate else self._double
        workspace = _workspace(worker, kernel, *points, self.classes.starts, not persist)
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
            self._signed,
        )
        converged = (solutions.status == solver.CONVERGED).all(axis=1)
        return Fitted(machine, np.cumsum(new) - 1, converged, support, solutions.steps)


@cache
def prepare_engine() -> None:
    """Load or compile the engine on the calling thread, where Ctrl-C can interrupt it."""
    x = np.eye(2)
    with announced_compiling("the SVM engine"):
        problem = Problem(x, np.arange(2), np.ones(2))
        machine = problem.fit_path(Kernel(RBF, 1.0, 3, 0.0), path_of([1.0])[0]).machine
        machine.predict(x)
        machine.decide(x)
        nearest_distances(x, x)
