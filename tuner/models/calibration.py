"""Class probabilities from one-vs-one decision values.

Each pair of classes (i, j) gets Platt's sigmoid, r_ij = 1 / (1 + exp(−slope f − offset)), fitted on
out-of-fold values f. The pairs are coupled by the second method of Wu, Lin and Weng (2004):
p minimises Σ (r_ji p_i − r_ij p_j)² with Σ p = 1.

Coupling spreads doubt over every class, the more the more classes there are. So the coupled p are
raised to a power, the one at which held-out samples' labels are right as often as p says.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from tuner._common.arrays import Floats, Ints
from tuner.models.coupling import SUREST, coupled, led_by, prepare_coupling

if TYPE_CHECKING:
    from tuner.models.family import Classifier

NEWTON_STEPS, SETTLED, RIDGE = 100, 1e-6, 1e-9
POWERS, HALVINGS = (0.25, 8.0), 16
MOST_COUPLED, MOST_DECISIONS = 5000, 2**22
COUPLING_CELLS = 2**19  # rows × classes², few enough to stay in cache
FEWEST_ROWS = 64  # at once, since the loops work on whole vectors of them


def pairs_of(classes: int) -> Ints:
    """(class, other class): the number of their pair."""
    table = np.zeros((classes, classes), np.int64)
    table[np.triu_indices(classes, 1)] = np.arange(classes * (classes - 1) // 2)
    return (table + table.T)[~np.eye(classes, dtype=bool)].reshape(classes, -1)


def _newton(pair: Ints, values: Floats, targets: Floats, start: Floats) -> Floats:
    """(slope and offset, pair) of the best sigmoids, all pairs at once."""

    def total(terms: Floats) -> Floats:
        return np.bincount(pair, terms).astype(np.float64)

    def measure(weights: Floats) -> tuple[Floats, Floats]:
        logits = weights[0, pair] * values + weights[1, pair]
        return total(np.logaddexp(0, logits) - targets * logits), logits

    weights, length = start, np.ones(start.shape[1])
    loss, logits = measure(weights)
    for _ in range(NEWTON_STEPS):
        chance = expit(logits)
        miss, bend = chance - targets, chance * (1 - chance)
        g, h = total(miss * values), total(miss)
        a, b, c = total(bend * values**2) + RIDGE, total(bend * values), total(bend) + RIDGE
        step = length * np.stack([c * g - b * h, a * h - b * g]) / np.maximum(a * c - b * b, RIDGE)
        if (step[0] * g + step[1] * h).max() < SETTLED:
            break
        new_loss, new_logits = measure(weights - step)
        better = new_loss < loss
        weights, loss = np.where(better, weights - step, weights), np.minimum(new_loss, loss)
        logits, length = np.where(better[pair], new_logits, logits), np.where(better, 1, length / 2)
    return weights


def _raised(chances: Floats, power: float, dtype: type = np.float64) -> Floats:
    raised: Floats = np.maximum(chances, SUREST**2, dtype=dtype)
    np.exp(power * np.log(raised), out=raised)
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def in_parts(x: Floats, classes: int) -> list[Floats]:
    """Runs of samples whose decisions stay in cache."""
    return np.array_split(x, 1 + len(x) // max(FEWEST_ROWS, COUPLING_CELLS // classes**2))


def winners(decisions: Floats, classes: int) -> Ints:
    """The class that wins most pairs."""
    first, second = np.eye(classes, dtype=np.float32)[np.array(np.triu_indices(classes, 1))]
    return np.asarray(((decisions > 0) @ (first - second) + second.sum(axis=0)).argmax(axis=1))


@dataclass(frozen=True)
class Calibration:
    sigmoids: Floats  # (slope and offset, pair)
    power: float | None = None  # None leaves the coupled probabilities as they are
    leads: bool = False  # whether labels follow the probabilities, and not the other way round

    @classmethod
    def fit(cls, values: Floats, codes: Ints) -> "Calibration":
        """`values` is (sample, other class): the decisions of the pairs with the sample's class."""
        sizes = np.bincount(codes)
        k = len(sizes)
        first = np.arange(k - 1) >= codes[:, None]
        doubt = 1 / (sizes[codes, None] + 2)  # Platt's targets stop short of 0 and 1
        i, j = np.triu_indices(k, 1)
        prior = np.stack([np.zeros(len(i)), np.log((sizes[i] + 1) / (sizes[j] + 1))])
        targets = np.where(first, 1 - doubt, doubt)
        fitted = _newton(pairs_of(k)[codes].ravel(), values.ravel(), targets.ravel(), prior)
        # A pair that does worse than chance says nothing; it must not say the opposite.
        return cls(np.where(fitted[0] > 0, fitted, prior))

    def __call__(self, classifier: "Classifier", x: Floats, classes: int) -> Floats:
        """(sample, class) for scaled samples."""
        chances = self.of(classifier.decide, x, classes)
        return led_by(chances, classifier.predict(x)) if self.follows else chances

    @property
    def follows(self) -> bool:
        """Whether the probabilities give way where they would not favour the label."""
        return bool(self.power) and not self.leads

    def of(self, decide: Callable[[Floats], Floats], x: Floats, classes: int) -> Floats:
        """Whichever class the decisions vote for."""
        return np.concatenate(
            [self.sharpened(decide(one), classes) for one in in_parts(x, classes)]
        )

    def sharpened(self, decisions: Floats, classes: int, dtype: type = np.float64) -> Floats:
        chances = self.coupled(decisions, classes)
        return _raised(chances, self.power, dtype) if self.power else chances

    def coupled(self, decisions: Floats, classes: int) -> Floats:
        """(sample, class) from (sample, pair)."""
        prepare_coupling()
        return coupled(decisions, self.sigmoids, classes)


