"""Kernel values as polynomials in the features, so that a model collapses to weights.

With u = x − centre, a support vector y has the kernel value exp(−damping |u|²) Σ c_n (w·u)ⁿ:

    poly     w = gamma y                c_n from the binomial theorem, around a = w·centre + coef0
    sigmoid  w = gamma y                c_n from Taylor's series of tanh, around a
    rbf      w = 2 gamma (y − centre)   c_n = exp(−gamma |y − centre|²) / n!, and damping = gamma

The first is exact. The others are cut after a few terms, which is enough where gamma is small, and
Lagrange's remainder bounds what is lost for any x. A model's weights are then trimmed for speed:
rounded to float32, and without any highest degree that nearly cancels among its support vectors.
"""

import math
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.compiled import internal
from tuner.models.svm.kernels import POLY, RBF, Kernel
from tuner.models.svm.simd import lanes_of, load, store

HIGHEST_DEGREE, MOST_TERMS = 6, 1000
LOSS = 1e-5  # of the linear term, for a typical sample. More would leave too many labels in doubt
ROUNDING = 1e-13
TRIMMED = 2e-4  # of the linear term. It may be above LOSS, since its bound is much closer
SINGLE_RANGE, FAR = 2.0**40, 2.0**60  # their product is still a float32


class Terms(NamedTuple):
    """The products of features. They follow the features themselves, with the constant first."""

    factors: Ints  # (term after the constant, place of an earlier term or of a feature)
    damping: float
    order: int  # the power of |u| with which the error grows


NO_TERMS = Terms(np.empty((0, 2), np.int64), 0.0, 0)


@internal
def fill_terms(terms: Terms, depth: int, panel: Array, growth: Array) -> None:
    """Extend a panel of `depth` features by their terms. `growth` gets each sample's |u|^order."""
    lanes = lanes_of(panel)
    for lane in range(lanes):
        square = 0.0
        for f in range(depth):
            square += panel[f * lanes + lane] ** 2
        panel[depth * lanes + lane] = math.exp(-terms.damping * square) if terms.damping else 1.0
        growth[lane] = math.sqrt(square) ** terms.order
        if panel.itemsize == 4 and not growth[lane] < FAR:  # its terms might overflow
            growth[lane] = math.inf
            for f in range(depth):
                panel[f * lanes + lane] = 0
    for t in range(len(terms.factors)):
        earlier, feature = terms.factors[t, 0] * lanes, terms.factors[t, 1] * lanes
        product = load(panel, earlier, panel) * load(panel, feature, panel)
        store(panel, (depth + 1 + t) * lanes, product)


@cache
def _tanh_term(n: int) -> tuple[Polynomial, float]:
    """The nth derivative over n!, as a polynomial in tanh, and a bound on it."""
    term = _tanh_term(n - 1)[0].deriv() * Polynomial([1, 0, -1]) / n if n else Polynomial([0, 1])
    return term, 1.01 * float(np.abs(term(np.linspace(-1, 1, 1001))).max())


