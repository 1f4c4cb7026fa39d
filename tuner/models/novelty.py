"""How unlike the training samples a sample is.

It is the distance, in standardised features, to the nearest training sample, in units of the 95th
percentile of that distance for training samples that are held out. Above 1 is unusual.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tuner._common.arrays import Floats, Ints, Singles, in_turns
from tuner.models.svm.nearest import nearest_distances

REFERENCES, PERCENTILE = 2000, 95
NEAREST = 1e-3  # training samples that are all copies still have a unit


@dataclass(frozen=True)
class Novelty:
    references: Floats  # scaled training samples
    unit: float

    @classmethod
    def fit(
        cls, x: Floats, codes: Ints, folds: Iterable[tuple[Ints, Ints]], seed: int
    ) -> "Novelty":
        chosen = in_turns(codes, seed)[:REFERENCES]  # so that a rare class does not seem unknown
        held = [
            nearest_distances(x[np.intersect1d(chosen, train)], x[test]) for train, test in folds
        ]
        return cls(x[chosen], max(NEAREST, float(np.percentile(np.concatenate(held), PERCENTILE))))

    def __call__(self, x: Floats) -> Singles:
        return nearest_distances(self.references, x) / np.float32(self.unit)
