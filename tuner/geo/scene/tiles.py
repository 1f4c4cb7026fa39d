"""Refusing neighbouring tiles, which would be stacked as more bands where they overlap."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

from tuner._common.errors import InputError
from tuner.geo.io.raster import Raster
from tuner.geo.scene.dates import DATE, find_time
from tuner.geo.scene.roles import spectral_words

# Files of the same bands are tiles if they share less of their area than this.
SAME_DAY, UNDATED, OTHER_DAY = 0.95, 0.7, 0.5
TILE_ID = re.compile(r"(?<![A-Za-z\d])T?(\d\d[C-X][A-Z]{2})(?![A-Za-z\d])")  # Sentinel-2's
PLACE = re.compile(r"\d+|north|south|east|west|left|right|top|bottom|(?<![a-z])[a-z](?![a-z])")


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


def check_no_tiles(rasters: Sequence[Raster], times: Sequence[Hashable]) -> None:
    """`times` are each file's in a series, whose dates may each cover what they like."""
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
