"""Cloud masks: one for the whole scene, or one for each date of a series."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from tuner.arrays import Mask
from tuner.errors import InputError, listed
from tuner.geo.dates import has_calendar
from tuner.geo.grid import Grid
from tuner.geo.layers import File, Layer, found_times
from tuner.geo.raster import Raster
from tuner.geo.source import Gaps

CLEAR = -1


class Masks:
    def __init__(self, paths: Sequence[Path], gaps: Gaps, grid: Grid, owner: Path) -> None:
        self._rasters, self._gaps = [Raster(path) for path in paths], gaps
        self.count = sum(raster.count for raster in self._rasters)
        for raster in self._rasters:
            raster.align(grid, owner)
        if self._rasters and not (gaps.mask_values or gaps.mask_bits):
            values = self._rasters[0].glance()
            if np.count_nonzero(values) > 1 and not set(values) <= {0, 1, 255}:
                raise InputError(
                    f"{paths[0]} holds {listed(map(int, values))}, not only 0 for clear and one "
                    "value for cloud. Say which hide a pixel: --mask-values or --mask-bits."
                )

    def assign(self, layers: Sequence[Layer]) -> list[int]:
        """For each band of the layers in turn, the mask that hides it, or CLEAR."""
        if self.count <= 1:
            return [self.count - 1] * sum(len(layer.bands) for layer in layers)
        timeline = {
            time: place
            for layer in layers
            for time, place in zip(layer.times, layer.bands, strict=False)
        }
        dates = sorted(timeline, key=timeline.__getitem__)  # as the files have them
        own = found_times([File(r.path.stem, r.descriptions) for r in self._rasters], 2)
        name = self._rasters[0].path
        if dates and all(own) and has_calendar(dates):
            known = {str(time)[:end]: m for end in (10, None) for m, time in enumerate(own)}
            masks = {date: known.get(date, known.get(date[:10], CLEAR)) for date in dates}
            if missing := [date for date in dates if masks[date] == CLEAR]:
                raise InputError(
                    f"{name}: there is no mask for {listed(missing)}. Add each date's."
                )
        elif len(dates) == self.count:
            masks = {date: number for number, date in enumerate(dates)}
        else:
            raise InputError(
                f"{name}: there are {self.count} masks for {max(1, len(dates))} dates. "
                "Give one mask, or one for each date."
            )
        return [m for layer in layers for m in [masks[time] for time in layer.times] or [CLEAR]]

    def _hidden(self, raster: Raster, window: Window) -> Mask:
        # A mask's nodata is a value like any other: programs declare it for clear or for cloud.
        codes = np.nan_to_num(raster.read(window), nan=raster.fill).astype(np.int64)
        if not (self._gaps.mask_values or self._gaps.mask_bits):
            return np.asarray(codes != 0)
        bits = sum(1 << bit for bit in set(self._gaps.mask_bits))
        return np.asarray(np.isin(codes, self._gaps.mask_values) | (codes & bits != 0))

    def read(self, window: Window) -> list[Mask]:
        return [band for raster in self._rasters for band in self._hidden(raster, window)]
