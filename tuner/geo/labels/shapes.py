"""Polygons and points as labels. A polygon labels the pixels whose centres it holds."""

import json
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError
from tuner.geo.io.gdal import anywhere
from tuner.geo.io.grid import Grid, extent_text
from tuner.geo.io.vectors import AS_THE_SCENE, Vectors, in_pixels
from tuner.geo.labels.pixels import NO_PIXELS, Labels, Neighbours, Pixels, linked

NOBODY = -1
POINT, LINE, POLYGON = range(3)
NEAR = 3.0  # pixels between two parts of a feature, as across a road
NEAR_SHARE = 0.5  # or so much of the smaller part's width, if that is more


class OutsideError(InputError):
    """No label lies on the scene."""


def _holds_a_centre(polygons: Array) -> Mask:
    """Whether each polygon, in columns and rows, holds the centre of any pixel."""
    holds = np.zeros(len(polygons), bool)
    solid = np.flatnonzero(~shapely.is_empty(polygons))
    inner = np.floor(shapely.get_coordinates(shapely.point_on_surface(polygons[solid]))) + 0.5
    holds[solid] = shapely.contains_xy(polygons[solid], inner)
    for number in solid[~holds[solid]]:  # the small and the thin ones
        left, top, right, bottom = polygons[number].bounds
        cols, rows = (
            np.arange(np.ceil(a - 0.5), b - 0.5) + 0.5 for a, b in ((left, right), (top, bottom))
        )
        shapely.prepare(polygons[number])
        holds[number] = any(shapely.contains_xy(polygons[number], cols, row).any() for row in rows)
    return holds


def _shrunk(polygons: Array, distance: Floats) -> Array:
    """`distance` is in columns and in rows, which differ where pixels are not square."""
    round_ = shapely.transform(polygons, lambda xy: xy / distance)
    return np.asarray(shapely.transform(shapely.buffer(round_, -1), lambda xy: xy * distance))


class _Burner:
    def __init__(self, shapes: Array, units: Ints, codes: Ints) -> None:
        order = np.argsort(codes[units], kind="stable")
        self._shapes, self._units = shapes[order], units[order]
        self._bounds = shapely.bounds(self._shapes).reshape(-1, 4)

    def __call__(self, strip: Window) -> tuple[Ints, Ints, Ints]:
        """Covered positions, and at each the units of the highest class and of the lowest."""
        top, bottom = strip.row_off, strip.row_off + strip.height
        near = np.flatnonzero((self._bounds[:, 1] <= bottom) & (self._bounds[:, 3] >= top))
        if len(near) == 0:
            return NO_PIXELS
        left = max(0, int(self._bounds[near, 0].min()) - 1)
        size = strip.height, min(strip.width, int(self._bounds[near, 2].max()) + 1) - left
        shapes = map(json.loads, shapely.to_geojson(self._shapes[near]))
        pairs = list(zip(shapes, self._units[near].tolist(), strict=True))
        where = Affine.translation(left, top)
        with anywhere():
            last, first = (
                rasterize(ordered, size, fill=NOBODY, transform=where, dtype="int32")
                for ordered in (pairs, pairs[::-1])
            )
        rows, cols = np.nonzero(last != NOBODY)
        positions = (rows + top) * strip.width + cols + left
        return positions, last[rows, cols].astype(np.int64), first[rows, cols].astype(np.int64)


