"""The least-squares SVM of Suykens and Vandewalle (1999), with a radial kernel.

For a pair of classes with signs y, f = K α + b solves (K + I/C) α + b = y with Σ α = 0. With
G = (K + I/C)⁻¹, g = G 1 and H = G − g gᵀ / Σg, that is α = H y and b = gᵀ y / Σg. Once
K = V diag(λ) Vᵀ is known, G = V diag(1 / (λ + 1/C)) Vᵀ for every C.

Leaving out the samples I is the same as taking r = (H_II)⁻¹ α_I off their y, so leave-one-out needs
no second fit (Cawley and Talbot 2004).

Regression is a single pair, with the quantities for y.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner.models.cholesky import factorised, solved
from tuner.models.family import PathModels
from tuner.models.pairwise import Pair, Pairs, kernel_matrix, prepare_gram
from tuner.models.svm.classifier import (
    KernelClassifier,
    KernelFamily,
    KernelModel,
    Target,
    kernel_of,
)
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.machine import Machine
from tuner.parallel.workers import FEW_ROWS, Workers, current_worker
from tuner.search.parameters import Branch, Setting

LONG_PATH = 12  # Cholesky factors that cost as much as one eigendecomposition
MATRICES = 5  # of a pair's size, that LAPACK holds during an eigendecomposition

Gram = Callable[[Ints, Ints], Floats]  # the kernel matrix of some samples against others


class _Spectrum:
    """One factorisation of a pair's kernel matrix, for a path of C values."""

    def __init__(self, gram: Floats, path: Floats) -> None:
        values, self.vectors = np.linalg.eigh(gram)
        self.shrinkage = 1 / (values.clip(min=0) + 1 / path[:, None])

    def solve(self, side: Floats) -> Floats:
        """(C, sample): G times `side`."""
        return np.asarray((self.shrinkage * (side @ self.vectors)) @ self.vectors.T)


def _sides(pair: Pair) -> Floats:
    return np.stack([np.ones(len(pair.rows)), pair.signs])


def _solution(g: Floats, gy: Floats) -> Floats:
    """(C, α and then b) from G 1 and G y."""
    b = gy.sum(axis=1, keepdims=True) / g.sum(axis=1, keepdims=True)
    return np.hstack([gy - b * g, b])


class LssvmTrainer(Pairs):
    def _gram(self, kernel: Kernel) -> Gram:
        def block(rows: Ints, columns: Ints) -> Floats:
            current_worker().check()
            return kernel_matrix(kernel, self.x[rows], self.x[columns])

        if len(self.x) > FEW_ROWS:
            return block
        # With few samples, a call for each pair would cost more than its sums do.
        whole = block(every := np.arange(len(self.x)), every)
        return lambda rows, columns: whole[rows[:, None], columns]

    def _by_spectrum(self, gram: Gram, path: Floats, pair: Pair) -> Floats:
        return _solution(*map(_Spectrum(gram(pair.rows, pair.rows), path).solve, _sides(pair)))

    def _ridged(self, kernel: Kernel, c: float, code: int) -> Floats:
        current_worker().check()
        gram = kernel_matrix(kernel, x := self.x[self.codes == code], x)
        gram[np.diag_indices(len(x))] += 1 / c
        return gram

    def _by_cholesky(self, kernel: Kernel, c: float, each: Callable[..., Any]) -> list[Floats]:
        """A class's factor serves its pairs with all smaller classes."""
        pairs = {frozenset(pair[:2]): pair for pair in self.pairs}

        def solve(factor: Floats, large: int, small: int) -> Floats:
            pair = pairs[frozenset([large, small])]
            shift = len(factor) * (large > small)  # which puts the large class first
            cross = kernel_matrix(kernel, self.x[self.codes == small], self.x[self.codes == large])
            rest, sides = self._ridged(kernel, c, small), np.roll(_sides(pair), shift, axis=1)
            return _solution(*np.roll(solved(factor, cross, rest, sides), -shift, axis=1)[:, None])

        codes = np.argsort(-np.bincount(self.codes), kind="stable")
        found: dict[frozenset[int], Floats] = {}
        for rank, large in enumerate(codes[:-1], start=1):
            factor, smaller = factorised(self._ridged(kernel, c, large)), codes[rank:]
            solutions = each(partial(solve, factor, large), smaller)
            found |= {frozenset([large, b]): one for b, one in zip(smaller, solutions, strict=True)}
        return [found[key] for key in pairs]

    def _machine(self, settings: Sequence[Setting], workers: Workers | None = None) -> Machine:
        kernel, path = kernel_of(settings[0]), np.array([s["C"] for s in settings])
        each: Callable[..., Any] = workers.map if workers else map
        if len(path) >= LONG_PATH:
            solutions = each(partial(self._by_spectrum, self._gram(kernel), path), self.pairs)
        else:
            by_c = [self._by_cholesky(kernel, c, each) for c in path]
            solutions = map(np.vstack, zip(*by_c, strict=True))
        return self.machine(kernel, len(settings), solutions)

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        machine = self._machine(settings)
        return lambda x: list(machine.predict(x))

    def decide_path(self, settings: Sequence[Setting], x: Floats) -> list[Floats]:
        return list(self._machine(settings).decisions(x))

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelModel, bool]:
        return KernelClassifier(self._machine([setting], workers)), True

    def _left_out(self, gram: Gram, path: Floats, pair: Pair, groups: Ints) -> Floats:
        """(C, training sample): the pair's decision when the sample's group is left out."""
        spectrum = _Spectrum(gram(pair.rows, pair.rows), path)
        g = spectrum.solve(np.ones(len(pair.rows)))
        solution, total = _solution(g, spectrum.solve(pair.signs)), g.sum(axis=1, keepdims=True)
        alpha, b = solution[:, :-1], solution[:, -1:]
        outside = np.ones(len(self.x), bool)
        outside[pair.rows] = False
        decisions = np.empty((len(path), len(self.x)))
        others, step = np.flatnonzero(outside), max(len(pair.rows), FEW_ROWS)
        for rows in (others[start : start + step] for start in range(0, len(others), step)):
            decisions[:, rows] = alpha @ gram(rows, pair.rows).T + b
        diagonal = spectrum.shrinkage @ np.square(spectrum.vectors).T - g**2 / total
        decisions[:, pair.rows] = pair.signs - alpha / diagonal

        for inside, others in _crowds(groups, pair.rows, outside):
            v, g_in = spectrum.vectors[inside], g[:, inside, None]
            h = v * spectrum.shrinkage[:, None] @ v.T - g_in * g_in.mT / total[..., None]
            r = np.linalg.solve(h, alpha[:, inside, None])[..., 0]
            decisions[:, pair.rows[inside]] = pair.signs[inside] - r
            if len(others):  # of other classes, in a mixed group
                gr = (spectrum.shrinkage * (r @ v)) @ spectrum.vectors.T
                change = _solution(g, gr)
                values = gram(others, pair.rows)
                decisions[:, others] -= change[:, :-1] @ values.T + change[:, -1:]
        return decisions

    def leave_out(self, settings: Sequence[Setting], groups: Ints) -> Array:
        gram, path = self._gram(kernel_of(settings[0])), np.array([s["C"] for s in settings])
        votes = np.zeros((self.classes, len(path), len(self.x)), np.uint8)
        for pair in self.pairs:
            first = self._left_out(gram, path, pair, groups[self.order]) > 0
            votes[pair.first] += first
            votes[pair.second] += ~first
        return np.asarray(votes.argmax(axis=0)[:, np.argsort(self.order)])


