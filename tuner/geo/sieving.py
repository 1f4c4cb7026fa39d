"""A minimum mapping unit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from rasterio.features import sieve
from rasterio.windows import Window

from tuner.arrays import Array
from tuner.errors import InputError
from tuner.geo.gdal import anywhere
from tuner.geo.grid import Grid
from tuner.geo.writing import open_draft


def sieved(
    parts: Iterator[tuple[Window, Array]], grid: Grid, smallest: int, scratch: Path
) -> Iterator[tuple[Window, Array]]:
    """The map again, with each patch of under `smallest` pixels given to its largest neighbour.

    The map is in bytes, 0 for nodata. Patches cross windows, so it has to be seen whole.
    """
    if smallest >= grid.width * grid.height:
        raise InputError(f"A unit of {smallest:,} pixels is as large as the scene. Give a smaller.")
    with open_draft(scratch, grid, 1, "uint8", 0) as draft:
        for window, numbers in parts:
            draft.write(numbers, 1, window=window)
        band, whole = rasterio.band(draft, 1), np.empty(draft.shape, np.uint8)
        with anywhere():
            sieve(band, smallest, out=whole, mask=band, connectivity=8)
    scratch.unlink()
    for strip in grid.strips():
        yield strip, whole[strip.toslices()]
