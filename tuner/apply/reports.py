"""The map in a report: a quick look as the job ends, or a finished one later."""

import math
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from tuner._common.errors import InputError, listed, outages
from tuner._common.files import check_outputs
from tuner.apply.inputs import job_files
from tuner.geo.features.streaming import stream_scene
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.labels.survey import Survey
from tuner.geo.maps.classmap import ClassMap
from tuner.geo.maps.palette import make_palette
from tuner.geo.maps.picture import Picture, picture_shape
from tuner.parallel.workers import Workers, unwatched
from tuner.records.job import Result
from tuner.report.page import write_page
from tuner.result.folder import REPORT, load
from tuner.result.model import Model

# What takes about half a second: pixels, their values, and those times the model's vectors.
MOST_PIXELS, MOST_VALUES, MOST_PRODUCTS = 640**2, 8 * 10**6, 2 * 10**10
KERNEL_COST, FOREST_VECTORS = 16, 3000  # in features, and in vectors, that take as long


def _excerpt(survey: Survey, model: Model) -> Window:
    """As much of the scene as there is time for, around the middle of the labels."""
    grid, columns = survey.scene.grid, max(len(model.features), len(model.profile.bands))
    products = (model.classifier.vectors or FOREST_VECTORS) * (model.scaler.width + KERNEL_COST)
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


def _finished(path: Path, result: Result) -> Picture:
    with bounded_cache():
        source = ClassMap(path)
        codes = source.overview(picture_shape(source.grid))
    numbers = {name: code for code, name in source.names.items()}
    if foreign := [name for name in numbers if name not in result.classes]:
        raise InputError(
            f"{path} has the classes {listed(foreign, 3)}, which this result lacks. Give a map "
            "that `tuner predict` made with it."
        )
    colours = {source.names[code]: colour for code, colour in source.colours.items()}
    palette = make_palette(list(numbers), numbers, colours)
    return Picture.of(codes, palette, source.grid, f"The map {path.name}.")


@outages()
def write_report(
    result: Result | str | Path, out: str | Path | None = None, *, map: str | Path | None = None
) -> Path:
    """Draw a result's page again, by default in its folder. `map` is a raster to show in it."""
    result = result if isinstance(result, Result) else load(result)
    path = Path(out) if out else (result.folder or Path()) / REPORT
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report is a web page. End the name in .html.")
    check_outputs([path], [*job_files(result), *([Path(map)] if map else [])])
    write_page(
        result.model_copy(update={"picture": _finished(Path(map), result)}) if map else result, path
    )
    return path
