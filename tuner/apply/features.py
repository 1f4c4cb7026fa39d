"""A job's features without the job: as a raster of the scene, or a table of the labelled pixels."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError, outages
from tuner.apply.inputs import date_files, job_files
from tuner.apply.scenes import open_scene
from tuner.data.samples import usable
from tuner.geo.features.recipe import Recipe
from tuner.geo.features.streaming import stream_scene
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.writing import Output, check_rasters, writing
from tuner.geo.labels.survey import survey
from tuner.geo.scene.layers import distinct
from tuner.geo.scene.source import Gaps, SceneSource
from tuner.geo.scene.stack import Scene
from tuner.job.config.reading import read_job
from tuner.job.config.schema import Job
from tuner.models.scaling import Projection
from tuner.parallel.workers import Watch, Workers, unwatched
from tuner.result.folder import load

JobSource = str | Path | Mapping[str, Any]

logger = logging.getLogger(__name__)


def _read(job: JobSource, options: Mapping[str, Any]) -> tuple[Job, SceneSource]:
    found = read_job(job, **options)
    if not isinstance(found.data, SceneSource):
        raise InputError("Features need a scene. Give --image, or a job file that has data.image.")
    return found, found.data


@outages()
def extract(job: JobSource, *, watch: Watch = unwatched, **options: Any) -> pd.DataFrame:
    """A job's training pixels: `x`, `y`, `group`, `class` and the columns that a model takes."""
    found, source = _read(job, options)
    train = survey(source, found.seed, found.workers, watch).train
    samples = train.samples
    for note in samples.notes:
        logger.warning(note)
    columns = [*train.grid.centres(train.pixels.positions).T, samples.groups, samples.labels]
    names = distinct(["x", "y", "group", "class", *samples.features])
    return pd.DataFrame(dict(zip(names, [*columns, *samples.x.T], strict=True)))


def _scene_components(scene: Scene, recipe: Recipe) -> Projection | None:
    if recipe.components is None:
        return None
    x = recipe(scene.sample(recipe.margin))
    if not (whole := usable(x).all(axis=1)).any():
        raise InputError(f"pca: too little of {scene.name} has values.")
    return Projection.fit(x[whole], recipe.components)


@outages()
def write_features(
    job: JobSource, out: str | Path, *, watch: Watch = unwatched, **options: Any
) -> list[str]:
    """Write a scene's features as a raster, and return their names.

    `job` and `options` are as for `run`, but need no labels. A result folder gives exactly the
    features of its models, for its own scene or for `image`.
    """
    options = {key: value for key, value in options.items() if value is not None}
    with bounded_cache(), Workers(options.pop("workers", None)) as pool:
        if not isinstance(job, Mapping) and Path(job).is_dir():
            result = load(job)
            if fixed := options.keys() - {"image", "mask", "dates", *Gaps.model_fields}:
                raise InputError(f"A result fixes its own {', '.join(fixed)}. Leave that out.")
            scene = open_scene(result, **options)[0]
            recipe = result.model().profile.recipe.for_layers(scene.layers, scene.name)
            projection = result.model().scaler.projection
            inputs = [*date_files(options.get("dates")), *job_files(result)]
        else:
            source = _read(job, options)[1]
            scene = Scene(source.image, source.mask, source.gaps, source.dates)
            recipe = scene.recipe(source.features)
            projection, inputs = _scene_components(scene, recipe), source.files
        names = recipe.components.names(recipe.columns) if recipe.components else recipe.columns
        outputs = [Output(Path(out), names)]
        check_rasters(outputs, [*scene.paths, *inputs])
        for note in scene.notes:
            logger.warning(note)

        def features(x: Floats) -> Array:
            values = projection(x) if projection else x
            return np.where(usable(x).all(axis=1, keepdims=True), values, np.nan).astype(np.float32)

        with writing(scene.grid, outputs) as (draft,):
            for window, (values,) in stream_scene(scene, recipe, [features], 0, pool, watch):
                draft.write(values, window)
    return names
