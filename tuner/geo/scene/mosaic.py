"""Files that hold the same bands of neighbouring ground, and the grid that holds them all."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
from rasterio.windows import Window

from tuner._common.errors import InputError
from tuner.geo.io.grid import Grid, is_located
from tuner.geo.io.raster import Raster
from tuner.geo.products.sensors import ASIDE
from tuner.geo.scene.dates import DATE, find_time
from tuner.geo.scene.roles import is_quality, spectral_words

type Mosaic = list[Raster]  # where they overlap, the first clear one counts

# Files of the same bands are tiles if they share less of their area than this.
SAME_DAY, UNDATED, OTHER_DAY = 0.95, 0.7, 0.5
TILE_ID = re.compile(r"(?<![A-Za-z\d])T?(\d\d[C-X][A-Z]{2})(?![A-Za-z\d])")  # Sentinel-2's
PLACE = re.compile(r"\d+|north|south|east|west|left|right|top|bottom|(?<![a-z])[a-z](?![a-z])")
EMPTIEST = 100  # times the tiles' area, that the grid around them may have


def _content(raster: Raster) -> Hashable:
    """What is equal in two tiles of one product, whatever their dates."""
    if raster.asset:
        return raster.asset.band
    names = tuple(DATE.sub("", text) for text in raster.descriptions)
    stem = raster.path.stem
    if raster.count == 1:
        rest = PLACE.sub("", TILE_ID.sub("", DATE.sub("", stem)).casefold())
        names += spectral_words(stem) or (rest,)
    return raster.dtype, names, raster.part


def _days(raster: Raster) -> tuple[str, ...]:
    times = (find_time(text) or find_time(raster.stem) for text in raster.descriptions)
    return tuple(dict.fromkeys(time[:10] for time in times if time))


def _are_tiles(first: Raster, second: Raster) -> bool:
    days = {_days(first), _days(second)}
    if first.asset and len(days) == 1:
        return True
    grids = first.grid, second.grid
    if grids[0] == grids[1] or not all(is_located(grid.crs) for grid in grids):
        return False
    if not 0.8 < grids[0].pixel_size.prod() / grids[1].pixel_size.prod() < 1.25:
        return False
    least = UNDATED if () in days else SAME_DAY if len(days) == 1 else OTHER_DAY
    ids = {found[1] for raster in (first, second) if (found := TILE_ID.search(raster.path.stem))}
    if len(ids) == 2 and least != OTHER_DAY:
        return True
    return (
        not grids[0].overlaps(grids[1])
        or max(grids[0].share_in(grids[1]), grids[1].share_in(grids[0])) < least
    )


def _near(raster: Raster, others: Sequence[Raster]) -> list[Raster]:
    """Those that may reach its ground. Comparing grids is slow, and there may be thousands."""
    gaps = np.abs(np.reshape([other.middle for other in others], (-1, 3)) - raster.middle)
    return [others[n] for n in np.flatnonzero(~(gaps > raster.reach).any(axis=1)).tolist()]


def _joins(raster: Raster, mosaic: Mosaic) -> bool:
    """Only a file that reaches the same ground can keep it out."""
    if raster.asset:
        return True
    return all(_are_tiles(raster, tile) for tile in {mosaic[0], *_near(raster, mosaic)})


def _of_one_content(rasters: Sequence[Raster]) -> list[Mosaic]:
    by_day: dict[Hashable, list[Mosaic]] = defaultdict(list)
    for raster in rasters:
        mosaics = by_day[_days(raster)]
        if (mosaic := next((one for one in mosaics if _joins(raster, one)), None)) is None:
            mosaics.append(mosaic := [])
        mosaic.append(raster)
    found = [mosaic for mosaics in by_day.values() for mosaic in mosaics]
    pairs = ((a, b) for one, other in combinations(found, 2) for a in one for b in other)
    if len(found) == 1 or not all(_are_tiles(*pair) for pair in pairs):
        return found
    if any(len(days) > 1 for days in map(_days, rasters)):
        raise InputError(
            f"{found[0][0].path.name} and {found[1][0].path.name} are neighbouring tiles, but "
            "their bands are of different dates. Give each date a file of its own."
        )
    return [list(rasters)]  # no ground was seen twice, so the dates make no series


def _check_whole(mosaics: Sequence[Mosaic]) -> None:
    """A tile that lacks one band would leave a hole in the map."""
    by_day = defaultdict(list)
    for mosaic in mosaics:
        stem = mosaic[0].path.stem
        if not mosaic[0].asset and (spectral_words(stem) or is_quality(stem)):
            by_day[_days(mosaic[0]) if len({*map(_days, mosaic)}) == 1 else ()].append(mosaic)
    for bands in by_day.values():
        fullest = max(bands, key=len)
        for mosaic in (mosaic for mosaic in bands if len(mosaic) < len(fullest)):
            for tile in fullest:
                if not any(tile.grid.share_in(other.grid) > SAME_DAY for other in mosaic):
                    raise InputError(
                        f"The tile of {tile.path.name} lacks the band that {mosaic[0].path.name} "
                        "holds. Give the same bands for each tile."
                    )


def mosaics_of(rasters: Sequence[Raster]) -> list[Mosaic]:
    """In the order of their first files. Tiles go by their names, alike in all bands."""
    alike = defaultdict(list)
    for raster in rasters:
        alike[_content(raster)].append(raster)
    found = [mosaic for files in alike.values() for mosaic in _of_one_content(files)]
    places = {raster: place for place, raster in enumerate(rasters)}
    found.sort(key=lambda mosaic: places[mosaic[0]])
    _check_whole(found)
    return [
        sorted(mosaic, key=lambda tile: tile.asset.product if tile.asset else str(tile.path))
        for mosaic in found
    ]


def leading(rasters: Sequence[Raster]) -> Raster:
    """The finest of the files that cover the area which most bands cover."""
    kinds: dict[Raster, list[Raster]] = {}  # by the largest of each
    grounds = [raster for raster in rasters if not (raster.asset and raster.asset.role in ASIDE)]
    largest = sorted(grounds or rasters, key=lambda raster: -raster.grid.width * raster.grid.height)
    known: dict[Grid, list[Raster]] = {}
    for raster in largest:
        if raster.grid not in known:
            same = (r for r in _near(raster, [*kinds]) if r.grid.covers_same(raster.grid, 1))
            known[raster.grid] = kinds.setdefault(next(same, raster), [])
        known[raster.grid].append(raster)
    places = {raster: place for place, raster in reversed(list(enumerate(rasters)))}
    return min(
        kinds.values(),
        key=lambda kind: (
            -sum(raster.count for raster in kind),
            round(float(kind[0].grid.pixel_size.prod()), 3),
            places[kind[0]],
        ),
    )[0]


def lead_and_grid(mosaics: Sequence[Mosaic], bounded: bool) -> tuple[Raster, Grid]:
    """The scene's grid is the leading file's, widened to the tiles of its bands.

    `bounded` says that only an area of interest will be read.
    """
    rasters = [raster for mosaic in mosaics for raster in mosaic]
    # A single file across all tiles, such as an elevation model, must not outvote them.
    lead = leading([raster for mosaic in mosaics if mosaic[1:] for raster in mosaic] or rasters)
    content = _content(lead)
    kin = {raster.grid: raster for raster in rasters if _content(raster) == content}
    if not any(_are_tiles(lead, other) for other in kin.values() if other.grid != lead.grid):
        return lead, lead.grid
    edges = np.vstack([grid.outline_in(lead.grid) for grid in kin])
    if np.isfinite(edges).all():
        left, top = np.floor(edges.min(axis=0) + 0.01).astype(int).tolist()
        right, bottom = np.ceil(edges.max(axis=0) - 0.01).astype(int).tolist()
        size = (right - left) * (bottom - top)
        if bounded or size < EMPTIEST * sum(grid.width * grid.height for grid in kin):
            return lead, lead.grid.cut(Window(left, top, right - left, bottom - top))
    far = max(kin.values(), key=lambda raster: math.dist(raster.middle, lead.middle))
    raise InputError(
        f"{far.path.name} lies outside {lead.path.name}, too far for one scene: it covers "
        f"{far.grid.extent}, and the other {lead.grid.extent}. Map each area on its own."
    )


def in_turn[T](tiles: Sequence[T], turn: int) -> T | None:
    """Tiles are read in turns. A file that is no tile of anything takes part in each."""
    return tiles[0] if len(tiles) == 1 else tiles[turn] if turn < len(tiles) else None
