"""One-vs-one training for kernel models that solve each pair of classes with linear algebra."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner.models.family import Trainer
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.machine import Machine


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
            others = np.where(pair.signs > 0, pair.second - 1, pair.first)
            coefficients[:, others, pair.rows] = solution[:, :-1]
            intercepts[:, number] = solution[:, -1]
        used = np.asarray(coefficients.any(axis=(0, 1)))
        used[0] |= not used.any()  # the predictor needs a vector, even one without weight
        sizes = np.bincount(self.codes[used], minlength=self.classes)
        return Machine(kernel, self.x[used], sizes, coefficients[..., used], intercepts, False)
