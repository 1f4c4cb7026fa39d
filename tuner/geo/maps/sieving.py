"""A minimum mapping unit."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import rasterio
from rasterio.features import sieve
from rasterio.windows import Window

from tuner._common.arrays import Array
from tuner._common.errors import InputError
from tuner.geo.io.drafts import Draft
from tuner.geo.io.gdal import anywhere
from tuner.geo.io.grid import Grid


def sieved(
    parts: Iterator[tuple[Window, Array]], grid: Grid, smallest: int, beside: Draft
) -> Iterator[tuple[Window, Array]]:
    """The map again, with each patch of under `smallest` pixels given to its largest neighbour.

    The map is in bytes, 0 for nodata. Patches cross windows, so it has to be seen whole.
    """
    if smallest >= grid.width * grid.height:
        raise InputError(f"A unit of {smallest:,} pixels is as large as the scene. Give a smaller.")
    draft = Draft(beside.path.with_name("unsieved"), beside.output, grid, 1, "uint8", 0)
    with closing(draft):
        for window, numbers in parts:
            draft.write(numbers, window)
        band, whole = rasterio.band(draft.dataset, 1), np.empty(draft.dataset.shape, np.uint8)
        with draft.failures(), anywhere():
            sieve(band, smallest, out=whole, mask=band, connectivity=8)
            draft.check(draft.dataset.read(1, window=strip) for strip in grid.strips())
    draft.path.unlink()
    for strip in grid.strips():
        yield strip, whole[strip.toslices()]
