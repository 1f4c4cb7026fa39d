"""Each sample's distance to the nearest of some others, from the RBF kernel's tiles."""

import numpy as np

from tuner._common.arrays import Floats, Ints, Singles
from tuner._common.compiled import compiled
from tuner.models.svm import simd
from tuner.models.svm.kernels import SQUARES, TILE, aligned, tile, tile_offsets, to_panels

FARTHEST = 1e15  # its square, summed over features, stays within float32


@compiled
def _squares(references: Singles, counting: Ints, panels: Singles, out: Singles) -> None:
    count, depth = references.shape
    for panel in range(len(panels)):
        best = simd.splat(np.inf, out)
        for first in range(0, count, TILE):
            at = tile_offsets(counting, first, count, depth)
            sums = tile(SQUARES, references, at, panels, panel * depth * simd.LANES, depth)
            for row in range(TILE):
                best = simd.minimum(best, sums[row])
        simd.store(out, panel * simd.LANES, best)


def nearest_distances(references: Floats, x: Floats) -> Singles:
    rows = np.zeros((simd.padded(len(x)), x.shape[1]), np.float32)
    rows[: len(x)] = x.clip(-FARTHEST, FARTHEST)
    squares = aligned((len(rows),), np.float32)
    _squares(
        np.array(references, np.float32, order="C"),
        np.arange(len(references)),
        to_panels(rows),
        squares,
    )
    return np.sqrt(squares[: len(x)])
