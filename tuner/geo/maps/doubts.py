"""Where a map is most in doubt, spread over its ground and its classes."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.ndimage import median_filter

from tuner._common.errors import InputError
from tuner.geo.io.grid import Grid
from tuner.geo.io.raster import Raster

USUAL_DOUBTFUL, MOST_DOUBTFUL = 50, 10_000
CELLS, SIDE = 25, 512  # that offer a pixel, for each point that is wanted; and of a window
APART = 0.5  # of the spacing that an even lattice of as many points would have


def _not_probabilities(path: Path) -> InputError:
    return InputError(
        f"{path} holds no probabilities of classes. Write them with `tuner predict RESULT --out "
        "map.tif --probabilities p.tif`, and give p.tif."
    )


def _offers(raster: Raster, window: Window, cell: int) -> tuple[pd.DataFrame, int]:
    """The most doubtful pixel of each cell, and the number of pixels that have a class."""
    wide = Window(window.col_off - 1, window.row_off - 1, window.width + 2, window.height + 2)
    chances = raster.read(wide)
    known = np.isfinite(chances).all(axis=0)
    if (np.abs(chances.sum(axis=0)[known] - 1) > 0.02).any():
        raise _not_probabilities(raster.path)
    second, first = np.partition(np.nan_to_num(chances), -2, axis=0)[-2:]
    margin = np.where(known, first - second, 1)
    # A lone doubtful pixel, or a line of them, is a mixed edge that nobody could label.
    sureness = (margin + 2 * median_filter(margin, 3))[1:-1, 1:-1]
    rows, cols = np.nonzero(known[1:-1, 1:-1])
    cells = (rows + window.row_off) // cell * raster.grid.width + (cols + window.col_off) // cell
    best = pd.Series(sureness[rows, cols]).groupby(cells).idxmin().to_numpy(np.int64)
    row, col = rows[best], cols[best]
    ranks, names = np.argsort(-chances[:, row + 1, col + 1], axis=0), np.array(raster.descriptions)
    offers = {
        "position": (row + window.row_off) * raster.grid.width + col + window.col_off,
        "likeliest": names[ranks[0]],
        "second": names[ranks[1]],
        "margin": margin[row + 1, col + 1].round(4),
        "sureness": sureness[row, col],
    }
    return pd.DataFrame(offers), len(rows)


def _spread(places: np.ndarray, size: int, distance: float) -> list[int]:
    """The first that lie so far apart, and then nearer ones if those are too few."""
    chosen, nearest = list[int](), np.full(len(places), np.inf)
    while len(chosen) < min(size, len(places)):
        if not (free := nearest >= distance).any():
            distance /= 2
            continue
        chosen.append(next_one := int(free.argmax()))
        nearest = np.minimum(nearest, np.hypot(*(places - places[next_one]).T))
    return chosen


def doubtful_pixels(path: Path, size: int) -> tuple[Grid, pd.DataFrame]:
    """Their `position`, their `likeliest` and `second` class, and the `margin` between those."""
    raster = Raster(path)
    if raster.count < 2:
        raise _not_probabilities(path)
    grid = raster.grid
    filled = max(0.01, np.isfinite(raster.overview((64, 64))).mean())
    cell = max(1, math.isqrt(int(filled * grid.width * grid.height / (CELLS * size))))
    side = max(64, SIDE * 4 // max(4, math.isqrt(raster.count)))
    parts, counts = zip(
        *(_offers(raster, one, cell) for one in grid.windows(side, side)), strict=True
    )
    if not sum(counts):
        raise _not_probabilities(path)
    offers = pd.concat(parts).sort_values(["sureness", "position"], ignore_index=True)
    # Pairs of classes take turns among like doubts, or one common confusion would take them all.
    pairs = np.sort(offers[["likeliest", "second"]].to_numpy(str), axis=1)
    turns = offers.groupby([*pairs.T]).cumcount() / len(offers)
    offers = offers.iloc[np.argsort(offers["sureness"] + 3 * turns, kind="stable")]
    places = np.column_stack(np.divmod(offers["position"].to_numpy(), grid.width))
    chosen = _spread(places, size, APART * math.sqrt(sum(counts) / size))
    return grid, offers.iloc[chosen].drop(columns="sureness").reset_index(drop=True)