class LssvrTrainer(LssvmTrainer):
    def __init__(self, x: Floats, y: Floats) -> None:
        super().__init__(x, np.arange(len(y)) * 2 // len(y))  # which leaves them in their order
        self._target = Target(y)
        self.pairs = [self.pairs[0]._replace(signs=self._target.scaled)]

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        machine = self._machine(settings)
        return lambda x: list(self._target.restored(machine.decisions(x)[..., 0]))

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelModel, bool]:
        return self._target.regressor(self._machine([setting])), True

    def leave_out(self, settings: Sequence[Setting], groups: Ints) -> Floats:
        gram, path = self._gram(kernel_of(settings[0])), np.array([s["C"] for s in settings])
        return self._target.restored(self._left_out(gram, path, self.pairs[0], groups))


def _crowds(groups: Ints, rows: Ints, outside: Mask) -> Iterator[tuple[Ints, Ints]]:
    """For each group of several with part of `rows`: its places there, and its other samples."""
    if (sizes := np.bincount(groups)).max() == 1:
        return
    inside = np.bincount(groups[rows], minlength=len(sizes))
    for group in np.flatnonzero((sizes > 1) & (inside > 0) & (inside < len(rows))):
        yield np.flatnonzero(groups[rows] == group), np.flatnonzero(outside & (groups == group))


class LssvmFamily(KernelFamily):
    title = "least-squares support vector machine (one-vs-one)"
    parameters = ("kernel", "C", "gamma")
    leaves_out = True

    def load(self) -> None:
        super().load()
        prepare_gram()

    def ranges(self, d: int) -> dict[str, Branch]:
        ranges = super().ranges(d)
        return {kernel: ranges[kernel] for kernel in ("rbf", "exponential", "laplacian")}

    def memory(self, y: Ints) -> int:
        return 8 * MATRICES * int(np.sort(np.bincount(y))[-2:].sum()) ** 2

    def path(self, setting: Setting) -> Hashable:
        return kernel_of(setting)

    def trainer(self, x: Floats, y: Ints, seed: int) -> LssvmTrainer:
        return LssvmTrainer(x, y)

    def regression(self) -> "LssvrFamily":
        return LssvrFamily()


class LssvrFamily(LssvmFamily):
    title = "least-squares support vector machine for regression"

    def memory(self, y: Array) -> int:
        return 8 * MATRICES * len(y) ** 2

    def trainer(self, x: Floats, y: Array, seed: int) -> LssvrTrainer:
        return LssvrTrainer(x, y)
