"""One-vs-one training for kernel models that solve each pair of classes with linear algebra."""

from collections.abc import Iterable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.compiled import ZERO, announced_compiling, compiled
from tuner.models.family import Trainer
from tuner.models.svm.kernels import FAST_FLOOR, RBF, TILE, Kernel, fill_sums, finish, to_panels
from tuner.models.svm.machine import Machine
from tuner.models.svm.simd import padded


@compiled
def _fill(kernel: Kernel, rows: Floats, counting: Ints, panels: Floats, out: Floats) -> None:
    width = out.shape[1]
    for first in range(0, len(rows), TILE):
        count, start = min(TILE, len(rows) - first), first * width
        fill_sums(kernel, rows, counting[first:], count, panels, (ZERO, width), out, start)
        finish(kernel, FAST_FLOOR, out, start, count * width, out, start)


def kernel_matrix(kernel: Kernel, a: Floats, b: Floats) -> Floats:
    """(row of a, row of b) in float64, from the engine's tiles."""
    columns = np.zeros((padded(len(b)), b.shape[1]))
    columns[: len(b)] = b
    out = np.empty((len(a) + TILE, len(columns)))
    _fill(kernel, np.array(a, order="C"), np.arange(len(a)), to_panels(columns), out)
    return out[: len(a), : len(b)]


@cache
def prepare_gram() -> None:
    with announced_compiling("the kernel matrices"):
        kernel_matrix(Kernel(RBF, 1.0, 3, 0.0), np.eye(2), np.eye(2))


class Pair(NamedTuple):
    first: int
    second: int
    rows: Ints
    signs: Floats  # +1 for the first class, −1 for the second


class Pairs(Trainer):
    """Training samples sorted by class, and each pair's share of them."""

    def __init__(self, x: Floats, codes: Ints) -> None:
        self.order = np.argsort(codes, kind="stable")
        self.x, self.codes = x[self.order], codes[self.order]
        members = np.split(np.arange(len(x)), np.cumsum(np.bincount(codes))[:-1])
        self.classes = len(members)
        self.pairs = []
        for a, b in combinations(range(self.classes), 2):
            rows = np.concatenate([members[a], members[b]])
            self.pairs.append(Pair(a, b, rows, np.where(self.codes[rows] == a, 1.0, -1.0)))

    def machine(self, kernel: Kernel, models: int, solutions: Iterable[Floats]) -> Machine:
        """Each pair's solution is (model, its samples' weights and then the intercept)."""
        coefficients = np.zeros((models, self.classes - 1, len(self.x)))
        intercepts = np.empty((models, len(self.pairs)))
        for number, (pair, solution) in enumerate(zip(self.pairs, solutions, strict=True)):
            others = np.where(self.codes[pair.rows] == pair.first, pair.second - 1, pair.first)
            coefficients[:, others, pair.rows] = solution[:, :-1]
            intercepts[:, number] = solution[:, -1]
        used = np.asarray(coefficients.any(axis=(0, 1)))
        used[0] |= not used.any()  # the predictor needs a vector, even one without weight
        sizes = np.bincount(self.codes[used], minlength=self.classes)
        return Machine(kernel, self.x[used], sizes, coefficients[..., used], intercepts, False)
