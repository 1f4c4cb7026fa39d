"""A raster of a quantity as labels, such as canopy heights from lidar."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.data.fills import LIKELY_FILLS, marked_fills
from tuner.data.quantities import is_continuous
from tuner.data.samples import usable
from tuner.geo.io.grid import Grid
from tuner.geo.io.raster import USUAL_FILLS, Raster
from tuner.geo.labels.pixels import Pixels

BLOCKS, LEAST_SIDE = 450, 8  # enough to hold a quarter out; and pixels, since neighbours are alike
GLANCE = 500  # pixels each way


def holds_quantity(path: Path) -> bool:
    raster = Raster(path, USUAL_FILLS)
    shape = min(GLANCE, raster.grid.height), min(GLANCE, raster.grid.width)
    values = marked_fills(raster.overview(shape).reshape(-1, 1)).ravel()
    scaled = raster.count == 1 and raster.declares_scale(0)
    return raster.count == 1 and (scaled or is_continuous(values[usable(values)]))


def _check_background(raster: Raster) -> None:
    """Ask about a value far above the rest that may stand for no label, as 255 may."""
    *_, second, top = -math.inf, -math.inf, *raster.glance()
    if top in (255, *LIKELY_FILLS) and top > max(0, 2 * second):
        raise InputError(
            f"{raster.path} declares no nodata, and {top:g} lies far above its other values. If "
            f"it means unlabelled, say --ignore {top:g}; if it is a value, say --ignore none."
        )


class SurfaceLabels:
    """It has no fields, so its groups are blocks. A finer raster is averaged over each pixel."""

    noun, continuous = "block", True

    def __init__(self, path: Path, grid: Grid, owner: Path, ignore: Sequence[str] | None) -> None:
        self.path, self.crs, self.texts = path, grid.crs, [""]
        self._raster, self._grid = Raster(path, USUAL_FILLS), grid
        self._ignored = pd.to_numeric(list(ignore or ()), errors="coerce")
        if self._raster.count != 1:
            raise InputError(f"{path} has {self._raster.count} bands. Name one: {path.name}#1")
        if ignore is None and not self._raster.declares_nodata:
            _check_background(self._raster)
        self._raster.align(grid, owner, averaged=True)
        self.notes: list[str] = []

    def _read(self, strip: Window) -> Floats:
        return self._raster.read(strip).ravel()

    def covered(self, strip: Window) -> Ints:
        values = self._read(strip)
        given = np.isfinite(values) & ~np.isin(values, self._ignored)
        return np.flatnonzero(given) + int(strip.row_off * strip.width)

    def pixels(self, strip: Window) -> Pixels:
        positions = self.covered(strip)
        return Pixels(positions, *np.zeros((2, len(positions)), np.int64))

    def values(self, pixels: Pixels) -> Floats:
        found = np.empty(len(pixels.positions))
        for strip in self._grid.strips():
            local = pixels.positions - strip.row_off * strip.width
            if (inside := (local >= 0) & (local < strip.height * strip.width)).any():
                found[inside] = self._read(strip)[local[inside]]
        return found

    def settle(self, pixels: Pixels) -> tuple[Pixels, Array]:
        rows, cols = np.divmod(pixels.positions, self._grid.width)
        area = int(np.ptp(rows) + 1) * int(np.ptp(cols) + 1)
        side = max(LEAST_SIDE, math.isqrt(area // BLOCKS))
        units = pd.factorize(rows // side * self._grid.width + cols // side)[0] + 1
        return pixels._replace(units=units), units.astype(str).astype(object)

    def shapes(self, pixels: Pixels) -> tuple[Array, Array]:
        """A block is drawn as the bounds of its samples."""
        rows, cols = np.divmod(pixels.positions, self._grid.width)
        blocks = pd.DataFrame({"col": cols, "row": rows}).groupby(pixels.units)
        boxes = shapely.box(*blocks.min().to_numpy().T, *blocks.max().to_numpy().T + 1)
        return np.unique(pixels.units), shapely.transform(boxes, self._grid.place)
