"""Reading some of a scene's bands: each tile scaled and masked on its own, and then joined."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from rasterio.windows import Window

from tuner._common.arrays import Floats, Mask
from tuner.geo.scene.bands import FileBand
from tuner.geo.scene.masks import CLEAR, Masks
from tuner.geo.scene.mosaic import in_turn
from tuner.geo.scene.roles import Clouds

type Tiles = Sequence[FileBand]  # of one band at one date


@dataclass(frozen=True)
class Row:
    """Of the stack that is read."""

    tiles: Tiles
    time: str | None
    scaled: bool
    mask: int  # the user's that hides it, or CLEAR
    empty_with: Hashable  # the rows with which it shows a pixel unseen by being 0; None if none


FEWEST_ZEROS = 3  # bands that are all 0 where the satellite saw nothing


class Reader:
    def __init__(
        self,
        rows: Sequence[Row],
        masks: Masks,
        clouds: Mapping[str | None, Sequence[tuple[Tiles, Clouds]]],
        has_fills: bool,
    ) -> None:
        """`clouds` are the quality bands of each date. `has_fills` trusts products' fill values."""
        self.rows, self._masks, self._has_fills = rows, masks, has_fills
        self._clouds = {row.time: clouds[row.time] for row in rows if row.time in clouds}
        together = defaultdict(list)
        for number, row in enumerate(rows):
            if row.empty_with is not None:
                together[row.empty_with].append(number)
        self._zero_tests = [found for found in together.values() if len(found) >= FEWEST_ZEROS]
        quality = (tiles for found in self._clouds.values() for tiles, _ in found)
        mosaics = (tiles for tiles in (*(row.tiles for row in rows), *quality) if tiles[1:])
        self._turns = {band.raster: turn for tiles in mosaics for turn, band in enumerate(tiles)}
        # Bands of one file are read together, whatever their order in the stack.
        files = {id(row.tiles[0].raster): None for row in rows}
        rank = {file: number for number, file in enumerate(files)}
        self._stored = sorted(range(len(rows)), key=lambda n: rank[id(rows[n].tiles[0].raster)])

    def __call__(self, window: Window, out: Floats, masked: bool) -> None:
        """Fill (band, row, column), with NaN in gaps."""
        turns = sorted({turn for raster, turn in self._turns.items() if raster.touches(window)})
        self._read(turns[0] if turns else 0, window, out, masked)
        for turn in turns[1:]:
            if (gaps := np.isnan(out)).any():
                self._read(turn, window, more := np.empty(out.shape), masked)
                np.copyto(out, more, where=gaps)
        side = 2 * max(window.width, window.height, 512)
        around = Window(window.col_off - side, window.row_off - side, 3 * side, 3 * side)
        for raster in self._turns:  # or memory and open files would grow with the tiles
            if not raster.touches(around):
                raster.rest()

    def _read(self, turn: int, window: Window, out: Floats, masked: bool) -> None:
        bands = [in_turn(row.tiles, turn) for row in self.rows]
        for raster, run in groupby(self._stored, lambda n: (band := bands[n]) and band.raster):
            numbers = list(run)
            indexes = [band.index for number in numbers if (band := bands[number])]
            if raster is None:
                out[numbers] = np.nan
            elif numbers[-1] - numbers[0] < len(numbers):
                raster.read(window, out[numbers[0] : numbers[-1] + 1], indexes)
            else:
                out[numbers] = raster.read(window, None, indexes)
        for numbers in self._zero_tests:
            if (empty := out[numbers[0]] == 0).any():
                empty &= ~out[numbers].any(axis=0)
                for number in numbers:
                    out[number][empty] = np.nan
        for values, row, band in zip(out, self.rows, bands, strict=True):
            if row.scaled and band and (scaling := band.scaling):
                if self._has_fills:
                    values[values == scaling.fill] = np.nan
                values += scaling.offset
                values *= scaling.scale
        if masked:
            self._hide(turn, window, out)

    def _hide(self, turn: int, window: Window, out: Floats) -> None:
        hidden = self._masks.read(window, {row.mask for row in self.rows})
        cloudy: dict[str | None, Mask] = {}
        for time, quality in self._clouds.items():
            for tiles, clouds in quality:
                if band := in_turn(tiles, turn):
                    found = clouds.hides(np.nan_to_num(band.read(window)))
                    cloudy[time] = found | cloudy.get(time, False)
        for values, row in zip(out, self.rows, strict=True):
            if (
                gaps := cloudy.get(row.time) if row.mask == CLEAR else hidden.get(row.mask)
            ) is not None:
                values[gaps] = np.nan
