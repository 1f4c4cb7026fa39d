"""The files of a scene as one stack of bands on one grid."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress, product
from pathlib import Path
from typing import Any, Self

import numpy as np
from rasterio.windows import Window, subdivide

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, listed
from tuner._common.files import split_part
from tuner.geo.features.recipe import Recipe, named_layers
from tuner.geo.io.cubes import check_bands, variables
from tuner.geo.io.raster import USUAL_FILLS, Raster
from tuner.geo.products.finding import find_bands
from tuner.geo.products.metadata import metadata_files
from tuner.geo.scene.area import Area, Outline
from tuner.geo.scene.bands import (
    QUALITY,
    FileBand,
    cloud_rule,
    describe_bands,
    reasons_to_omit,
    roles_of,
)
from tuner.geo.scene.dates import date_files, find_time, read_dates
from tuner.geo.scene.layers import (
    FEWEST_DATES,
    File,
    Layer,
    find_layers,
    found_times,
    main_files,
    match_layers,
)
from tuner.geo.scene.masks import Masks
from tuner.geo.scene.mosaic import lead_and_grid, leading, mosaics_of
from tuner.geo.scene.pixels import Reader, Row
from tuner.geo.scene.roles import TERRAIN, Clouds
from tuner.geo.scene.seasons import Move, Season, yearly_moves
from tuner.geo.scene.source import Dates, Gaps

WINDOW_BYTES, ALL_WINDOWS_BYTES = 96 * 2**20, 384 * 2**20  # of one float64 stack
USUAL_SIDE, LEAST_SIDE = 512, 64
BLOCKS_ABREAST, MOST_CACHE = 4, 2**30
PATCH, ENOUGH_PIXELS = 8, 500


def _within(rasters: list[Raster], outline: Outline | None) -> list[Raster]:
    """The files that reach the area of interest, and any that are not of the image."""
    if not outline:
        return rasters
    reaches = {grid: not outline.on(grid).is_empty for grid in {r.grid for r in rasters}}
    mosaics = mosaics_of(rasters)
    kept = {r for mosaic in mosaics for r in mosaic if reaches[r.grid]}
    if not any(raster.asset or not TERRAIN.search(raster.stem) for raster in kept):
        raise outline.off(lead_and_grid(mosaics, True)[1])
    dropped = {r for mosaic in mosaics if mosaic[1:] for r in mosaic if not reaches[r.grid]}
    dropped |= {r for r in rasters if not reaches[r.grid] and find_time(r.stem)}
    return [raster for raster in rasters if raster not in dropped]


class Scene:
    def __init__(
        self,
        image: Sequence[Path],
        mask: Sequence[Path],
        gaps: Gaps,
        dates: Dates = None,
        like: Sequence[Layer] | None = None,
        literal: bool = False,
        aoi: Path | None = None,
    ) -> None:
        """`like` are the layers of a training scene. They lend their dates if this has none.

        `literal` reads it as models of format 1 know it: all bands, as they are stored.
        """
        sources = (
            image if literal else find_bands([one for path in image for one in variables(path)])
        )
        fills = USUAL_FILLS if gaps.nodata is None else [gaps.nodata]
        outline, rasters = (
            Outline(aoi) if aoi else None,
            [Raster(s, fills, literal) for s in sources],
        )
        metadata = {file for path in image for file in metadata_files(path)}
        self.paths = [*image, *mask, *metadata, *date_files(dates), *filter(None, [aoi])]
        self.paths += [raster.path for raster in rasters if raster.asset]
        self._rasters = rasters = _within(rasters, outline)
        self._gaps, self._literal = gaps, literal
        self._mosaics = [[raster] for raster in rasters] if literal else mosaics_of(rasters)
        check_bands(sum(first.count for first, *_ in self._mosaics), "The scene")
        lead = leading(rasters)
        lead, grid = (lead, lead.grid) if literal else lead_and_grid(self._mosaics, bool(aoi))
        for raster in rasters:
            raster.align(grid, lead.path, gaps.resampling)
        self.masks = Masks(mask, gaps, grid, lead.path, literal)
        self.area = Area(outline, grid) if outline else None
        self._part = self.area.window if self.area else Window(0, 0, grid.width, grid.height)
        self.path, self.grid, self._block = lead.path, grid.cut(self._part), lead.block
        self.name = lead.asset.product if lead.asset else lead.path.name
        self._whole = Window(0, 0, self.grid.width, self.grid.height)

        files = [
            File(
                first.stem if first.asset else split_part(first.path)[1] or first.stem,
                first.descriptions,
                (first.dtype, bool(others) or first.grid.covers_same(grid, 1)),
            )
            for first, *others in self._mosaics
        ]
        layers, self.named = self._find_layers(files, dates, like)
        self._times = {p: t for x in layers for p, t in zip(x.bands, x.times, strict=False)}
        self._bands = [[FileBand(r, index)] for r in rasters for index in range(r.count)]
        self._reasons, self._main = [""] * len(layers), set(rasters)
        self._clouds: list[tuple[Layer, Clouds]] = []
        if not literal:
            self._main = {self._mosaics[n][0] for n in main_files(dict(enumerate(files)))}
            layers = self._described(layers)
        self.masked = bool(self.masks.count or self._clouds)
        self._found = list(map(self._with_units, layers))
        self._usual = [x for x, why in zip(self._found, self._reasons, strict=True) if not why]
        self._moves: Sequence[Move] = ()
        self._use(self._usual)

    def _find_layers(
        self, files: Sequence[File], dates: Dates, like: Sequence[Layer] | None
    ) -> tuple[list[Layer], bool]:
        times = read_dates(dates) if dates else None
        trained = max((list(layer.times) for layer in like or ()), key=len, default=[])
        products = any(raster.asset for raster in self._rasters)
        cubes = any(r.driver == "netCDF" for r in self._rasters) and not self._literal
        fewest = 2 if self.masks.count > 1 or trained or products or cubes else FEWEST_DATES
        is_series = any(found_times(files, fewest))
        if products and like and is_series != bool(trained):
            has, needs = ("several dates", "one") if is_series else ("one date", "a series")
            raise InputError(f"The products are of {has}, and the model needs {needs}.")
        if like and not trained:
            times = []
        elif not times and not is_series:
            numbered = [str(number + 1) for number in range(self.masks.count)]
            times = trained or (numbered if len(numbered) > 1 else None)
        return find_layers(files, times, fewest, self._literal)

    def _described(self, layers: Sequence[Layer]) -> list[Layer]:
        """Take in what the files say of themselves."""
        self._bands = [
            list(tiles)
            for mosaic in self._mosaics
            for tiles in zip(*map(describe_bands, mosaic), strict=True)
        ]
        self._reasons = reasons_to_omit(layers, self._bands, self.masks.rasters)
        for layer, reason in zip(layers, self._reasons, strict=True):
            # The user's own mask rules, and an undated band cannot say which date was cloudy.
            usable = not self.masks.count and bool(layer.times) == bool(self._times)
            first = self._bands[layer.bands[0]][0]
            if reason == QUALITY and usable and (clouds := cloud_rule(layer, first)):
                self._clouds.append((layer, clouds))
        roles = roles_of(layers, self._bands)
        return [replace(layer, role=role) for layer, role in zip(layers, roles, strict=True)]

    def _with_units(self, layer: Layer) -> Layer:
        bands = [tile for place in layer.bands for tile in self._bands[place]]
        scaled = any(band.scaling for band in bands)
        if not (doubt := next((band.doubt for band in bands if band.doubt), None)):
            return replace(layer, scaled=scaled)
        remedy = f", or add to the index's options {doubt.answer}." if not scaled else "."
        return replace(layer, scaled=scaled, doubt=doubt.cause + remedy)

    def _empty_with(self, place: int) -> Hashable:
        """The same for bands that show a pixel unseen by being 0 together."""
        band, time = self._bands[place][0], self._times.get(place)
        if self._gaps.nodata is not None:
            return None
        if self._literal:
            return None if any(raster.declares_nodata for raster in self._rasters) else (time,)
        if band.raster.declares_nodata or TERRAIN.search(band.description):
            return None
        day = time or find_time(band.raster.stem)
        return (day, band.raster.dtype) if band.raster in self._main else None

    def _use(self, layers: list[Layer]) -> None:
        if mixed := [layer for layer in layers if layer.scaled and layer.doubt]:
            raise InputError(f"The dates of {mixed[0].name} differ in scale. {mixed[0].doubt}")
        self.layers = layers
        self._hidden_by = dict(
            zip((p for x in layers for p in x.bands), self.masks.assign(layers), strict=True)
        )
        self._read_only(layers)

    def _read_only(self, layers: Sequence[Layer]) -> None:
        rows = [
            Row(
                self._bands[p],
                self._times.get(p),
                x.scaled,
                self._hidden_by[p],
                self._empty_with(p),
            )
            for x in layers
            for p in x.bands
        ]
        quality = defaultdict(list)
        for layer, clouds in self._clouds:
            for place in layer.bands:
                quality[self._times.get(place)].append((self._bands[place], clouds))
        self._reader = Reader(rows, self.masks, dict(quality), self._gaps.nodata is None)

    def by_year(self, wanted: Sequence[Layer], season: Season | None) -> dict[int, Self]:
        """The scene on the calendar of the `wanted` layers, in each year that it covers."""
        years = {}
        for year, moves in yearly_moves(self.layers, wanted, season).items():
            years[year] = view = copy(self)
            view.layers, view._moves = [move.layer for move in moves], moves
            view.name = f"{self.name} in {year}"
            view._read_only([move.stored for move in moves])
        return years

    def take_in(self, features: Sequence[Any]) -> None:
        """The left-out bands that the features name."""
        wanted = {*self._usual, *named_layers(self._found, features)}
        self._use([layer for layer in self._found if layer in wanted])

    def recipe(self, features: Sequence[Any]) -> Recipe:
        """The features, settled on this scene."""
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
            if (scaling := self._bands[layer.bands[0]][0].scaling)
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
        if (tiles := max(map(len, self._mosaics))) > 1:
            notes.append(
                f"{tiles} tiles make a mosaic. Where they overlap, the first clear one counts."
            )
        if self.area:
            size = f"{self.grid.width:,} × {self.grid.height:,} pixels"
            notes.append(f"The scene is cut to {self.area.path.name}, within {size}.")
        moved = (r.asset.band if r.asset else r.path.name for r in self._rasters if r.warped)
        if warped := list(dict.fromkeys(moved)):
            notes.append(f"Warped to the grid of {self.name}: {listed(warped)}.")
        for raster in self._rasters:
            for number in sorted({*raster.tagged_alpha, *raster.alphas}):
                hides = number in raster.alphas
                role = "hides pixels" if hides else "holds measurements, so it is a band"
                notes.append(f"{raster.path.name}: band {number} is marked as alpha and {role}.")
        omitted = defaultdict(list)
        for layer, reason in zip(self._found, self._reasons, strict=True):
            if reason:
                omitted[reason, layer.bands[0] in self._hidden_by].append(layer.name)
        for (reason, used), names in omitted.items():
            notes.append(f"{'Used, though' if used else 'Left out as'} {reason}: {listed(names)}.")
        for layer, clouds in self._clouds:
            shadows = clouds.bits != tuple(range(8))  # Level 1C's mask knows none
            how = f" and their shadows, as by {clouds.option}" * shadows
            notes.append(f"{layer.name} masks clouds{how}.")
        if QUALITY in self._reasons and not self.masked:
            notes.append("No clouds are masked. To mask by a band, say --mask FILE#BAND.")
        elif not self.masked and any(raster.asset for raster in self._rasters):
            notes.append(f"No clouds are masked, since {self.name} has no mask of them.")
        if scaled := [layer.name for layer in self.layers if layer.scaled]:
            notes.append(f"Scaled and offset as their product prescribes: {listed(scaled)}.")
        if dates := max(len(layer.times) for layer in self._found):
            notes.append(f"{self.name} is a time series of {dates} dates; its gaps are filled.")
        elif cause := next((raster.undated for raster in self._rasters if raster.undated), ""):
            notes.append(f"{cause} So it is no series, unless --dates gives the dates.")
        return notes

    def read(self, window: Window, margin: int = 0, masked: bool = True) -> Floats:
        """(band, row, column) in the layers' order. NaN marks gaps, and the margin off the grid."""
        top, left = window.row_off - margin, window.col_off - margin
        wide = Window(left, top, window.width + 2 * margin, window.height + 2 * margin)
        inside = wide.intersection(self._whole)
        shape = len(self._reader.rows), wide.height, wide.width
        stack = np.empty(shape) if inside == wide else np.full(shape, np.nan)
        part = Window(inside.col_off - left, inside.row_off - top, inside.width, inside.height)
        out, wanted = stack[:, *part.toslices()], self.area.inside(inside) if self.area else None
        if wanted is None or wanted.any():
            corner = inside.col_off + self._part.col_off, inside.row_off + self._part.row_off
            self._reader(Window(*corner, inside.width, inside.height), out, masked)
        if wanted is not None:
            out[:, ~wanted] = np.nan
        if not self._moves:
            return stack
        parts = np.split(stack, np.cumsum([len(move.stored.bands) for move in self._moves])[:-1])
        return np.concatenate([move(one) for move, one in zip(self._moves, parts, strict=True)])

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

        def spread(count: int) -> list[Window]:
            corners = product(
                starts(self.grid.height, rows, count), starts(self.grid.width, cols, count)
            )
            return [Window(left, top, cols, rows) for top, left in corners]

        def within(area: Area, count: int) -> list[Window]:
            """Polygons may fill little of the grid around them."""
            for finer in count, 4 * count, 16 * count:
                middles = [(w.col_off + cols / 2, w.row_off + rows / 2) for w in spread(finer)]
                found = list(compress(spread(finer), area.holds(np.array(middles))))
                if 2 * len(found) >= count**2:
                    break
            return found[:: max(1, len(found) // count**2)] or spread(count)

        for count in 6, 24:
            windows = within(self.area, count) if self.area else spread(count)
            patches = np.stack([self.read(window, margin) for window in windows], axis=1)
            inner = patches[..., margin : margin + rows, margin : margin + cols]
            if np.isfinite(inner).any(axis=0).sum() >= ENOUGH_PIXELS:
                break
        return patches

    @property
    def cache_bytes(self) -> int:
        """What holds the decoded blocks around a strip of windows, if blocks are large."""
        rows, cols = self._block
        around = 2 * (BLOCKS_ABREAST + 2) * (rows > USUAL_SIDE and cols < self.grid.width)
        return min(MOST_CACHE, around * rows * cols * 4 * len(self._reader.rows))

    def windows(
        self, depth: int, margin: int, workers: int, part: Window | None = None
    ) -> list[Window]:
        """Windows that suit the files' blocks, and memory for `depth` values of each pixel."""
        part, depth = part or self._whole, max(depth, len(self._reader.rows))
        room = min(WINDOW_BYTES, ALL_WINDOWS_BYTES // workers) // (8 * depth)
        shared = part.width * part.height // (2 * workers)
        pixels = max(LEAST_SIDE**2, min(room, shared, max(USUAL_SIDE, min(self._block)) ** 2))
        side = 2 ** (math.isqrt(pixels).bit_length() - 1)
        in_rows = self._block[1] >= self.grid.width and pixels // part.width > 4 * margin
        shape = (pixels // part.width, part.width) if in_rows else (side, side)
        windows = list(subdivide(part, *shape))
        if (
            not in_rows and (block := min(self._block)) > side
        ):  # down in strips, while they are cached
            left, top = self._part.col_off, self._part.row_off

            def place(window: Window) -> tuple[int, int, int]:
                row, col = (window.row_off + top) // block, (window.col_off + left) // block
                return col // BLOCKS_ABREAST, row, col

            windows.sort(key=place)
        return windows
