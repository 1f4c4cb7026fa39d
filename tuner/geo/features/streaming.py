"""Functions of a pixel's features, worked out for a whole scene window by window."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats
from tuner._common.progress import Watch, watched
from tuner.geo.features.recipe import Recipe
from tuner.geo.scene.stack import Scene
from tuner.parallel.workers import MOST_ROWS, Runner, Workers

PixelFunction = Callable[[Floats], Array]  # from (pixel, column) to (pixel) or (pixel, band)


def _compute(recipe: Recipe, functions: Sequence[PixelFunction], stack: Array) -> list[Array]:
    x = recipe(stack.astype(np.float64, copy=False)[:, None])
    blocks = [x[start : start + MOST_ROWS] for start in range(0, len(x), MOST_ROWS)]
    return [np.concatenate(list(map(function, blocks))) for function in functions]


def _remote(cluster: Runner, *shared: Any) -> Callable[[Floats], list[Array]]:
    """Pixels are sent along, so that the workers need no access to the files."""
    recipe, functions = map(cluster.share, shared)

    def compute(stack: Floats) -> list[Array]:
        single = stack.astype(np.float32)
        sent = single if np.array_equal(single, stack, equal_nan=True) else stack
        return cluster.submit_all([(None, partial(_compute, recipe, functions, sent))])[0].result()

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
) -> Iterator[tuple[Window, list[Array]]]:
    """Each window with each function's (band, row, column). `depth` counts all those bands."""
    local = partial(_compute, recipe, functions)
    compute = _remote(cluster, recipe, functions) if cluster else local

    def work(window: Window) -> tuple[Window, list[Array]]:
        found = compute(scene.read(window, recipe.margin))
        return window, [values.T.reshape(-1, window.height, window.width) for values in found]

    windows = scene.windows(max(depth, len(recipe.columns)), recipe.margin, workers.count, part)
    return watched(workers.stream(work, windows), len(windows), "windows", watch)
