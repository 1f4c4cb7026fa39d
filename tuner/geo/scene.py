"""The files of a scene as one stack of bands on one grid."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from tuner.arrays import Floats
from tuner.errors import InputError, listed
from tuner.files import split_part
from tuner.geo.dates import numbered, read_dates
from tuner.geo.layers import FEWEST_DATES, File, Layer, find_layers, found_times, match_layers
from tuner.geo.masks import CLEAR, Masks
from tuner.geo.raster import USUAL_FILLS, Raster
from tuner.geo.source import Dates, Gaps

WINDOW_BYTES, ALL_WINDOWS_BYTES = 96 * 2**20, 384 * 2**20  # of one float64 stack
USUAL_SIDE, LEAST_SIDE = 512, 64
FEWEST_ZEROS = 3  # bands that are all 0 where the satellite saw nothing
PATCH, ENOUGH_PIXELS = 8, 500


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


class Scene:
    def __init__(
        self,
        image: Sequence[Path],
        mask: Sequence[Path],
        gaps: Gaps,
        dates: Dates = None,
        like: Sequence[Layer] | None = None,
    ) -> None:
        """`like` are the layers of a training scene. They lend their dates if this has none."""
        self.paths = [*image, *mask]
        fills = USUAL_FILLS if gaps.nodata is None else [gaps.nodata]
        self._rasters = rasters = [Raster(path, fills) for path in image]
        self._declared = gaps.nodata is not None or any(r.declares_nodata for r in rasters)
        leading = _leading(rasters)
        self.path, self.grid, self._block = leading.path, leading.grid, leading.block
        self.name = self.path.name
        for raster in rasters:
            raster.align(self.grid, leading.path)
        self.masks = Masks(mask, gaps, self.grid, leading.path)

        files = [File(split_part(r.path)[1] or r.path.stem, r.descriptions) for r in rasters]
        times = read_dates(dates) if dates else None
        trained = max((list(layer.times) for layer in like or ()), key=len, default=[])
        fewest = 2 if self.masks.count > 1 or trained else FEWEST_DATES
        if like and not trained:
            times = []
        elif not times and not any(found_times(files, fewest)):
            times = trained or (numbered(self.masks.count) if self.masks.count > 1 else None)
        layers, self.named = find_layers(files, times, fewest)
        self._use(layers)

    def _use(self, layers: list[Layer]) -> None:
        self.layers = layers
        self._order = [band for layer in layers for band in layer.bands]
        self._hidden_by = self.masks.assign(layers)
        by_time = defaultdict(list)
        for place, time in enumerate(t for layer in layers for t in layer.times or [None]):
            by_time[time].append(place)
        self._filled = [
            own for own in by_time.values() if len(own) >= FEWEST_ZEROS and not self._declared
        ]

    def match(self, wanted: Sequence[Layer], by_name: bool) -> None:
        """Put the layers in the order of a training scene's."""
        try:
            self._use(match_layers(self.layers, wanted, by_name and self.named))
        except InputError as error:
            raise InputError(f"{self.name} does not fit the model: {error}") from None

    @property
    def masked(self) -> bool:
        return self.masks.count > 0

    @property
    def notes(self) -> list[str]:
        notes = [*self.masks.notes]
        if warped := [raster.path.name for raster in self._rasters if raster.warped]:
            notes.append(f"Warped to the grid of {self.name}: {listed(warped)}.")
        for raster in self._rasters:
            if raster.alpha_tagged:
                role = "hides pixels" if raster.has_alpha else "holds measurements, so it is a band"
                notes.append(f"{raster.path.name}: the last band is tagged as alpha and {role}.")
        if dates := max(len(layer.times) for layer in self.layers):
            notes.append(f"{self.name} is a time series of {dates} dates; its gaps are filled.")
        return notes

    def read(self, window: Window, margin: int = 0, masked: bool = True) -> Floats:
        """(band, row, column) in the layers' order. NaN marks gaps, and the margin off the grid."""
        top, left = window.row_off - margin, window.col_off - margin
        wide = Window(left, top, window.width + 2 * margin, window.height + 2 * margin)
        inside = wide.intersection(Window(0, 0, self.grid.width, self.grid.height))
        shape = sum(raster.count for raster in self._rasters), wide.height, wide.width
        stack = np.empty(shape) if inside == wide else np.full(shape, np.nan)
        part = Window(inside.col_off - left, inside.row_off - top, inside.width, inside.height)
        place, start = part.toslices(), 0
        for raster in self._rasters:
            raster.read(inside, stack[start : start + raster.count, *place])
            start += raster.count
        if self._order != list(range(len(stack))):
            stack = stack[self._order]
        for bands in self._filled:
            if (empty := stack[bands[0]] == 0).any():
                empty &= ~stack[bands].any(axis=0)
                for band in bands:
                    stack[band][empty] = np.nan
        if masked and self.masked:
            hidden = self.masks.read(inside)
            for values, mask in zip(stack, self._hidden_by, strict=True):
                if mask != CLEAR:
                    values[place][hidden[mask]] = np.nan
        return stack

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
        grid, depth = self.grid.cut(part) if part else self.grid, max(depth, len(self._order))
        room = min(WINDOW_BYTES, ALL_WINDOWS_BYTES // workers) // (8 * depth)
        shared = grid.width * grid.height // (2 * workers)
        pixels = max(LEAST_SIDE**2, min(room, shared, max(USUAL_SIDE, min(self._block)) ** 2))
        side = 2 ** (math.isqrt(pixels).bit_length() - 1)
        in_rows = self._block[1] >= self.grid.width and pixels // grid.width > 4 * margin
        found = grid.windows(*((pixels // grid.width, grid.width) if in_rows else (side, side)))
        left, top = (part.col_off, part.row_off) if part else (0, 0)
        return [Window(w.col_off + left, w.row_off + top, w.width, w.height) for w in found]
