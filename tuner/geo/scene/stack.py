"""The files of a scene as one stack of bands on one grid."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations, groupby
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window, subdivide

from tuner._common.arrays import Floats, Mask
from tuner._common.errors import InputError, listed
from tuner._common.files import split_part
from tuner.geo.features.recipe import Recipe, named_layers
from tuner.geo.io.raster import USUAL_FILLS, Raster
from tuner.geo.scene.bands import QUALITY, FileBand, cloud_rule, describe_bands, reasons_to_omit
from tuner.geo.scene.dates import DATE, date_files, find_time, read_dates
from tuner.geo.scene.layers import (
    FEWEST_DATES,
    File,
    Layer,
    find_layers,
    found_times,
    main_files,
    match_layers,
)
from tuner.geo.scene.masks import CLEAR, Masks
from tuner.geo.scene.products import metadata_files
from tuner.geo.scene.roles import TERRAIN, Clouds, spectral_words
from tuner.geo.scene.source import Dates, Gaps

WINDOW_BYTES, ALL_WINDOWS_BYTES = 96 * 2**20, 384 * 2**20  # of one float64 stack
USUAL_SIDE, LEAST_SIDE = 512, 64
FEWEST_ZEROS = 3  # bands that are all 0 where the satellite saw nothing
PATCH, ENOUGH_PIXELS = 8, 500
# Files of the same bands are tiles if they share less of their area than this.
SAME_DAY, UNDATED, OTHER_DAY = 0.95, 0.7, 0.5
TILE_ID = re.compile(r"(?<![A-Za-z\d])T?(\d\d[C-X][A-Z]{2})(?![A-Za-z\d])")  # Sentinel-2's
PLACE = re.compile(r"\d+|north|south|east|west|left|right|top|bottom|(?<![a-z])[a-z](?![a-z])")


def _leading(rasters: Sequence[Raster]) -> Raster:
    """The finest of the files that cover the area which most bands cover."""
    kinds: list[list[Raster]] = []
    for raster in sorted(rasters, key=lambda raster: -raster.grid.width * raster.grid.height):
        same = next((k for k in kinds if k[0].grid.covers_same(raster.grid, 1)), None)
        if same is None:
            kinds.append(same := [])
        same.append(raster)
    return min(
        kinds,
        key=lambda kind: (
            -sum(raster.count for raster in kind),
            round(float(kind[0].grid.pixel_size.prod()), 3),
            rasters.index(kind[0]),
        ),
    )[0]


def _content(raster: Raster) -> Hashable:
    """What is equal in two tiles of one product."""
    names = tuple(DATE.sub("", text) for text in raster.descriptions)
    stem = raster.path.stem
    if raster.count == 1:
        names += spectral_words(stem) or (PLACE.sub("", TILE_ID.sub("", stem).casefold()),)
    return raster.dtype, names


def _are_tiles(first: Raster, second: Raster) -> bool:
    sizes = first.grid.pixel_size.prod() / second.grid.pixel_size.prod()
    if not 0.8 < sizes < 1.25:
        return False
    days = {(find_time(raster.path.stem) or "")[:10] for raster in (first, second)}
    least = UNDATED if "" in days else SAME_DAY if len(days) == 1 else OTHER_DAY
    ids = {found[1] for raster in (first, second) if (found := TILE_ID.search(raster.path.stem))}
    shared = max(first.grid.share_in(second.grid), second.grid.share_in(first.grid))
    return shared < least or (len(ids) == 2 and least != OTHER_DAY)


def _check_no_tiles(rasters: Sequence[Raster], times: Sequence[Hashable]) -> None:
    """Refuse neighbouring tiles, which would be stacked as more bands where they overlap.

    `times` are each file's in a series, whose dates may each cover what they like.
    """
    alike: dict[Hashable, list[Raster]] = defaultdict(list)
    for raster, time in zip(rasters, times, strict=True):
        others = alike[_content(raster), time]
        if not any(other.grid == raster.grid for other in others):
            others.append(raster)
    for first, second in (pair for files in alike.values() for pair in combinations(files, 2)):
        if (first.warped or second.warped) and _are_tiles(first, second):
            raise InputError(
                f"{first.path.name} and {second.path.name} are neighbouring tiles: they hold the "
                "same bands, and overlap only in part. Mosaic the tiles first, as `rio merge` "
                "does, or give the files of one."
            )


class Scene:
    def __init__(
        self,
        image: Sequence[Path],
        mask: Sequence[Path],
        gaps: Gaps,
        dates: Dates = None,
        like: Sequence[Layer] | None = None,
        literal: bool = False,
    ) -> None:
        """`like` are the layers of a training scene. They lend their dates if this has none.

        `literal` reads it as models of format 1 know it: all bands, as they are stored.
        """
        metadata = {file for path in image for file in metadata_files(path)}
        self.paths = [*image, *mask, *metadata, *date_files(dates)]
        fills = USUAL_FILLS if gaps.nodata is None else [gaps.nodata]
        self._rasters = rasters = [Raster(path, fills, literal) for path in image]
        self._gaps, self._literal = gaps, literal
        leading = _leading(rasters)
        self.path, self.grid, self._block = leading.path, leading.grid, leading.block
        self.name, self._whole = self.path.name, Window(0, 0, self.grid.width, self.grid.height)
        for raster in rasters:
            raster.align(self.grid, leading.path)
        self.masks = Masks(mask, gaps, self.grid, leading.path, literal)

        files = [
            File(
                split_part(raster.path)[1] or raster.path.stem,
                raster.descriptions,
                (raster.dtype, raster.grid.covers_same(self.grid, 1)),
            )
            for raster in rasters
        ]
        times = read_dates(dates) if dates else None
        trained = max((list(layer.times) for layer in like or ()), key=len, default=[])
        fewest = 2 if self.masks.count > 1 or trained else FEWEST_DATES
        if like and not trained:
            times = []
        elif not times and not any(found_times(files, fewest)):
            numbered = [str(number + 1) for number in range(self.masks.count)]
            times = trained or (numbered if len(numbered) > 1 else None)
        layers, self.named = find_layers(files, times, fewest, literal)
        self._times = {p: t for x in layers for p, t in zip(x.bands, x.times, strict=False)}
        self._bands = [FileBand(r, index) for r in rasters for index in range(r.count)]
        self._reasons, self._main = [""] * len(layers), set(rasters)
        self._clouds: list[tuple[Layer, Clouds]] = []
        if not literal:
            self._main = {rasters[number] for number in main_files(dict(enumerate(files)))}
            self._describe(layers)
        self.masked = bool(self.masks.count or self._clouds)
        self._found = list(map(self._with_units, layers))
        self._usual = [x for x, why in zip(self._found, self._reasons, strict=True) if not why]
        self._use(self._usual)

    def _describe(self, layers: Sequence[Layer]) -> None:
        """Take in what the files say of themselves."""
        starts = (place for place, band in enumerate(self._bands) if band.index == 0)
        _check_no_tiles(self._rasters, [self._times.get(place) for place in starts])
        self._bands = [band for raster in self._rasters for band in describe_bands(raster)]
        self._reasons = reasons_to_omit(layers, self._bands, self.masks.rasters)
        for layer, reason in zip(layers, self._reasons, strict=True):
            # The user's own mask rules, and an undated band cannot say which date was cloudy.
            usable = not self.masks.count and bool(layer.times) == bool(self._times)
            first = self._bands[layer.bands[0]]
            if reason == QUALITY and usable and (clouds := cloud_rule(layer, first)):
                self._clouds.append((layer, clouds))

    def _with_units(self, layer: Layer) -> Layer:
        bands = [self._bands[place] for place in layer.bands]
        scaled = any(band.scaling for band in bands)
        if not (doubt := next((band.doubt for band in bands if band.doubt), None)):
            return replace(layer, scaled=scaled)
        remedy = f", or add to the index's options {doubt.answer}." if not scaled else "."
        return replace(layer, scaled=scaled, doubt=doubt.cause + remedy)

    def _zero_tests(self) -> list[list[int]]:
        """The rows of a stack that show a pixel unseen by being 0 together."""
        if self._gaps.nodata is not None or (
            self._literal and any(raster.declares_nodata for raster in self._rasters)
        ):
            return []
        together: dict[Hashable, list[int]] = defaultdict(list)
        for row, place in enumerate(self._order):
            band, time = self._bands[place], self._times.get(place)
            if self._literal:
                together[time].append(row)
            elif band.raster in self._main and not (
                band.raster.declares_nodata or TERRAIN.search(band.description)
            ):
                together[time or find_time(band.raster.path.stem), band.raster.dtype].append(row)
        return [rows for rows in together.values() if len(rows) >= FEWEST_ZEROS]

    def _use(self, layers: list[Layer]) -> None:
        if mixed := [layer for layer in layers if layer.scaled and layer.doubt]:
            raise InputError(f"The dates of {mixed[0].name} differ in scale. {mixed[0].doubt}")
        self.layers = layers
        self._order = [band for layer in layers for band in layer.bands]
        self._scalings = [
            self._bands[p].scaling if x.scaled else None for x in layers for p in x.bands
        ]
        self._hidden_by = self.masks.assign(layers)
        self._filled = self._zero_tests()

    def recipe(self, features: Sequence[Any]) -> Recipe:
        """The features settled on this scene, which takes in the left-out bands that they name."""
        wanted = {*self._usual, *named_layers(self._found, features)}
        self._use([layer for layer in self._found if layer in wanted])
        return Recipe.settle(self.layers, features, self.sample)

    def _in_units_of(
        self, layers: list[Layer], wanted: Sequence[Layer], typical: Sequence[float]
    ) -> list[Layer]:
        """A model that was trained on a product's raw numbers is given those."""
        doubts = [
            x.doubt for x, like in zip(layers, wanted, strict=True) if like.scaled and x.doubt
        ]
        if doubts:
            raise InputError(f"the model takes reflectance. {doubts[0].partition(', or add')[0]}.")
        raw = any(like.doubt for like in wanted) or any(
            scaling.is_number(mean)
            for layer, mean in zip(layers, typical, strict=False)
            if (scaling := self._bands[layer.bands[0]].scaling)
        )
        return [replace(layer, scaled=False) for layer in layers] if raw else layers

    def match(self, wanted: Sequence[Layer], by_name: bool, typical: Sequence[float] = ()) -> None:
        """Take the layers of a training scene, in its order. `typical` are their means there."""
        try:
            layers = match_layers(self._found, self._usual, wanted, by_name and self.named)
            self._use(self._in_units_of(layers, wanted, typical))
        except InputError as error:
            raise InputError(f"{self.name} does not fit the model: {error}") from None

    @property
    def notes(self) -> list[str]:
        notes = [*self.masks.notes]
        if warped := [raster.path.name for raster in self._rasters if raster.warped]:
            notes.append(f"Warped to the grid of {self.name}: {listed(warped)}.")
        for raster in self._rasters:
            for number in sorted({*raster.tagged_alpha, *raster.alphas}):
                hides = number in raster.alphas
                role = "hides pixels" if hides else "holds measurements, so it is a band"
                notes.append(f"{raster.path.name}: band {number} is marked as alpha and {role}.")
        omitted = defaultdict(list)
        for layer, reason in zip(self._found, self._reasons, strict=True):
            if reason:
                omitted[reason, layer.bands[0] in self._order].append(layer.name)
        for (reason, used), names in omitted.items():
            notes.append(f"{'Used, though' if used else 'Left out as'} {reason}: {listed(names)}.")
        for layer, clouds in self._clouds:
            notes.append(f"{layer.name} masks clouds and their shadows, as by {clouds.option}.")
        if QUALITY in self._reasons and not self.masked:
            notes.append("No clouds are masked. To mask by a band, say --mask FILE#BAND.")
        if scaled := [layer.name for layer in self.layers if layer.scaled]:
            notes.append(f"Scaled and offset as their product prescribes: {listed(scaled)}.")
        if dates := max(len(layer.times) for layer in self.layers):
            notes.append(f"{self.name} is a time series of {dates} dates; its gaps are filled.")
        return notes

    def read(self, window: Window, margin: int = 0, masked: bool = True) -> Floats:
        """(band, row, column) in the layers' order. NaN marks gaps, and the margin off the grid."""
        top, left = window.row_off - margin, window.col_off - margin
        wide = Window(left, top, window.width + 2 * margin, window.height + 2 * margin)
        inside = wide.intersection(self._whole)
        stored = sorted(set(self._order))
        shape = len(stored), wide.height, wide.width
        stack = np.empty(shape) if inside == wide else np.full(shape, np.nan)
        part = Window(inside.col_off - left, inside.row_off - top, inside.width, inside.height)
        place, start = part.toslices(), 0
        for raster, bands in groupby((self._bands[p] for p in stored), lambda band: band.raster):
            indexes = [band.index for band in bands]
            raster.read(inside, stack[start : start + len(indexes), *place], indexes)
            start += len(indexes)
        if self._order != stored:
            stack = stack[np.searchsorted(stored, self._order)]
        for rows in self._filled:
            if (empty := stack[rows[0]] == 0).any():
                empty &= ~stack[rows].any(axis=0)
                for row in rows:
                    stack[row][empty] = np.nan
        for values, scaling in zip(stack, self._scalings, strict=True):
            if scaling:
                if self._gaps.nodata is None:
                    values[values == 0] = np.nan
                values += scaling.offset
                values *= scaling.scale
        if masked and self.masked:
            self._hide(stack[:, *place], inside)
        return stack

    def _hide(self, stack: Floats, window: Window) -> None:
        hidden = self.masks.read(window)
        cloudy: dict[str | None, Mask] = {}
        for layer, clouds in self._clouds:
            for place in layer.bands:
                time = self._times.get(place)
                found = clouds.hides(np.nan_to_num(self._bands[place].read(window)))
                cloudy[time] = found | cloudy.get(time, False)
        for values, place, mask in zip(stack, self._order, self._hidden_by, strict=True):
            if mask != CLEAR:
                values[hidden[mask]] = np.nan
            elif (time := self._times.get(place)) in cloudy:
                values[cloudy[time]] = np.nan

    def fingerprint(self, positions: Sequence[int]) -> str:
        """A digest of the size and of a few pixels, clouds included."""
        width, height = self.grid.width, self.grid.height
        digest = hashlib.sha256(f"{width} {height}".encode())
        for position in positions:
            pixel = Window(position % width, position // width % height, 1, 1)
            digest.update(np.nan_to_num(self.read(pixel, masked=False)).astype("<f4").tobytes())
        return digest.hexdigest()[:32]

    def sample(self, margin: int = 0) -> Floats:
        """(band, patch, row, column): small patches from all over the scene."""
        rows, cols = min(PATCH, self.grid.height), min(PATCH, self.grid.width)

        def starts(size: int, side: int, count: int) -> list[int]:
            return sorted({int((n + 0.5) / count * (size - side + 1)) for n in range(count)})

        for count in 6, 24:
            windows = [
                Window(left, top, cols, rows)
                for top in starts(self.grid.height, rows, count)
                for left in starts(self.grid.width, cols, count)
            ]
            patches = np.stack([self.read(window, margin) for window in windows], axis=1)
            inner = patches[..., margin : margin + rows, margin : margin + cols]
            if np.isfinite(inner).any(axis=0).sum() >= ENOUGH_PIXELS:
                break
        return patches

    def windows(
        self, depth: int, margin: int, workers: int, part: Window | None = None
    ) -> list[Window]:
        """Windows that suit the files' blocks, and memory for `depth` values of each pixel."""
        part, depth = part or self._whole, max(depth, len(self._order))
        room = min(WINDOW_BYTES, ALL_WINDOWS_BYTES // workers) // (8 * depth)
        shared = part.width * part.height // (2 * workers)
        pixels = max(LEAST_SIDE**2, min(room, shared, max(USUAL_SIDE, min(self._block)) ** 2))
        side = 2 ** (math.isqrt(pixels).bit_length() - 1)
        in_rows = self._block[1] >= self.grid.width and pixels // part.width > 4 * margin
        shape = (pixels // part.width, part.width) if in_rows else (side, side)
        return list(subdivide(part, *shape))
