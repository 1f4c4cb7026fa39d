"""Which labels are near copies of each other, and which parts of one feature are not."""

import numpy as np
import pandas as pd
import shapely

from tuner._common.arrays import Array, Ints
from tuner.geo.labels.pixels import NO_PIXELS, Pixels, linked

NEAR = 3.0  # pixels between two parts of a feature, as across a road
NEAR_SHARE = 0.5  # or so much of the smaller part's width, if that is more


class Neighbours:
    """Finds the units of one class whose pixels touch, strip by strip from the top."""

    def __init__(self, width: int, classes: int) -> None:
        self._width, self._classes, self._above = width, classes, NO_PIXELS

    def __call__(self, pixels: Pixels) -> Ints:
        """(2, pair) of units."""
        if len(pixels.units) == 0:
            return np.zeros((2, 0), np.int64)
        both = Pixels.join([self._above, pixels])
        rows, cols = np.divmod(both.positions, self._width)
        self._above = both.take(rows == rows.max())
        stride = self._width + 1  # the spare column keeps a row's end from the next row's start
        keys = (rows * stride + cols) * self._classes + both.codes
        order = np.argsort(keys, kind="stable")
        keys, units, links = keys[order], both.units[order], []
        for step in 0, 1, stride - 1, stride, stride + 1:
            wanted = keys + step * self._classes
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            touching = (keys[found] == wanted) & (units[found] != units)
            links.append(np.stack([units[touching], units[found[touching]]]))
        return np.unique(np.hstack(links), axis=1)


def single_parts(shapes: Array) -> tuple[Array, Ints]:
    """The polygons, lines and points that the shapes consist of, and the shape of each."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, inner = shapely.get_parts(parts, return_index=True)
        owners = owners[inner]
    solid = ~shapely.is_empty(parts)
    return parts[solid], owners[solid]


def near_parts(parts: Array, owners: Ints) -> Ints:
    """A number for each part, which the near parts of one owner share. Lengths are in pixels."""
    several = np.flatnonzero(np.bincount(owners)[owners] > 1)
    reach = np.maximum(NEAR, NEAR_SHARE * np.sqrt(shapely.area(parts[several])))
    tree = shapely.STRtree(parts[several])
    boxes = shapely.bounds(parts[several]).reshape(-1, 4) + np.outer(reach, [-1, -1, 1, 1])
    a, b = tree.query(shapely.box(*boxes.T))
    rivals = (a != b) & (owners[several[a]] == owners[several[b]]) & (reach[a] <= reach[b])
    small, large = several[a[rivals]], several[b[rivals]]
    shapely.prepare(parts[large])
    near = shapely.dwithin(parts[large], parts[small], reach[a[rivals]])
    return pd.factorize(linked(len(parts), [np.stack([small, large])[:, near]]))[0]
