"""Which spatial context a job's labels can support, and how far that lets a prediction see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tuner._common.arrays import Floats, Ints
from tuner.geo.features.context import MARGIN, RADIUS

NEAREST, CLOSE, MANY = 8, 3, 0.1  # samples; pixels; and a share of the samples


def sees_edges(places: Floats, codes: Ints) -> bool:
    """Whether the labels show what lies where classes meet.

    Scattered points and whole maps do. Polygons drawn inside pure patches do not: a model of
    neighbourhoods that is trained on them scores well on them, and maps every edge badly.
    """
    if len(codes) <= NEAREST:
        return False
    tree, mixed = KDTree(places), np.zeros(len(codes), bool)
    for count, within in (NEAREST, np.inf), ((2 * CLOSE + 1) ** 2, CLOSE + 0.5):
        found = tree.query(places, count + 1, p=np.inf, distance_upper_bound=within)[1]
        others = np.append(codes, -1)[found]
        mixed |= ((others != codes[:, None]) & (others >= 0)).any(axis=1)
    # A class that holds nearly all the points would have few neighbours of another.
    return bool(max(mixed.mean(), pd.Series(mixed).groupby(codes).mean().median()) > MANY)


@dataclass(frozen=True)
class Reach:
    """The context that a job may choose."""

    margin: int  # of the job's own features
    means: bool
    smoothing: bool

    def __bool__(self) -> bool:
        return self.means or self.smoothing

    @property
    def pixels(self) -> int:
        return self.margin + MARGIN * self.means + RADIUS * self.smoothing

    def narrowing(self) -> Iterator["Reach"]:
        """Itself, and then less and less. The last has no context."""
        fewer = replace(self, means=False)
        yield from dict.fromkeys([self, fewer, replace(fewer, smoothing=False)])

    def note(self, wanted: "Reach", cause: str) -> list[str]:
        lost = "Neighbourhood means were" if self else "Spatial context was"
        return [f"{lost} not tried: a buffer of {wanted.pixels} pixels {cause}."] * (self != wanted)
