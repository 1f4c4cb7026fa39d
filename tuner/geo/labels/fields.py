"""A raster as labels. Its units are fields: 8-connected pixels of one class."""

import math

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window
from scipy import ndimage

from tuner._common.arrays import Array, Ints
from tuner.geo.labels.pixels import Labels, Pixels, linked
from tuner.geo.maps.classmap import NO_CLASS, ClassMap


class FieldLabels(Labels):
    continuous = False
    noun = "field"

    def __init__(self, source: ClassMap, labels: Array, shrink: str | None) -> None:
        """`labels` has the class of each of the source's codes, or "" to leave it out."""
        self.path, self.source, self.crs = source.path, source, source.grid.crs
        codes, texts = pd.factorize(np.array([label or None for label in labels], object))
        self.texts: list[str] = list(texts)
        self.codes = np.append(codes, NO_CLASS).astype(np.int16)
        cols, rows = source.grid.pixels_along(shrink) if shrink else (0, 0)
        # A centre is half a pixel from its own edge.
        self._reach = math.ceil(rows - 0.5), math.ceil(cols - 0.5)
        self._count, self._links = 0, list[Ints]()
        self._above: tuple[Array, Ints] | None = None
        self._shrunk = 0

    def _read(self, top: int, bottom: int) -> Array:
        window = Window(0, top, self.source.grid.width, bottom - top)
        return self.codes[self.source.read(window)]

    def covered(self, strip: Window) -> Ints:
        codes = self._read(strip.row_off, strip.row_off + strip.height)
        return np.flatnonzero(codes != NO_CLASS) + int(strip.row_off * strip.width)

    def _number(self, codes: Array) -> Ints:
        """Number the strip's fields, and link them to those that they continue."""
        units = np.zeros(codes.shape, np.int64)
        for code, box in enumerate(ndimage.find_objects(codes + 1)):
            if box:
                members = codes[box] == code
                numbers, count = ndimage.label(members, np.ones((3, 3)))
                np.add(numbers, self._count - 1, out=units[box], where=members)
                self._count += count
        if self._above:
            left, right, middle = slice(None, -1), slice(1, None), slice(None)
            for up, down in (left, right), (middle, middle), (right, left):
                same = (self._above[0][up] == codes[0, down]) & (codes[0, down] != NO_CLASS)
                self._links.append(np.stack([self._above[1][up], units[0, down]])[:, same])
        self._above = codes[-1].copy(), units[-1].copy()
        return units

    def pixels(self, strip: Window) -> Pixels:
        top = max(0, strip.row_off - self._reach[0])
        bottom = min(self.source.grid.height, strip.row_off + strip.height + self._reach[0])
        wide, asked = self._read(top, bottom), slice(strip.row_off - top, None)
        codes = wide[asked][: strip.height]
        units, keep = self._number(codes), codes != NO_CLASS
        if any(self._reach):
            size = [2 * reach + 1 for reach in self._reach]
            inner = ndimage.minimum_filter(wide, size) == ndimage.maximum_filter(wide, size)
            self._shrunk += int((keep & ~inner[asked][: strip.height]).sum())
            keep &= inner[asked][: strip.height]
        positions = np.flatnonzero(keep) + strip.row_off * strip.width
        return Pixels(positions, codes[keep].astype(np.int64), units[keep])

    def settle(self, pixels: Pixels) -> tuple[Pixels, Array]:
        fields = pd.factorize(linked(self._count, self._links)[pixels.units])[0] + 1
        return pixels._replace(units=fields), fields.astype(str).astype(object)

    def shapes(self, pixels: Pixels) -> tuple[Ints, Array]:
        """A field is drawn as its pixels that are samples."""
        order = np.argsort(pixels.units, kind="stable")
        rows, cols = np.divmod(pixels.positions[order], self.source.grid.width)
        ids, starts = np.unique(pixels.units[order], return_index=True)
        boxes = np.split(shapely.box(cols, rows, cols + 1, rows + 1), starts[1:])
        parts, owner = shapely.get_parts(
            [shapely.union_all(field) for field in boxes], return_index=True
        )
        outlines = shapely.multipolygons(shapely.simplify(parts, 0), indices=owner)
        return ids, shapely.transform(outlines, self.source.grid.place)

    @property
    def notes(self) -> list[str]:
        note = f"{self.path.name}: shrinking leaves out {self._shrunk:,} pixels near fields' edges."
        return [note] if self._shrunk else []