def _single_parts(shapes: Array) -> tuple[Array, Ints]:
    """The polygons, lines and points that the shapes consist of, and the shape of each."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, inner = shapely.get_parts(parts, return_index=True)
        owners = owners[inner]
    solid = ~shapely.is_empty(parts)
    return parts[solid], owners[solid]


def _near_parts(parts: Array, owners: Ints) -> Ints:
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


def _within(placed: Array, units: Ints, grid: Grid) -> tuple[Array, Ints]:
    """The single parts of the shapes, cut to the grid, and their units."""
    frame = shapely.box(0, 0, grid.width - 1e-9, grid.height - 1e-9)
    crossing, inside = ~shapely.covers(frame, placed), placed.copy()
    inside[crossing] = shapely.intersection(placed[crossing], frame)
    inside[shapely.get_dimensions(inside) < shapely.get_dimensions(placed)] = None  # only touching
    parts, owner = _single_parts(inside)
    return parts, units[owner]


def _separated(vectors: Vectors, crs: Any, grid: Grid) -> tuple[Vectors, Ints]:
    """With a row for each of a feature's far-apart parts; and the row that each came from."""
    rows = np.arange(len(vectors.shapes))
    parts, owners = _single_parts(vectors.shapes)
    several = np.bincount(owners)[owners] > 1
    if not several.any():
        return vectors, rows
    parts, owners = parts[several], owners[several]
    pieces = _near_parts(in_pixels(parts, crs, grid), owners)
    order, first = np.argsort(pieces, kind="stable"), np.unique(pieces, return_index=True)[1]
    shapes = shapely.geometrycollections(parts[order], indices=pieces[order])
    for dimension, collect in (POINT, shapely.multipoints), (POLYGON, shapely.multipolygons):
        alike = np.bincount(pieces, shapely.get_dimensions(parts) != dimension) == 0
        if len(members := order[alike[pieces[order]]]):
            collect(parts[members], indices=pieces[members], out=shapes)
    counts = np.bincount(owners[first], minlength=len(rows))
    rows = np.repeat(rows, np.maximum(counts, 1))
    separate = vectors.take(rows)
    separate.shapes[counts[rows] > 1] = shapes[counts[owners[first]] > 1]
    return separate, rows


