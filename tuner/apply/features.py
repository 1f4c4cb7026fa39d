"""A job's features without the job: as a raster of the scene, or a table of the labelled pixels."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError, listed, outages
from tuner._common.files import Paths, check_outputs
from tuner._common.keywords import given, known_keywords
from tuner._common.progress import Watch, unwatched
from tuner.apply.inputs import job_files
from tuner.apply.scenes import in_years, open_scene
from tuner.data.labels import LabelCase
from tuner.data.samples import usable
from tuner.data.source import Decimal
from tuner.data.writing import write_table
from tuner.geo.features.context import Around
from tuner.geo.features.extraction import stream_scene
from tuner.geo.features.recipe import Recipe
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.parts import with_parts
from tuner.geo.io.writing import Output, check_rasters, writing
from tuner.geo.labels.survey import survey
from tuner.geo.scene.layers import distinct
from tuner.geo.scene.source import Dates, Gaps, SceneSource
from tuner.geo.scene.stack import Scene
from tuner.job.api import Configured
from tuner.job.config.reading import DATA_KEYS, read_job
from tuner.job.config.schema import Job
from tuner.parallel.workers import Workers
from tuner.preprocessing.builtin import PCA, Projection
from tuner.records.files import JOB
from tuner.result.folder import load

JobSource = str | Path | Mapping[str, Any]
JOB_KEYS = {*Job.model_fields, *DATA_KEYS, "kernel"}

logger = logging.getLogger(__name__)


def _result_folder(job: JobSource) -> Path | None:
    return None if isinstance(job, Mapping) or not Path(job).is_dir() else Path(job)


def _read_scene_job(job: JobSource, options: Mapping[str, Any]) -> tuple[Job, SceneSource]:
    found = read_job(folder / JOB if (folder := _result_folder(job)) else job, **options)
    if not isinstance(found.data, SceneSource):
        raise InputError("Features need a scene. Give --image, or a job file that has data.image.")
    return found, found.data


@known_keywords(idle=JOB_KEYS)
@outages()
def extract(
    job: JobSource,
    *,
    example: str | None = None,
    data: Mapping[str, Any] | None = None,
    image: Paths | None = None,
    features: Configured | None = None,
    mask: Paths | None = None,
    mask_values: Sequence[int] | None = None,
    mask_bits: Sequence[int] | None = None,
    nodata: float | None = None,
    dates: Dates = None,
    aoi: str | Path | None = None,
    season: str | None = None,
    labels: Paths | None = None,
    label: str | None = None,
    group: str | None = None,
    crs: str | None = None,
    legend: Paths | None = None,
    ignore: Sequence[object] | None = None,
    shrink: str | float | None = None,
    blocks: str | float | None = None,
    split: Literal["polygon", "pixel"] | None = None,
    max_samples: int | None = None,
    label_case: LabelCase | None = None,
    decimal: Decimal | None = None,
    seed: int | None = None,
    workers: int | None = None,
    watch: Watch = unwatched,
) -> pd.DataFrame:
    """Read the features of a job's labelled pixels.

    The other keywords are keys of a job.

    Args:
        job: A job file or its content, as for `run`, or a result folder.
        example: A shipped scene to use: `"indian_pines"`.
        watch: A function that is called with a step's title, the work done and the whole work, to
            show progress.

    Returns:
        A data frame with each pixel's `x`, `y`, `group`, `class`, any `year`, and its features.
    """
    return _pixels(*_read_scene_job(job, given(locals(), "job", "watch")), watch)


def _pixels(job: Job, source: SceneSource, watch: Watch) -> pd.DataFrame:
    train = survey(source, job.seed, job.workers, watch).train
    samples = train.samples
    for note in samples.notes:
        logger.warning(note)
    columns = [*train.grid.centres(train.pixels.positions).T, samples.groups, samples.labels]
    columns += [] if train.years is None else [train.years]
    names = distinct([*["x", "y", "group", "class", "year"][: len(columns)], *samples.features])
    return pd.DataFrame(dict(zip(names, [*columns, *samples.x.T], strict=True)))


@outages()
def write_pixels(job: JobSource, out: Path, options: Mapping[str, Any], watch: Watch) -> int:
    """Write what `extract` reads as a table, and return the number of its rows."""
    found, source = _read_scene_job(job, options)
    inputs = job_files(load(folder)) if (folder := _result_folder(job)) else ()
    check_outputs([out], [*with_parts(source.files), *inputs])
    write_table(dict(pixels := _pixels(found, source, watch)), out)
    return len(pixels)


def _scene_components(scene: Scene, recipe: Recipe) -> Projection | None:
    if recipe.components is None:
        return None
    x = recipe(scene.sample(recipe.margin))
    if not (whole := usable(x).all(axis=1)).any():
        raise InputError(f"pca: too little of {scene.name} has values.")
    return Projection.fit(x[whole], recipe.components)


@known_keywords(idle=JOB_KEYS)
@outages()
def write_features(
    job: JobSource,
    out: str | Path,
    *,
    example: str | None = None,
    data: Mapping[str, Any] | None = None,
    image: Paths | None = None,
    features: Configured | None = None,
    mask: Paths | None = None,
    mask_values: Sequence[int] | None = None,
    mask_bits: Sequence[int] | None = None,
    nodata: float | None = None,
    dates: Dates = None,
    aoi: str | Path | None = None,
    year: int | None = None,
    workers: int | None = None,
    watch: Watch = unwatched,
) -> list[str]:
    """Write a scene's features as a raster, and return their names.

    The other keywords are keys of a job. No labels are needed.

    Args:
        job: A job file or its content, as for `run`. A result folder gives exactly the features of
            its models, for its own scene or for `image`.
        out: The GeoTIFF to write.
        example: A shipped scene to use: `"indian_pines"`.
        year: The one season to take from a series that covers several.
        watch: A function that is called with a step's title, the work done and the whole work, to
            show progress.
    """
    options = given(locals(), "job", "out", "year", "workers", "watch")
    with bounded_cache(), Workers(workers) as pool:
        if folder := _result_folder(job):
            result = load(folder)
            if fixed := options.keys() - {"image", "mask", "dates", "aoi", *Gaps.model_fields}:
                raise InputError(f"A result fixes its own {', '.join(fixed)}. Leave that out.")
            model = result.model()
            scene = open_scene(result, model.profile, **options)[0]
            if len(years := in_years(scene, model.profile, year)) > 1:
                raise InputError(f"{scene.name} covers {listed(years, 20)}. Choose one: --year.")
            (scene,) = years.values()
            recipe = model.profile.recipe.for_layers(scene.layers, scene.name)
            projection = model.steps.transforms.get(PCA)
            inputs = list(job_files(result))
        else:
            source = _read_scene_job(job, options)[1]
            if year is not None:
                raise InputError("--year needs a result, whose model knows the season.")
            scene = Scene(source.image, source.mask, source.gaps, source.dates, aoi=source.aoi)
            scene.take_in(source.features)
            recipe = scene.recipe(source.features)
            projection, inputs = _scene_components(scene, recipe), source.files
        names = recipe.components.names(recipe.columns) if recipe.components else recipe.columns
        outputs = [Output(Path(out), names)]
        check_rasters(outputs, [*scene.paths, *inputs])
        for note in scene.notes:
            logger.warning(note)

        def columns(x: Floats) -> Array:
            values = projection(x) if projection else x
            return np.where(usable(x).all(axis=1, keepdims=True), values, np.nan).astype(np.float32)

        functions = [partial(Around.each, function=columns)]
        with bounded_cache(scene.cache_bytes), writing(scene.grid, outputs) as (draft,):
            for window, (values,) in stream_scene(scene, recipe, functions, 0, pool, watch):
                draft.write(values, window)
    return names
