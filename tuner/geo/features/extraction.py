"""A scene's features, worked out window by window: of chosen pixels, or of all."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.progress import Watch, watched
from tuner.geo.features.context import Around
from tuner.geo.features.recipe import Recipe
from tuner.geo.scene.layers import Layer
from tuner.geo.scene.stack import Scene
from tuner.parallel.workers import Runner, Workers

PixelFunction = Callable[[Around], Array]  # gives (pixel) or (pixel, band)


def layer_means(layers: Sequence[Layer], bands: Floats) -> Floats:
    """(pixel, layer) from (band, pixel), gaps aside."""
    starts = np.cumsum([0, *(len(layer.bands) for layer in layers[:-1])])
    sums = np.add.reduceat(np.nan_to_num(bands), starts)
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / np.add.reduceat(~np.isnan(bands), starts, dtype=np.int64)).T


def _tiles(windows: list[Window], rows: Ints, cols: Ints, turns: Ints) -> list[Ints]:
    """The places of the pixels that each window holds. One that holds none is not read."""
    height, width = (max(getattr(one, side) for one in windows) for side in ("height", "width"))
    tiles = (turns * len(windows) + rows // height) * len(windows) + cols // width
    order = np.argsort(tiles, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1)


def extract(
    years: Sequence[Scene], recipe: Recipe, spots: Ints, workers: Workers, watch: Watch
) -> tuple[Floats, Floats]:
    """(pixel, column), and (pixel, layer): the layer's mean, NaN if it was never observed.

    `years` is a scene in each of its seasons. `spots` count on from one's pixels to the next's.
    """
    scene = years[0]
    turns, rows, cols = np.unravel_index(spots, (len(years), scene.grid.height, scene.grid.width))
    margin, side = recipe.margin, 2 * recipe.margin + 1

    def read(members: Ints) -> tuple[Floats, Floats]:
        top, left = int(rows[members].min()), int(cols[members].min())
        r, c = rows[members] - top, cols[members] - left
        window = Window(left, top, int(c.max()) + 1, int(r.max()) + 1)
        stack = years[turns[members[0]]].read(window, margin)
        means = layer_means(scene.layers, stack[:, r + margin, c + margin])
        if len(members) * side**2 <= stack[0].size:  # few enough to work on their patches alone
            return recipe(sliding_window_view(stack, (side, side), (1, 2))[:, r, c]), means
        return recipe(stack[:, None])[r * window.width + c], means

    tiles = _tiles(scene.windows(len(recipe.columns), margin, workers.count), rows, cols, turns)
    x = np.empty((len(spots), len(recipe.columns)))
    means = np.empty((len(spots), len(scene.layers)))
    parts = watched(workers.stream(read, tiles), len(tiles), "reading pixels", watch)
    for part, members in zip(parts, tiles, strict=True):
        x[members], means[members] = part
    return x, means


def _compute(
    recipe: Recipe, functions: Sequence[PixelFunction], margin: int, stack: Array
) -> list[Array]:
    x = recipe(stack.astype(np.float64, copy=False)[:, None])
    places = np.arange(len(x)).reshape(stack.shape[1] - 2 * recipe.margin, -1, 1)
    around = Around(x, places, margin, recipe.context)
    return [function(around) for function in functions]


def _remote(cluster: Runner, margin: int, *shared: Any) -> Callable[[Floats], list[Array]]:
    """Pixels are sent along, so that the workers need no access to the files."""
    recipe, functions = map(cluster.share, shared)

    def compute(stack: Floats) -> list[Array]:
        single = stack.astype(np.float32)
        sent = single if np.array_equal(single, stack, equal_nan=True) else stack
        task = partial(_compute, recipe, functions, margin, sent)
        return cluster.submit_all([(None, task)])[0].result()

    return compute


def stream_scene(
    scene: Scene,
    recipe: Recipe,
    functions: Sequence[PixelFunction],
    depth: int,
    workers: Workers,
    watch: Watch,
    part: Window | None = None,
    cluster: Runner | None = None,
    margin: int = 0,
) -> Iterator[tuple[Window, list[Array]]]:
    """Each window with each function's (band, row, column). `depth` counts all those bands.

    The functions see a `margin` of pixels around those that they answer for.
    """
    local, reach = partial(_compute, recipe, functions, margin), recipe.margin + margin
    compute = _remote(cluster, margin, recipe, functions) if cluster else local

    def work(window: Window) -> tuple[Window, list[Array]]:
        found = compute(scene.read(window, reach))
        return window, [values.T.reshape(-1, window.height, window.width) for values in found]

    windows = scene.windows(max(depth, len(recipe.columns)), reach, workers.count, part)
    return watched(workers.stream(work, windows), len(windows), "windows", watch)
