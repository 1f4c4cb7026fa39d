"""What a job on a scene shows of its result: each polygon's errors, and a quick look at the map."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from rasterio.windows import Window

from tuner._common.arrays import Array
from tuner._common.files import replacing
from tuner._common.progress import unwatched
from tuner.evaluation.vote import Vote
from tuner.geo.features.extraction import stream_scene
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.vectors import write_layer
from tuner.geo.labels.splitting import Part
from tuner.geo.labels.survey import Survey
from tuner.geo.maps.palette import ramp_codes
from tuner.geo.maps.picture import Picture
from tuner.job.data import Data
from tuner.parallel.workers import Workers
from tuner.records.job import BASELINE, WEIGHT, Year
from tuner.result.model import Model
from tuner.result.result import Result
from tuner.tasks.splits import ALWAYS_TRAINS, Fold, fold_numbers

# What takes about half a second: pixels, their values, and those times the model's vectors.
MOST_PIXELS, MOST_VALUES, MOST_PRODUCTS = 640**2, 8 * 10**6, 2 * 10**10
KERNEL_COST, FOREST_VECTORS = 16, 3000  # in features, and in vectors, that take as long


def _commonest(pixels: pd.DataFrame, column: str) -> pd.Series:
    counts = pixels[["unit", column]].value_counts().reset_index()
    return counts.drop_duplicates("unit").set_index("unit")[column]


def _mistakes(pixels: pd.DataFrame) -> dict[str, pd.Series]:
    wrong = (pixels["predicted"] != pixels["reference"]).where(pixels["predicted"].notna())
    return {
        "error_rate": wrong.astype(float).groupby(pixels["unit"]).mean(),
        "mistaken_for": _commonest(pixels[wrong.eq(True)], "predicted").astype("string"),
    }


def _errors(pixels: pd.DataFrame) -> dict[str, pd.Series]:
    predicted, units = pixels["predicted"].astype(float), pixels["unit"]
    squares = np.square(predicted - pixels["label"]).groupby(units).mean()
    return {"predicted": predicted.groupby(units).mean(), "rmse": squares**0.5}


def _write_layer(draft: Path, path: Path, name: str, part: Part, pixels: pd.DataFrame) -> None:
    """`pixels` has each sample's `reference`, and its `predicted` and `fold` where it has them."""
    pixels = pixels.assign(unit=part.pixels.units, label=part.samples.labels)
    units, continuous = pixels.groupby("unit"), part.samples.continuous
    ids, shapes = part.labels.shapes(part.pixels)
    table = pd.DataFrame(
        {
            **(
                {"observed": units["label"].mean()}
                if continuous
                else {"class": units["label"].first()}
            ),
            "pixels": units.size(),
            "fold": _commonest(pixels, "fold").astype("Int32"),
            "folds": units["fold"].nunique(),
            **(_errors if continuous else _mistakes)(pixels),
        }
    )
    fields = {"source_id": ids} | {
        key: pa.array(table[key], from_pandas=True) for key in table.columns
    }
    write_layer(draft, path, name, shapes, part.labels.crs, fields)


def write_polygons(
    data: Data, held: list[Fold], result: Result, held_out: Array, path: Path
) -> None:
    """Each polygon's fold and error rate as a GeoPackage, in which bad labels stand out.

    `held_out` has what the best setting says of each sample when it is held out.
    """
    survey = data.survey
    assert survey
    names = np.array(list(map(str, data.assessed_classes)), object)
    folds = fold_numbers(held, len(data.samples))
    assessed = result.predictions.set_index("row")[["reference", result.best_name]]
    assessed = assessed.set_axis(["reference", "predicted"], axis=1)
    assessed = assessed.astype(object if data.classes else float)
    reference, predicted = (names[one] if data.classes else one for one in (data.y, held_out))
    train = pd.DataFrame({"reference": reference, "predicted": predicted, "fold": folds})
    train[["predicted", "fold"]] = train[["predicted", "fold"]].where(
        train["fold"] != ALWAYS_TRAINS
    )
    if survey.test is None:  # the very predictions that the result counts
        train.loc[assessed.index, "predicted"] = assessed["predicted"]
    with replacing(path) as draft:
        _write_layer(draft, path, "train", survey.train, train)
        if survey.test:
            assessed = assessed.reindex(survey.test.samples.rows)  # a timeout may leave some out
            _write_layer(draft, path, "test", survey.test, assessed.assign(fold=np.nan))


def by_year(survey: Survey, result: Result) -> tuple[dict[int, Year], bool]:
    """The figures of each labelled year, and whether it was left out for them."""
    table, years = result.predictions, (survey.test or survey.train).years
    if years is None:
        return {}, False

    def figure(part: pd.DataFrame, model: str) -> float:
        truth, found, weights = part["reference"], part[model], part.get(WEIGHT)
        if result.continuous:
            return float(np.average((found - truth) ** 2, weights=weights) ** 0.5)
        return float(np.average(found.astype(str) == truth.astype(str), weights=weights))

    parts = ((year, table[years[table["row"]] == year]) for year in np.unique(years[table["row"]]))
    return {
        int(year): Year(
            samples=len(part), best=figure(part, result.best_name), default=figure(part, BASELINE)
        )
        for year, part in parts
    }, survey.by_year and not survey.test


def _excerpt(survey: Survey, model: Model) -> Window:
    """As much of the scene as there is time for, around the middle of the labels."""
    grid, columns = survey.scene.grid, max(len(model.features), len(model.profile.bands))
    vectors = model.predictor.vectors or FOREST_VECTORS
    if isinstance(model.predictor, Vote):  # which takes about as long as two of its members
        vectors = 2 * vectors // len(model.predictor.members)
    products = vectors * (model.steps.width + KERNEL_COST)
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
    places = np.empty((part.height, part.width))
    with bounded_cache(), Workers(workers) as pool:
        functions = [model.map_answers]
        for at, (found,) in stream_scene(
            scene, model.profile.recipe, functions, 1, pool, unwatched, part, margin=model.margin
        ):
            top, left = at.row_off - part.row_off, at.col_off - part.col_off
            places[top : top + at.height, left : left + at.width] = found[0]
    if model.classes:
        codes = np.array([*(entry.code for entry in palette), np.nan])[places.astype(np.int64)]
    else:
        codes = ramp_codes(places, survey.train.samples.labels)
    caption = f"{scene.name}, as {result.best_name} maps it."
    if places.shape != (grid.height, grid.width):
        caption += (
            f" This is an excerpt of {part.width:,} × {part.height:,} of its {grid.width:,} × "
            f"{grid.height:,} pixels, around the labels."
        )
    return Picture.of(codes, palette, grid.cut(part), caption)
