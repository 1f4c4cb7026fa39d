"""How unlike the training samples a sample is.

It is the distance, in standardised features, to the nearest training sample, in units of the 95th
percentile of that distance for training samples that are held out. Above 1 is unusual.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner.arrays import Floats, Ints, Singles
from tuner.compiled import compiled
from tuner.models.svm import simd
from tuner.models.svm.kernels import TILE, aligned, tile, to_panels

REFERENCES, PERCENTILE = 2000, 95
FARTHEST = 1e15  # its square, summed over features, stays within float32
NEAREST = 1e-3  # training samples that are all copies still have a unit


@compiled
def _squares(references: Singles, panels: Singles, out: Singles) -> None:
    depth, last = references.shape[1], len(references) - 1
    for panel in range(len(panels)):
        best = simd.splat(np.inf, out)
        for r in range(0, len(references), TILE):
            at = (
                r * depth,
                min(r + 1, last) * depth,
                min(r + 2, last) * depth,
                min(r + 3, last) * depth,
                min(r + 4, last) * depth,
                min(r + 5, last) * depth,
            )
            sums = tile(True, references, at, panels, panel * depth * simd.LANES, depth)
            for row in range(TILE):
                best = simd.minimum(best, sums[row])
        simd.store(out, panel * simd.LANES, best)


def _nearest(references: Floats, x: Floats) -> Singles:
    rows = np.zeros((simd.padded(len(x)), x.shape[1]), np.float32)
    rows[: len(x)] = x.clip(-FARTHEST, FARTHEST)
    squares = aligned((len(rows),), np.float32)
    _squares(np.array(references, np.float32, order="C"), to_panels(rows), squares)
    return np.sqrt(squares[: len(x)])


@dataclass(frozen=True)
class Novelty:
    references: Floats  # scaled training samples
    unit: float

    @classmethod
    def fit(
        cls, x: Floats, codes: Ints, folds: Iterable[tuple[Ints, Ints]], seed: int
    ) -> "Novelty":
        # The classes take turns, so that a rare one is not taken for something unknown.
        order = np.random.default_rng(seed).permutation(len(x))
        turn = pd.Series(order).groupby(codes[order]).cumcount()
        chosen = order[np.argsort(turn, kind="stable")[:REFERENCES]]
        held = [_nearest(x[np.intersect1d(chosen, train)], x[test]) for train, test in folds]
        return cls(x[chosen], max(NEAREST, float(np.percentile(np.concatenate(held), PERCENTILE))))

    def __call__(self, x: Floats) -> Singles:
        return _nearest(self.references, x) / np.float32(self.unit)
