"""Functions of a pixel's features, worked out for a whole scene window by window."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rasterio.windows import Window

from tuner.arrays import Array, Floats
from tuner.geo.features.recipe import Recipe
from tuner.geo.scene import Scene
from tuner.workers import MOST_ROWS, Watch, Workers, watched

PixelFunction = Callable[[Floats], Array]  # from (pixel, column) to (pixel) or (pixel, band)


def stream_scene(
    scene: Scene,
    recipe: Recipe,
    functions: Sequence[PixelFunction],
    depth: int,
    workers: Workers,
    watch: Watch,
    part: Window | None = None,
) -> Iterator[tuple[Window, list[Array]]]:
    """Each window with each function's (band, row, column). `depth` counts all those bands."""

    def work(window: Window) -> tuple[Window, list[Array]]:
        x = recipe(scene.read(window, recipe.margin)[:, None])
        blocks = [x[start : start + MOST_ROWS] for start in range(0, len(x), MOST_ROWS)]
        joined = (np.concatenate(list(map(function, blocks))) for function in functions)
        return window, [own.T.reshape(-1, window.height, window.width) for own in joined]

    windows = scene.windows(max(depth, len(recipe.columns)), recipe.margin, workers.count, part)
    return watched(workers.stream(work, windows), len(windows), "windows", watch)
