"""Trained kernel models, and the quickest way to their labels.

The quick ways, float32 or a polynomial in the features, leave a few samples in doubt. Those are
done again in float64, so labels are always those of float64.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.calibration import winners
from tuner.models.svm import simd
from tuner.models.svm.expansion import NO_TERMS, Expansion, Terms
from tuner.models.svm.kernels import FAST_FLOOR, LINEAR, POLY, RBF, SIGMOID, Kernel
from tuner.models.svm.predictor import UNSURE, Tables, vote

# The relative error of a float32 sum of radial values, measured at under 2^-21, with room to spare.
SINGLE_ERROR = 2.0**-19
DECISIONS = 2**20  # twice as many as are held at once
MULTIPLES = 1e-11  # the relative rounding of a solve
MANY_SAMPLES = 4096  # fewer would not repay the making of a polynomial


@dataclass(frozen=True)
class Machine:
    """One or more SVMs that share a kernel and support vectors, which are sorted by class."""

    kernel: Kernel
    vectors: Array
    sizes: Ints  # support vectors of each class
    coefficients: Array  # (model, other class, support vector), as libsvm's
    intercepts: Floats  # (model, pair)
    signed: bool = True  # whether a coefficient has its class's sign, as float32's margin assumes

    def alone(self, model: int) -> tuple["Machine", Ints]:
        """One of the models, and which of the support vectors are its own."""
        used = np.flatnonzero(self.coefficients[model].any(axis=0))
        sizes = np.diff(np.searchsorted(used, np.cumsum([0, *self.sizes])))
        machine = replace(
            self,
            vectors=self.vectors[used],
            sizes=sizes,
            coefficients=self.coefficients[[model]][..., used],
            intercepts=self.intercepts[[model]],
        )
        return machine, used

    def _by_pair(self, coefficients: Floats, rows: Floats) -> Floats:
        """(model, pair, column): the weighted sums of the support vectors' `rows`."""
        ends = np.cumsum(self.sizes)
        spans = [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]
        sums = [np.einsum("mos,sf->mof", coefficients[..., s], rows[s]) for s in spans]
        pairs = combinations(range(len(sums)), 2)
        return np.stack([sums[a][:, b - 1] + sums[b][:, a] for a, b in pairs], axis=1)

    @cached_property
    def weights(self) -> Floats:
        """(model, pair, feature): what a linear model collapses to."""
        return self._by_pair(self.coefficients, self.vectors)

    def pair_weights(self) -> Any:
        """(pair, feature), of a single linear model."""
        return self.weights[0]

    def _tables(
        self,
        dtype: type,
        coefficients: Floats,
        centre: Floats,
        error: float = 0.0,
        slack: Floats | tuple[float, float] = (0.0, 0.0),
        terms: Terms = NO_TERMS,
    ) -> Tables:
        models, outputs, width = coefficients.shape
        coefficients = coefficients.reshape(models * outputs, width)
        return Tables(
            self.kernel._replace(kind=LINEAR) if terms.order else self.kernel,
            np.require(self.vectors - centre if centre.any() else self.vectors, dtype, ["C", "W"]),
            centre,
            np.concatenate([[0], np.cumsum(self.sizes)]),
            np.require(coefficients, dtype, ["C", "W"]),
            np.array(self.intercepts, dtype, order="C"),
            float(error),
            np.array(np.broadcast_to(slack, (*self.intercepts.shape, 2)), dtype, order="C"),
            terms,
            np.arange(max(coefficients.shape)),
        )

    @cached_property
    def _double(self) -> Tables:
        coefficients = self.weights if self.kernel.kind == LINEAR else self.coefficients
        return self._tables(np.float64, coefficients, np.zeros(self.vectors.shape[1]))

    @cached_property
    def _single(self) -> Tables | None:
        if not (self.kernel.is_radial and self.signed and len(self.vectors)):
            return None
        centre = self.vectors.mean(axis=0)
        # Rounding a coordinate to float32 moves the exponent too.
        gamma, offsets = self.kernel.gamma, np.abs(self.vectors - centre)
        if self.kernel.kind == RBF:
            reach = np.sqrt(gamma) * offsets.max()
        else:
            reach = gamma * offsets.sum(axis=1).max()
        slack = 2.0**FAST_FLOOR * np.abs(self.coefficients).sum(), 0.0
        error = SINGLE_ERROR * (1 + reach / 4)
        return self._tables(np.float32, self.coefficients, centre, error, slack)

    @cached_property
    def _polynomial(self) -> Tables | None:
        """None unless it takes fewer products than a sum over the support vectors."""
        if self.kernel.kind not in (POLY, RBF, SIGMOID) or not len(self.vectors):
            return None
        expansion, (count, depth) = Expansion(self.kernel, self.vectors), self.vectors.shape
        direct = count * depth + self.coefficients.size
        if not expansion.is_short or expansion.size * (self.intercepts.size + 2) > direct:
            return None
        terms, weights = expansion.weights()
        slack = self._by_pair(np.abs(self.coefficients), expansion.errors())
        weights = self._by_pair(self.coefficients, weights)
        dtype, terms, weights, slack = expansion.trimmed(terms, weights, self.intercepts, slack)
        return self._tables(dtype, weights, expansion.centre, 0.0, slack, terms)

    @cached_property
    def _distinct(self) -> tuple["Machine", Ints]:
        """Without each model that is a multiple of the last, and which one stands for each model.

        Models are multiples, and so give the same labels, while C is too small to free a variable.
        """
        flat = np.hstack([self.coefficients.reshape(len(self.intercepts), -1), self.intercepts])
        flat /= np.abs(flat).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        new = np.append(True, ~np.isclose(flat[1:], flat[:-1], MULTIPLES, 0).all(axis=1))
        kept = replace(self, coefficients=self.coefficients[new], intercepts=self.intercepts[new])
        return kept, np.cumsum(new) - 1

    def predict(self, x: Floats) -> Ints:
        """(model, sample): the class codes for finite samples."""
        if (
            len(x) >= MANY_SAMPLES
            and len(self.intercepts) > 1
            and np.diff(self._distinct[1]).min() == 0
        ):
            return self._distinct[0].predict(x)[self._distinct[1]]
        k, quick = len(self.sizes), (len(x) >= MANY_SAMPLES and self._polynomial) or self._single
        labels = vote(quick or self._double, k, x)
        if quick and len(unsure := np.flatnonzero((labels == UNSURE).any(axis=0))):
            labels[:, unsure] = vote(self._double, k, x[unsure])
        return labels

    def _decisions(self, tables: Tables, x: Floats) -> Floats:
        decisions = np.empty((self.intercepts.size, len(x) + -len(x) % simd.LANES))
        vote(tables, len(self.sizes), x, decisions)
        return decisions[:, : len(x)]

    def decisions(self, x: Floats) -> Floats:
        """(model, sample, pair), positive for a pair's first class."""
        return self._decisions(self._double, x).reshape(*self.intercepts.shape, x.shape[0]).mT

    def decide(self, x: Floats) -> Floats:
        """(sample, pair), of a single model."""
        return self._decisions(self._double, x).T

    def voted(self, x: Floats, tolerance: float) -> tuple[Ints, Floats]:
        """`predict` and `decide` in one pass: in float32, if that errs by less than `tolerance`."""
        k, tables = len(self.sizes), self._single
        if not tables or tables.error * self._largest_sum > tolerance:
            tables = self._double
        decisions = np.empty((self.intercepts.size, simd.padded(len(x))))
        (labels,) = vote(tables, k, x, decisions)
        if (unsure := labels == UNSURE).any():
            labels[unsure] = self.predict(x[unsure])[0]
        return labels, decisions[:, : len(x)].T

    @cached_property
    def _largest_sum(self) -> float:
        return float(self._by_pair(abs(self.coefficients), np.ones((len(self.vectors), 1))).max())

    def leads(self, x: Floats) -> Floats:
        """(class, sample): its least decision against another class, as float32 gives it."""
        k = len(self.sizes)
        leads, step = np.full((k, len(x)), np.inf), max(simd.LANES, DECISIONS // k**2)
        for start in range(0, len(x), step):
            rest = self._decisions(self._single or self._double, x[start : start + step])
            part = leads[:, start : start + step]
            for a in range(k - 1):
                against_later, rest = rest[: k - 1 - a], rest[k - 1 - a :]
                np.minimum(part[a], against_later.min(axis=0), out=part[a])
                np.minimum(part[a + 1 :], -against_later, out=part[a + 1 :])
        return leads


class Compact(Machine):
    """One radial model that is kept, and predicts, in float32 alone: in a fifth of the memory."""

    _single = _polynomial = None

    @classmethod
    def of(cls, machine: Machine) -> Machine:
        if not machine.kernel.is_radial:  # whose dot products would cancel
            return machine
        vectors, weights = (
            one.astype(np.float32) for one in (machine.vectors, machine.coefficients)
        )
        return cls(machine.kernel, vectors, machine.sizes, weights, machine.intercepts)

    @cached_property
    def _double(self) -> Tables:
        centre = np.zeros(self.vectors.shape[1])
        return self._tables(np.float32, self.coefficients, centre, SINGLE_ERROR)

    def predict(self, x: Floats) -> Ints:
        return winners(self.decide(x), len(self.sizes))[None]