class ShapeLabels(Labels):
    def __init__(
        self,
        vectors: Vectors,
        labels: Array,
        groups: Array | None,
        grid: Grid,
        shrink: str | None,
        join_touching: bool = False,
        continuous: bool = False,
    ) -> None:
        """`labels` has "" for a feature to leave out.

        With `join_touching`, units of one class on neighbouring pixels are one group.
        """
        self.path, self._grid, self.crs = vectors.table.path, grid, vectors.crs_on(grid)
        self._counts: Counter[str] = Counter()
        shapeless = shapely.is_missing(vectors.shapes) | shapely.is_empty(vectors.shapes)
        self._counts["features without a geometry are left out"] = int(shapeless.sum())
        classless = ~shapeless & (labels == "")
        self._counts[f"features without a {'value' if continuous else 'class'} are left out"] = int(
            classless.sum()
        )
        self.vectors, self._features = _separated(vectors, self.crs, grid)
        labels = labels[self._features]
        self._groups = None if groups is None else groups[self._features]
        used = np.flatnonzero(~shapeless[self._features] & (labels != ""))
        if len(used) == 0:
            raise OutsideError(f"{self.path} has no feature with both a geometry and a label.")
        self._codes, texts = pd.factorize(labels)
        self.texts: list[str] = list(texts)

        parts, units = self._on_grid(self.vectors.shapes[used], used)
        points = shapely.get_dimensions(parts) == POINT
        self.noun = "point" if points.all() else "polygon"
        outside = len(used) - len(np.unique(units))
        self._counts[f"{self.noun}s outside the scene are left out"] = outside
        cols, rows = np.floor(shapely.get_coordinates(parts[points])).astype(np.int64).T
        self._points = Pixels(rows * grid.width + cols, self._codes[units[points]], units[points])
        self._parts, self._units = parts, units
        self._whole = _Burner(parts[~points], units[~points], self._codes)
        self._links: list[Ints] = []
        self._burner = self._prepare(parts[~points], units[~points], shrink)
        self._neighbours = Neighbours(grid.width, len(texts)) if join_touching else None
        self._shrinks, self.continuous = bool(shrink), continuous

    def _on_grid(self, shapes: Array, units: Ints) -> tuple[Array, Ints]:
        """The single parts of the shapes, in columns and rows and cut to the grid; their units."""
        parts, units = _within(in_pixels(shapes, self.crs, self._grid), units, self._grid)
        if len(parts) == 0:
            crs = None if self.vectors.crs is AS_THE_SCENE else self.crs
            raise OutsideError(
                f"{self.path} lies outside the scene: it covers "
                f"{extent_text(shapely.total_bounds(shapes), crs)}, and the scene "
                f"{self._grid.extent}. Check the files; if the labels' CRS is wrong, give --crs."
            )
        return parts, units

    def covering(self, grid: Grid, other: Grid) -> _Burner:
        """What of the shapes lies on their own `grid`, burnt on the `other` one."""
        placed = in_pixels(shapely.transform(self._parts, grid.place), grid.crs, other)
        return _Burner(*_within(placed, self._units, other), self._codes)

    def _prepare(self, parts: Array, units: Ints, shrink: str | None) -> _Burner:
        """Shrink the polygons. One that then holds no pixel's centre gives its innermost pixel."""
        flat = shapely.get_dimensions(parts) == POLYGON
        inner = parts.copy()
        if shrink:
            inner[flat] = _shrunk(parts[flat], self._grid.pixels_along(shrink))
        holds = ~flat
        holds[flat] = _holds_a_centre(inner[flat])
        lacking = np.flatnonzero(~np.isin(units, units[holds]))
        lacking = lacking[np.argsort(-shapely.area(parts[lacking]), kind="stable")]
        small = lacking[np.unique(units[lacking], return_index=True)[1]]
        inner[small] = shapely.get_point(shapely.maximum_inscribed_circle(parts[small], 0.1), 0)
        holds[small] = True
        self._counts["polygons too small to hold a pixel's centre give one pixel each"] = len(small)
        return _Burner(inner[holds], units[holds], self._codes)

    def _points_in(self, strip: Window) -> Pixels:
        rows = self._points.positions // self._grid.width - strip.row_off
        return self._points.take((rows >= 0) & (rows < strip.height))

    def covered(self, strip: Window) -> Ints:
        found = self._whole(strip)[0], self._burner(strip)[0], self._points_in(strip).positions
        return np.concatenate(found)

    def pixels(self, strip: Window) -> Pixels:
        positions, last, first = self._burner(strip)
        agreed = self._codes[last] == self._codes[first]
        self._counts["pixels in polygons of different classes are left out"] += int((~agreed).sum())
        self._links.append(np.unique(np.stack([last, first])[:, agreed & (last != first)], axis=1))
        burnt = Pixels(positions, self._codes[last], last).take(agreed)
        points = self._points_in(strip)
        if len(points.units):  # what shares a pixel is one group
            both = Pixels.join([burnt.take(np.isin(burnt.positions, points.positions)), points])
            _, first, same = np.unique(both.positions, return_index=True, return_inverse=True)
            self._links.append(np.stack([both.units, both.units[first[same]]]))
        found = [burnt, points]
        if self._neighbours:  # polygons that touch are one field, however far they shrink
            whole, units, _ = self._whole(strip) if self._shrinks else NO_PIXELS
            unshrunk = Pixels(whole, self._codes[units], units)
            self._links.append(self._neighbours(Pixels.join([*found, unshrunk])))
        return Pixels.join(found)

    def values(self, pixels: Pixels) -> Array:
        if self.continuous:
            return np.array([text or "nan" for text in self.texts], float)[
                self._codes[pixels.units]
            ]
        return super().values(pixels)

    def settle(self, pixels: Pixels) -> tuple[Pixels, Array]:
        ids = self.vectors.table.lines
        names, links = ids.astype(str).astype(object), [*self._links]
        part = np.arange(len(ids)) - np.searchsorted(self._features, self._features)
        names[part > 0] += "." + (part[part > 0] + 1).astype(str).astype(object)
        if self._groups is not None:
            named = np.flatnonzero(pd.notna(self._groups))
            names = np.where(pd.notna(self._groups), self._groups, "#" + names)
            _, first, same = np.unique(names[named], return_index=True, return_inverse=True)
            links.append(np.stack([named, named[first[same]]]))
        return pixels, names[linked(len(ids), links)][pixels.units]

    def shapes(self, pixels: Pixels) -> tuple[Array, Array]:
        units = np.unique(pixels.units)
        return self.vectors.table.lines[units], self.vectors.shapes[units]

    @property
    def notes(self) -> list[str]:
        return [f"{self.path.name}: {what}: {n:,}." for what, n in self._counts.items() if n]
