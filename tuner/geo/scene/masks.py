"""Cloud masks: one for the whole scene, or one for each date of a series."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from tuner._common.arrays import Floats, Mask
from tuner._common.errors import InputError, listed
from tuner.geo.io.grid import Grid
from tuner.geo.io.raster import Raster
from tuner.geo.scene.dates import has_calendar
from tuner.geo.scene.layers import File, Layer, found_times
from tuner.geo.scene.mosaic import mosaics_of
from tuner.geo.scene.roles import Clouds, known_clouds
from tuner.geo.scene.source import Gaps

CLEAR = -1


class Masks:
    def __init__(
        self, paths: Sequence[Path], gaps: Gaps, grid: Grid, owner: Path, literal: bool = False
    ) -> None:
        self.rasters = [Raster(path, literal=literal, is_mask=True) for path in paths]
        self._gaps = gaps
        self._mosaics = (
            [[raster] for raster in self.rasters] if literal else mosaics_of(self.rasters)
        )
        self.count = sum(mosaic[0].count for mosaic in self._mosaics)
        for raster in self.rasters:
            raster.align(grid, owner)
        self.notes = [
            f"{raster.path.name} covers only part of the scene. Check the clouds in the rest."
            for raster, *others in self._mosaics
            if not others and raster.target is grid and not raster.grid.holds(grid)
        ]
        self._values = values = self.rasters[0].glance() if paths else np.zeros(0)
        self._is_plain = np.count_nonzero(values) <= 1 or set(values) <= {0, 1, 255}
        if (values % 1).any():
            raise InputError(
                f"{paths[0]} holds fractions, such as {values[values % 1 > 0][0]:.3g}. If they are "
                "probabilities of cloud, save a mask of 0 and 1 at your threshold."
            )
        if not (gaps.mask_values or gaps.mask_bits or self._is_plain):
            usual = known_clouds(f"{paths[0].name} {self.rasters[0].descriptions[0]}")
            raise InputError(
                f"{paths[0]} holds {listed(map(int, values))}, not only 0 for clear and one "
                "value for cloud. Say which hide a pixel: --mask-values or --mask-bits."
                + (f" For such a band, {usual.option} is usual." if usual else "")
            )

    def check_inherited(self) -> None:
        """The values that named clouds in a model's mask may mean nothing in this one."""
        values = self._values.astype(np.int64)
        if self._is_plain and len(values) > 1 and not self._hides(self._values).any():
            raise InputError(
                f"{self.rasters[0].path} holds {listed(values.tolist())}, none of which was cloud "
                "in the training scene's mask. Say which hide a pixel: --mask-values."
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
        times = found_times([File(r.path.stem, r.descriptions) for r, *_ in self._mosaics], 2)
        name = self.rasters[0].path
        if dates and all(times) and has_calendar(dates):
            known = {str(time)[:end]: m for end in (10, None) for m, time in enumerate(times)}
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

    def _hides(self, codes: Floats) -> Mask:
        if not (self._gaps.mask_values or self._gaps.mask_bits):
            return np.asarray(codes.astype(np.int64) != 0)
        return Clouds(tuple(self._gaps.mask_values), tuple(self._gaps.mask_bits)).hides(codes)

    def read(self, window: Window, wanted: Collection[int]) -> dict[int, Mask]:
        """What each of the `wanted` masks hides. Where its tiles overlap, either does."""
        found, start = dict[int, Mask](), 0
        for mosaic in self._mosaics:
            bands = [band for band in range(mosaic[0].count) if start + band in wanted]
            for raster in mosaic if bands else ():
                if len(mosaic) == 1 or raster.touches(window):
                    values = raster.read(window, None, bands)
                    # Its nodata is a value like any other: programs declare it for clear or cloud.
                    hidden = self._hides(np.nan_to_num(values, nan=raster.fill))
                    if mosaic[1:] and self._hides(np.array(raster.fill)):
                        hidden &= raster.footprint(window)
                    for band, gaps in zip(bands, hidden, strict=True):
                        found[start + band] = gaps | found.get(start + band, False)
            start += mosaic[0].count
        return found
