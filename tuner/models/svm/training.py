"""Training data laid out for the solver, and the models of a path of C values."""

from collections.abc import Sequence
from copy import copy
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.compiled import announced_compiling
from tuner.models.svm import block, solver
from tuner.models.svm.kernels import RBF, Kernel, to_panels
from tuner.models.svm.machine import Machine
from tuner.models.svm.nearest import nearest_distances
from tuner.models.svm.simd import padded
from tuner.models.svm.workspace import Source, remembering, workspace
from tuner.parallel.workers import Worker, Workers, current_worker

FEWEST_FEATURES_TO_REMEMBER = 16  # with fewer, a sum is computed faster than it is read back
TOLERANCE = 1e-3  # libsvm's
LARGEST_SINGLE_C = 2.0**12


def step_cap(samples: int) -> int:
    """libsvm's limit on the steps of one solve."""
    return max(10**7, 100 * samples)


def path_of(cs: Sequence[float], epsilons: Sequence[float] | None = None) -> tuple[Floats, Ints]:
    """(stop, C and ε) in the order of solving, and each setting's stop.

    C rises at each ε in turn, since the last C is a better start than a neighbouring ε.
    """
    tubes = [solver.NO_TUBE] * len(cs) if epsilons is None else epsilons
    settings = list(zip(cs, tubes, strict=True))
    stops = sorted(set(settings), key=lambda stop: (-stop[1], stop[0]))
    places = {stop: place for place, stop in enumerate(stops)}
    return np.array(stops, float), np.array([places[setting] for setting in settings])


class Fitted(NamedTuple):
    machine: Machine
    models: Ints  # for each C, its model in the machine
    converged: Mask  # for each C
    support: Ints  # each support vector's place in the problem
    steps: Ints  # (C, pair)


def _scrambled(values: Array) -> Ints:
    """47 bits in an arbitrary order, so that a first working set is a fair sample."""
    bits = (values.astype(np.float64) + 0.0).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (bits >> 17).view(np.int64)


