"""Distances that suit the labels: learned feature weights, or whitening within the classes.

The weights are the diagonal form of the recursive feature machine (Radhakrishnan et al.
2024). Kernel ridge regression is fitted to the classes' indicators or to the label, with the kernel
exp(−g |x−y|). Each feature is multiplied by the root of the fit's mean squared gradient along it,
and that is repeated.

Whitening shrinks the directions in which the samples of one class vary together, such as the
brightness that all bands share. What is left tells classes apart on new ground too.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask, in_turns, is_quantity
from tuner._common.errors import unknown
from tuner.data.quantities import as_codes
from tuner.preprocessing.step import Step, Transform
from tuner.search.parameters import Branch, Setting

WEIGHTS, WEIGHTING = "weights", "weighting"  # the step, and its parameter
NONE, LEARNED, SHARP, WHITENED = WEIGHTINGS = "none", "learned", "sharp", "whitened"
SAMPLES, MOST_SAMPLES, ONE_IN = 1000, 3000, 20  # that are fitted: more of a large table
PROBES, TARGETS = 0.4, 16  # the share of them whose gradients count; the most
BANDWIDTH, RIDGE, ROUNDS = 0.5, 0.01, 2  # the first is g times the mean distance
SHRINKAGE, MOST_AXES = 0.03, 300  # of the mean variance, added to each; beyond these all are alike
REMEMBERED = 256


@dataclass(frozen=True)
class Weighing(Transform):
    """x × weights, plus `gains` times the parts of x along the `axes`."""

    weights: Floats
    axes: Floats  # (feature, axis)
    gains: Floats

    @classmethod
    def diagonal(cls, weights: Floats) -> "Weighing":
        return cls(weights, np.empty((len(weights), 0)), np.empty(0))

    @cached_property
    def _matrix(self) -> Floats:
        return np.diag(self.weights) + self.axes * self.gains @ self.axes.T

    def __call__(self, x: Floats) -> Floats:
        if not len(self.gains):
            return x * self.weights
        if len(self.weights) <= 2 * len(self.gains):
            return x @ self._matrix
        return x * self.weights + (x @ self.axes) @ (self.axes * self.gains).T

    def arrays(self) -> Mapping[str, Array]:
        return {"weights": self.weights, "axes": self.axes, "gains": self.gains}

    def needs(self, wanted: Mask) -> Mask:
        return np.ones_like(wanted) if len(self.gains) else wanted


def _reweighted(x: Floats, targets: Floats, weights: Floats) -> Floats:
    """One round. The weights' mean square stays 1, so gamma keeps its meaning."""
    from scipy.linalg import cho_solve

    z = (x - x.mean(axis=0)) * weights
    squares, distances = np.einsum("ij,ij->i", z, z), -2 * (z @ z.T)
    distances += squares
    distances += squares[:, None]
    np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
    if not (typical := distances.mean()) > 0:
        return weights
    probes = int(PROBES * max(len(x), SAMPLES))
    gram, near = np.exp(distances * (-BANDWIDTH / typical)), distances[:probes]
    # The kernel has a cusp at each sample, which says nothing of a direction.
    slopes = (gram[:probes] / np.where(near > 1e-4 * typical, near / typical, np.inf)).astype("f4")
    gram.flat[:: len(x) + 1] += RIDGE
    alphas = cho_solve((np.linalg.cholesky(gram).T, False), targets, check_finite=False)
    single, total = (z / typical).astype("f4"), np.zeros(len(weights))
    for alpha in alphas.T.astype("f4")[..., None]:
        total += np.square(single[:probes] * (slopes @ alpha) - slopes @ (single * alpha)).sum(0)
    new = weights * np.sqrt(total)
    return new / np.sqrt(np.square(new).mean()) if new.any() else weights


def _targets(y: Array) -> Floats:
    if is_quantity(y):
        return np.asarray(y[:, None] / (y.std() or 1))
    classes = int(y.max()) + 1
    # Random mixtures of many classes have nearly the same gradients as they have.
    codes = np.random.default_rng(0).normal(size=(classes, TARGETS))
    return np.asarray((codes if classes > TARGETS else np.eye(classes))[y])


def _learned(x: Floats, y: Array, start: Floats) -> Weighing:
    targets = _targets(y)
    for _ in range(ROUNDS):
        start = _reweighted(x, targets - targets.mean(axis=0), start)
    return Weighing.diagonal(start)


def _whitened(x: Floats, y: Ints) -> Weighing:
    centres = np.array([x[y == code].mean(axis=0) for code in range(y.max() + 1)])
    within = x - centres[y]
    if not (floor := SHRINKAGE * np.square(within).mean()) > 1e-12 * x.var(axis=0).mean():
        return Weighing.diagonal(np.ones(x.shape[1]))
    lengths, axes = np.linalg.svd(within, full_matrices=False)[1:]
    factors = (lengths**2 / len(x) + floor) ** -0.5
    rest, axes = factors[MOST_AXES] if len(factors) > MOST_AXES else floor**-0.5, axes[:MOST_AXES].T
    found = Weighing(np.full(x.shape[1], rest), axes, factors[:MOST_AXES] - rest)
    scale = np.sqrt(x.var(axis=0).sum() / found(x).var(axis=0).sum())
    return Weighing(found.weights * scale, np.ascontiguousarray(axes), found.gains * scale)


class Weights(Step):
    """Strategies go back and forth between weightings, so it remembers what it has fitted."""

    title = "weighted by a recursive feature machine or whitened within classes, where that scored"

    def __init__(self) -> None:
        self._known: dict[tuple[bytes, str], Weighing] = {}

    def space(self, features: int) -> Branch:
        return {WEIGHTING: WEIGHTINGS}

    def check(self, name: str, value: Any, features: int) -> str:
        if (word := str(value).casefold()) not in WEIGHTINGS:
            raise unknown(name, value, WEIGHTINGS)
        return word

    def path(self, setting: Setting) -> str:
        return str(setting.get(WEIGHTING, NONE))

    def _fitted(self, kind: str, x: Floats, y: Array, digest: bytes) -> Weighing:
        if found := self._known.get((digest, kind)):
            return found
        if kind == WHITENED:
            found = _whitened(x, as_codes(y))
        elif kind == SHARP:
            found = _learned(x, y, self._fitted(LEARNED, x, y, digest).weights)
        else:
            found = _learned(x, y, np.ones(x.shape[1]))
        if len(self._known) >= REMEMBERED:
            self._known.clear()
        self._known[digest, kind] = found
        return found

    def fit(self, setting: Setting, x: Floats, y: Array) -> Weighing:
        if (kind := self.path(setting)) == NONE:
            return Weighing.diagonal(np.ones(x.shape[1]))
        rows = in_turns(as_codes(y), seed=0)[: min(max(SAMPLES, len(y) // ONE_IN), MOST_SAMPLES)]
        x, y = np.ascontiguousarray(x[rows]), y[rows]
        return self._fitted(kind, x, y, hashlib.sha256(x.tobytes() + y.tobytes()).digest())

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Weighing:
        gains = arrays["gains"].reshape(-1)
        axes = arrays["axes"].reshape(features, len(gains))
        return Weighing(arrays["weights"].reshape(features), axes, gains)