class HeldOut:
    """What one setting says of each sample when that is held out."""

    def __init__(self, y: Ints, weights: Floats, assessed: Ints, seed: int) -> None:
        """Only some `assessed` rows keep all pairs' decisions, which would fill the memory."""
        self.y, self.weights, self.classes = y, weights, int(y.max()) + 1
        most = min(MOST_COUPLED, MOST_DECISIONS // self.classes**2)
        self._drawn = drawn = np.sort(np.random.default_rng(seed).permutation(assessed)[:most])
        self.votes, self._pairs = np.empty(len(y), np.int64), pairs_of(self.classes)
        self._with_own_class = np.empty((len(y), self.classes - 1))
        self._with_all = np.empty((len(drawn), self._pairs.max() + 1))

    def add(self, rows: Ints, decisions: Floats, votes: Ints) -> None:
        self.votes[rows], kept = votes, np.isin(rows, self._drawn)
        self._with_own_class[rows] = np.take_along_axis(decisions, self._pairs[self.y[rows]], 1)
        self._with_all[np.searchsorted(self._drawn, rows[kept])] = decisions[kept]

    def sigmoids(self) -> Calibration:
        return Calibration.fit(self._with_own_class, self.y)

    def sharpened(self, calibration: Calibration) -> Calibration:
        """For the labels that the samples stand for, and as sure as the votes are right."""
        shares = np.log(np.bincount(self.y, self.weights) / np.bincount(self.y))
        i, j = np.triu_indices(self.classes, 1)
        weighted = Calibration(calibration.sigmoids + np.outer([0, 1], shares[i] - shares[j]), 1.0)
        if self.classes == 2:  # nothing is coupled
            return weighted
        votes, y, weights = self.votes[self._drawn], self.y[self._drawn], self.weights[self._drawn]
        chances, rows = weighted.coupled(self._with_all, self.classes), np.arange(len(y))
        # As Platt's targets do, it stops short of certainty.
        target = (np.average(votes == y, weights=weights) * len(y) + 1) / (len(y) + 2)
        low, high = POWERS
        for _ in range(HALVINGS):
            power = (low * high) ** 0.5
            sure = np.average(led_by(_raised(chances, power), votes)[rows, votes], weights=weights)
            low, high = (power, high) if sure < target else (low, power)
        return replace(weighted, power=power)
