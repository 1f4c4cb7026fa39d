"""A quick look at the map, for the report of a job on a scene."""

import math

import numpy as np
from rasterio.windows import Window

from tuner._common.progress import unwatched
from tuner.geo.features.extraction import stream_scene
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.labels.survey import Survey
from tuner.geo.maps.picture import Picture
from tuner.parallel.workers import Workers
from tuner.result.model import Model
from tuner.result.result import Result

# What takes about half a second: pixels, their values, and those times the model's vectors.
MOST_PIXELS, MOST_VALUES, MOST_PRODUCTS = 640**2, 8 * 10**6, 2 * 10**10
KERNEL_COST, FOREST_VECTORS = 16, 3000  # in features, and in vectors, that take as long


def _excerpt(survey: Survey, model: Model) -> Window:
    """As much of the scene as there is time for, around the middle of the labels."""
    grid, columns = survey.scene.grid, max(len(model.features), len(model.profile.bands))
    products = (model.classifier.vectors or FOREST_VECTORS) * (
        model.preprocessing.width + KERNEL_COST
    )
    pixels = max(1, min(MOST_PIXELS, MOST_VALUES // columns, MOST_PRODUCTS // products))
    width = min(grid.width, max(math.isqrt(pixels), pixels // grid.height))
    size = np.array([min(grid.height, pixels // width), width])
    labelled = np.column_stack(np.divmod(survey.train.pixels.positions, grid.width))
    middle = labelled[np.abs(labelled - np.median(labelled, axis=0)).sum(axis=1).argmin()]
    top, left = np.clip(middle - size // 2, 0, (grid.height, grid.width) - size).tolist()
    return Window(left, top, width, int(size[0]))


def quick_look(survey: Survey, result: Result, workers: int | None) -> Picture:
    model, scene = result.model(), survey.scene
    palette, part, grid = model.profile.palette, _excerpt(survey, model), scene.grid
    places = np.empty((part.height, part.width), np.int64)
    with bounded_cache(), Workers(workers) as pool:
        functions = [model.block_codes]
        for at, (found,) in stream_scene(
            scene, model.profile.recipe, functions, 1, pool, unwatched, part
        ):
            top, left = at.row_off - part.row_off, at.col_off - part.col_off
            places[top : top + at.height, left : left + at.width] = found[0]
    codes = np.array([*(entry.code for entry in palette), np.nan])[places]
    caption = f"{scene.name}, as {result.best_name} maps it."
    if places.shape != (grid.height, grid.width):
        caption += (
            f" This is an excerpt of {part.width:,} × {part.height:,} of its {grid.width:,} × "
            f"{grid.height:,} pixels, around the labels."
        )
    return Picture.of(codes, palette, grid.cut(part), caption)