class Expansion:
    def __init__(self, kernel: Kernel, vectors: Floats) -> None:
        self._kernel, self.centre = kernel, vectors.mean(axis=0)
        self._squares = np.square(vectors - self.centre).sum(axis=1)
        self._w = kernel.gamma * (2 * (vectors - self.centre) if kernel.kind == RBF else vectors)
        self._lengths = np.linalg.norm(self._w, axis=1)
        self._radius = math.sqrt(self._squares.mean()) or 1.0
        typical = self._lengths.mean() * self._radius
        enough = (n for n in range(1, HIGHEST_DEGREE + 1) if self._tail(n) * typical**n < LOSS)
        self.degree = kernel.degree if kernel.kind == POLY else next(enough, HIGHEST_DEGREE + 1)
        self.size = math.comb(len(self.centre) + self.degree, self.degree)

    @property
    def is_short(self) -> bool:
        return self.degree <= HIGHEST_DEGREE and self.size <= MOST_TERMS

    def _tail(self, degree: int) -> float:
        """Times |w·u|^(degree + 1), it bounds all the higher terms."""
        if self._kernel.kind == POLY:
            return 0.0
        if self._kernel.kind == RBF:
            return 1 / math.factorial(degree + 1)
        return _tanh_term(degree + 1)[1]

    def _coefficient(self, n: int) -> Floats:
        kernel = self._kernel
        if kernel.kind == RBF:
            return np.asarray(np.exp(-kernel.gamma * self._squares) / math.factorial(n))
        a = self._w @ self.centre + kernel.coef0
        if kernel.kind == POLY:
            return np.asarray(math.comb(kernel.degree, n) * a ** (kernel.degree - n))
        return np.asarray(_tanh_term(n)[0](np.tanh(a)))

    def weights(self) -> tuple[Terms, Floats]:
        """With (support vector, feature and then term): each one's weight in the kernel value."""
        depth = len(self.centre)
        weights = np.zeros((depth + self.size, len(self._w)))
        places: dict[tuple[int, ...], int] = {(): depth}
        powers: dict[tuple[int, ...], Floats] = {(): np.ones(len(self._w))}
        factors = []
        weights[depth] = self._coefficient(0)
        for n in range(1, self.degree + 1):
            coefficient, lower, powers = self._coefficient(n), powers, {}
            for term in combinations_with_replacement(range(depth), n):
                earlier, feature = term[:-1], term[-1]
                powers[term] = lower[earlier] * self._w[:, feature] * (n / term.count(feature))
                factors.append((places[earlier], feature))
                places[term] = depth + len(factors)
                weights[places[term]] = coefficient * powers[term]
        damping = self._kernel.gamma if self._kernel.kind == RBF else 0.0
        listed = np.array(factors, np.int64).reshape(-1, 2)
        return Terms(listed, damping, self.degree + 1), weights.T

    def errors(self) -> Floats:
        """(support vector, a and b): its kernel value is right to within a + b |u|^order."""
        sizes = (np.abs(self._coefficient(n)) * self._lengths**n for n in range(self.degree + 1))
        rounding = ROUNDING * sum(sizes)
        tail = self._tail(self.degree) * self._lengths ** (self.degree + 1)
        return np.column_stack([rounding, rounding + tail])

    def trimmed(
        self, terms: Terms, weights: Floats, intercepts: Floats, errors: Floats
    ) -> tuple[type, Terms, Floats, Floats]:
        """The precision, terms, weights and errors of (model, pair), once they are trimmed.

        The terms of degree n add up to at most |weights| |u|ⁿ, and for any radius r,
        |u|ⁿ ≤ rⁿ (1 + |u|^order / r^order). So what is lost joins the errors' a and b.
        """
        depth, far = len(self.centre), self._radius**terms.order
        ends = [depth + math.comb(depth + n, n) for n in range(self.degree + 1)]
        parts = np.split(weights, ends[:-1], axis=-1)
        sizes = [np.linalg.norm(part, axis=-1) * self._radius**n for n, part in enumerate(parts)]
        kept = self.degree
        while kept > 1 and np.mean(sum(sizes[kept:]) < TRIMMED * sizes[1]) > 0.5:
            kept -= 1
        rounding = 2.0**-23 * ends[kept] * (sum(sizes) + np.abs(intercepts))
        lost = errors + (rounding + sum(sizes[kept + 1 :]))[..., None] * [1, 1 / far]
        largest = max(far, 1 / far, np.abs(weights).max(), lost.max())
        if not (largest < SINGLE_RANGE and lost.min() > 1 / FAR):
            return np.float64, terms, weights, errors
        fewer = terms._replace(factors=terms.factors[: ends[kept] - depth - 1])
        return np.float32, fewer, weights[..., : ends[kept]], lost
