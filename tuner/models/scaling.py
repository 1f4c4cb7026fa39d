"""Standardisation, fitted on training samples alone."""

from dataclasses import dataclass

import numpy as np

from tuner.arrays import Floats


@dataclass(frozen=True)
class Scaler:
    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, x: Floats) -> "Scaler":
        # A constant column's deviation is rounding noise, which must not be blown up.
        return cls(x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0))

    def __call__(self, x: Floats) -> Floats:
        scaled = np.subtract(x, self.mean, order="C")
        scaled /= self.scale
        return scaled
