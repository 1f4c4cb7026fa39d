"""A grid of pixels: its windows, where it lies, and the true size of its pixels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rasterio import warp
from rasterio.errors import RasterioError
from rasterio.transform import Affine
from rasterio.windows import Window, subdivide
from scipy.ndimage import map_coordinates

from tuner._common.arrays import Array, Floats, Ints
from tuner.data.places import AREAS, LENGTHS, measure
from tuner.geo.io.gdal import as_rasterio_errors

GEOCENTRIC = "EPSG:4978"
NODES = 129  # each way, at which the area of a pixel is measured
TRUE_ENOUGH = 0.005  # a projection such as UTM keeps its round figures
STRIP_PIXELS = 2**22


def is_located(crs: Any) -> bool:
    return bool(crs) and (crs.is_geographic or crs.is_projected)


def reproject(source: Any, target: Any, xy: Floats) -> Floats:
    """(point, x, y and any z) in another CRS. Not finite where a point has no place there."""
    if source == target or len(xy) == 0:
        return xy
    try:
        with as_rasterio_errors():
            return np.column_stack(warp.transform(source, target, *xy.T))
    except RasterioError:
        return np.full_like(xy, np.inf)


def extent_text(bounds: Any, crs: Any) -> str:
    left, bottom, right, top = (f"{edge:.8g}" for edge in bounds)
    code = crs.to_authority() if crs else None
    name = ":".join(code) if code else "its own CRS" if crs else "no CRS"
    return f"x {left} to {right}, y {bottom} to {top} ({name})"


@dataclass(frozen=True)
class Grid:
    crs: Any
    transform: Affine
    width: int
    height: int

    def windows(self, rows: int, cols: int) -> list[Window]:
        return list(subdivide(Window(0, 0, self.width, self.height), rows, cols))

    def cut(self, window: Window) -> "Grid":
        transform = self.transform @ Affine.translation(window.col_off, window.row_off)
        return Grid(self.crs, transform, window.width, window.height)

    def strips(self) -> list[Window]:
        return self.windows(max(1, STRIP_PIXELS // self.width), self.width)

    def place(self, pixels: Array) -> Floats:
        """(point, x and y) from (point, column and row)."""
        return np.column_stack(self.transform @ tuple(pixels.T))

    def centres(self, positions: Ints) -> Floats:
        """A pixel's position is row × width + column."""
        return self.place(np.column_stack(np.divmod(positions, self.width)[::-1]) + 0.5)

    def to_pixels(self, xy: Floats, crs: Any) -> Floats:
        """(point, column and row) from coordinates in `crs`."""
        xy = reproject(crs, self.crs, xy) if is_located(self.crs) else xy
        with np.errstate(invalid="ignore"):
            return np.column_stack(~self.transform @ tuple(xy.T))

    def _lattice(self, nodes: int) -> Floats:
        cols, rows = (np.linspace(0, size, nodes) for size in (self.width, self.height))
        return np.stack(np.meshgrid(cols, rows), axis=-1).reshape(-1, 2)

    @property
    def extent(self) -> str:
        corners = self.place(self._lattice(2))
        return extent_text((*corners.min(axis=0), *corners.max(axis=0)), self.crs)

    def corners_in(self, other: "Grid") -> Floats:
        """This grid's corners as columns and rows of `other`."""
        return other.to_pixels(self.place(self._lattice(2)), self.crs)

    def outline_in(self, other: "Grid") -> Floats:
        """Points all over this grid, as columns and rows of `other`, where its edges may bend."""
        return other.to_pixels(
            self.place(self._lattice(2 if self.crs == other.crs else 17)), self.crs
        )

    def overlaps(self, other: "Grid") -> bool:
        def reaches(a: Grid, b: Grid) -> bool:
            corners = a.corners_in(b)
            return bool(((corners.max(0) > 0) & (corners.min(0) < (b.width, b.height))).all())

        # A world map's corners mean nothing in a local CRS, but the other way round they do.
        return reaches(self, other) or reaches(other, self)

    def holds(self, other: "Grid") -> bool:
        """Whether `other` lies within this grid, give or take a pixel."""
        corners = other.corners_in(self)
        return bool(((corners >= -1) & (corners <= (self.width + 1, self.height + 1))).all())

    def share_in(self, other: "Grid") -> float:
        """The share of this grid's area that lies within `other`, to about a percent."""
        places = other.to_pixels(self.place(self._lattice(NODES)), self.crs)
        edge = np.array([other.width, other.height])
        return float(((places >= -0.01) & (places <= edge + 0.01)).all(axis=1).mean())

    def covers_same(self, other: "Grid", pixels: float) -> bool:
        """Whether the corners of the two are within so many of `other`'s pixels."""
        return self.crs == other.crs and bool(
            np.abs(self.corners_in(other) - other._lattice(2)).max() <= pixels
        )

    def _sides(self, pixels: Floats) -> tuple[Floats, Floats]:
        """The two sides of the pixels there, as vectors in metres. NaN off the Earth."""
        steps = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]]) / 10
        xy = self.place((pixels + steps[:, None]).reshape(-1, 2))
        ends = reproject(self.crs, GEOCENTRIC, np.column_stack([xy, np.zeros(len(xy))]))
        ends = np.where(np.isfinite(ends), ends, np.nan).reshape(4, -1, 3)
        return 10 * (ends[1] - ends[0]), 10 * (ends[3] - ends[2])

    @property
    def _metres(self) -> float:
        """In one unit of a projected CRS."""
        return float(self.crs.linear_units_factor[1]) if self.crs and self.crs.is_projected else 1.0

    @cached_property
    def pixel_size(self) -> Floats:
        """Width and height on the ground at the centre: in metres, or in units if it has no CRS."""
        t = self.transform
        nominal: Floats = self._metres * np.array([math.hypot(t.a, t.d), math.hypot(t.b, t.e)])
        if not is_located(self.crs):
            return nominal
        true = np.linalg.norm(
            self._sides(np.array([[self.width, self.height]]) / 2), axis=2
        ).ravel()
        return np.asarray(np.where(np.abs(true / nominal - 1) > TRUE_ENOUGH, true, nominal))

    @cached_property
    def _areas(self) -> Floats | float:
        nominal = float(abs(self.transform.determinant)) * self._metres**2
        if not is_located(self.crs):
            return nominal
        inside = self._lattice(NODES).clip(0.5, (self.width - 0.5, self.height - 0.5))
        true = np.linalg.norm(np.cross(*self._sides(inside)), axis=1).reshape(NODES, NODES)
        if not (np.abs(true / nominal - 1) > TRUE_ENOUGH).any():
            return nominal
        return np.asarray(np.nan_to_num(true, nan=np.nanmean(true)))

    @property
    def has_equal_areas(self) -> bool:
        return isinstance(self._areas, float)

    def areas(self, positions: Ints) -> Floats:
        """The pixels' areas on the ground in square metres, or in square units without a CRS."""
        if self.has_equal_areas:
            return np.broadcast_to(self._areas, positions.shape)
        nodes = np.add(np.divmod(positions, self.width), 0.5) / [[self.height], [self.width]]
        return np.asarray(map_coordinates(self._areas, nodes * (NODES - 1), order=1))

    @property
    def area_unit(self) -> tuple[str, float]:
        """The unit in which areas are reported, and its size."""
        return ("ha", 1e4) if is_located(self.crs) else ("square units", 1.0)

    def pixels_along(self, length: str) -> Floats:
        """A length in columns and in rows."""
        size, in_pixels = measure(length, LENGTHS)
        return np.full(2, size) if in_pixels else size / self.pixel_size

    def pixels_within(self, area: str) -> int:
        """The fewest pixels that cover an area."""
        size, in_pixels = measure(area, AREAS)
        return math.ceil(round(size if in_pixels else size / float(self.pixel_size.prod()), 6))