def _halves(targets: Floats) -> Ints:
    """Codes for regression, where the high and the low targets take the places of two classes."""
    codes = np.ones(len(targets), np.int64)
    codes[np.argsort(-targets, kind="stable")[: len(targets) // 2]] = 0
    return codes


class Problem:
    """Samples sorted by class. Those of zero weight are left out; the others have every code.

    Equal samples of a class become one with their joint weight. Integer imagery has many, and
    the solution then depends neither on their number of copies nor on the order of the rows.

    Where the solver stops, within its tolerance, depends on the order within a class. Any `marks`,
    which have a number for each sample, settle that, so that two forms of a problem can share it.
    """

    def __init__(
        self,
        x: Any,
        codes: Ints,
        weights: Floats,
        targets: Floats | None = None,
        marks: Sequence[Floats] = (),
    ) -> None:
        self._signed = targets is None
        aims = np.zeros(len(codes)) if targets is None else targets.astype(np.float64)
        self._rows, new = self._distinct(x, codes, aims, np.flatnonzero(weights > 0), marks)
        codes = codes[self._rows[new]]
        if targets is not None:
            codes = _halves(aims[self._rows[new]])
            order = np.argsort(codes[np.cumsum(new) - 1], kind="stable")
            self._rows, new = self._rows[order], new[order]
        firsts, sizes = self._rows[new], np.bincount(codes)
        starts = np.concatenate([[0], np.cumsum(padded(sizes))])
        places = np.arange(len(firsts)) + np.repeat(starts[:-1] - np.cumsum(sizes) + sizes, sizes)
        self._source = np.repeat(firsts[np.cumsum(sizes) - 1], np.diff(starts))
        self._source[places] = firsts
        self.places, self._weights = places[np.cumsum(new) - 1], weights[self._rows]
        self.x, self._longest = self._arranged(x)
        joint = np.bincount(self.places, self._weights, starts[-1]).astype(np.float64)
        self.classes = solver.Classes(starts, joint, aims[self._source])
        pairs = enumerate(combinations(range(len(sizes)), 2))
        self.pairs = np.array([(pair, a, b) for pair, (a, b) in pairs])
        self._layouts: dict[bool, tuple[Array, Array]] = {}

    @classmethod
    def of_values(cls, x: Floats, targets: Floats, weights: Floats) -> Self:
        """For regression. Its machine's decisions are the predictions."""
        return cls(x, np.zeros(len(targets), np.int64), weights, targets)

    def _fingerprints(self, x: Floats) -> Floats:
        return np.asarray(np.einsum("ij,j->i", x, np.sqrt(np.arange(2, x.shape[1] + 2))))

    def _differ(self, first: Floats, second: Floats) -> Mask:
        return np.asarray((first != second).any(axis=1))

    def _distinct(
        self, x: Any, codes: Ints, aims: Floats, rows: Ints, marks: Sequence[Floats]
    ) -> tuple[Ints, Mask]:
        """`rows` by class, with equal samples together, and which of them start a new sample."""
        fingerprint = self._fingerprints(x) + np.pi * aims
        order = rows[np.argsort((codes << 47 | _scrambled(fingerprint))[rows])]
        if marks:
            with np.errstate(over="ignore"):  # float32 drops the digits in which forms differ
                mixed = sum(_scrambled(mark.astype(np.float32)) for mark in marks) % 2**47
            order = order[np.argsort((codes << 47 | mixed)[order], kind="stable")]
        new = np.ones(len(order), bool)
        alike = np.flatnonzero(fingerprint[order[1:]] == fingerprint[order[:-1]])
        first, second = order[alike], order[alike + 1]
        new[alike + 1] = (codes[first] != codes[second]) | (aims[first] != aims[second])
        new[alike + 1] |= self._differ(x[first], x[second])
        return order, new

    def _arranged(self, x: Floats) -> tuple[Any, float]:
        """The samples in their places, and the largest x·x."""
        x = np.ascontiguousarray(x.take(self._source, axis=0), np.float64)
        return x, float(np.einsum("ij,ij->i", x, x).max())

    def samples(self, places: Ints) -> Any:
        """Those at `places`, as this problem's machines take them."""
        return self.x[places]

    def without(self, places: Ints) -> Self:
        """With no weight at `places`. A worker's remembered sums serve both problems."""
        rest, weights = copy(self), self.classes.weights.copy()
        weights[places] = 0
        rest.classes = self.classes._replace(weights=weights)
        return rest

    @cached_property
    def _variance(self) -> float:
        return float(self.x.var(axis=0).sum())

    def _layout(self, single: bool) -> tuple[Array, Array]:
        if single not in self._layouts:
            x = self.x
            if single:
                x = (x - np.einsum("ij->j", x) / len(x)).astype(np.float32)
            self._layouts.setdefault(single, (x, to_panels(x)))
        return self._layouts[single]

    def _points(self, worker: Worker, kernel: Kernel, largest_c: float, remember: bool) -> Source:
        # Dot products cancel in float32. So do kernel values near 1, times a large C.
        spread = self._variance if kernel.kind == RBF else self._variance**0.5
        delicate = largest_c > LARGEST_SINGLE_C and kernel.gamma * spread < 1
        layout = self._layout(kernel.is_radial and not delicate)
        remember = remember and self.x.shape[1] >= FEWEST_FEATURES_TO_REMEMBER
        return remembering(worker, kernel, *layout, self.classes.starts, remember)

    def _vectors(self, support: Ints) -> tuple[type[Machine], Any]:
        return Machine, self.x[support]

    def fit_path(self, kernel: Kernel, path: Floats, tolerance: float = TOLERANCE) -> Fitted:
        """Solve for each stop of a `path_of` on this thread, short of any C that was capped."""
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
        most_steps: int | None = None,
    ) -> Fitted:
        """Solve for one C, with the pairs of classes shared out among any workers."""
        solutions, path = self._empty_solutions(kernel, 1), np.array([[c, epsilon]], float)
        solve = partial(self._solve, kernel, path, tolerance, persist=True, most_steps=most_steps)
        if workers is None:
            solve(self.pairs, solutions)
            return self._fitted(kernel, solutions)
        shares = min(workers.count, len(self.pairs))
        parts = [
            workers.submit(solve, self.pairs[first::shares].copy(), solutions)
            for first in range(shares)
        ]
        for part in parts:
            part.result()
        return self._fitted(kernel, solutions)

    def copies(self, places: Ints) -> tuple[Ints, Ints, Floats]:
        """The training rows at the sorted `places`, by any class and then by row.

        With each come its index in `places` and its share of the weight there.
        """
        samples = np.flatnonzero(np.bincount(places, minlength=len(self._source))[self.places])
        classes = np.searchsorted(self.classes.starts, self.places[samples], side="right")
        samples = samples[np.lexsort((self._rows[samples], classes * self._signed))]
        shares = self._weights[samples] / self.classes.weights[self.places[samples]]
        return self._rows[samples], np.searchsorted(places, self.places[samples]), shares

    def _empty_solutions(self, kernel: Kernel, length: int) -> solver.Solutions:
        kernel.check(self._longest)
        shape = length, len(self.pairs)
        return solver.Solutions(
            np.zeros((length, len(self.classes.starts) - 2, len(self._source))),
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
        most_steps: int | None = None,
    ) -> None:
        worker = current_worker()
        source = partial(self._points, worker, kernel, path[:, 0].max(), not persist)
        work = partial(workspace, worker, kernel, self.classes.starts, source)
        most_steps = step_cap(len(self._source)) if most_steps is None else most_steps
        rules = solver.Rules(float(tolerance), most_steps, persist, worker.stop)
        solve = partial(solver.solve_pairs, self.classes)
        while len(pairs := pairs[solve(pairs, path, rules, work(block.USUAL), out) :]):
            # Only that pair gets the large block, so that no other's solution depends on it.
            solve(pairs[:1], path, rules, work(block.LARGEST), out)
            pairs = pairs[1:]
        worker.check()

    def _fitted(self, kernel: Kernel, solutions: solver.Solutions) -> Fitted:
        coefficients, intercepts = solutions.coefficients, solutions.intercepts
        # Once no variable is at its bound, a larger C changes nothing.
        new = np.ones(len(intercepts), bool)
        new[1:] = solutions.steps[1:].any(axis=1) | (intercepts[1:] != intercepts[:-1]).any(axis=1)
        for c in np.flatnonzero(~new):
            new[c] = not np.array_equal(coefficients[c], coefficients[c - 1])
        support = np.flatnonzero(coefficients.any(axis=(0, 1)))
        kind, vectors = self._vectors(support)
        machine = kind(
            kernel,
            vectors,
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
