"""Opening a scene for the models of a result."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner._common.errors import InputError
from tuner._common.files import Paths, expand, split_part
from tuner._common.validation import validated
from tuner.geo.scene.source import Dates, Gaps, SceneSource
from tuner.geo.scene.stack import Scene
from tuner.job.config.reading import read_job
from tuner.records.files import JOB
from tuner.result.result import Result

logger = logging.getLogger(__name__)


def job_source(result: Result) -> SceneSource | None:
    data = read_job(result.folder / JOB).data if result.folder else None
    return data if isinstance(data, SceneSource) else None


def _gaps(trained: Gaps, given: Mapping[str, Any], masks: Paths | None) -> tuple[Gaps, bool]:
    """The model's gaps with those that are given, and whether the clouds are still the model's."""
    asked = validated(Gaps, {key: value for key, value in given.items() if value is not None})
    asked.check_masked(masks)
    nodata = trained.nodata if asked.nodata is None else asked.nodata
    clouds = asked if asked.mask_values or asked.mask_bits else trained
    return clouds.model_copy(update={"nodata": nodata}), clouds is trained


def open_scene(
    result: Result,
    image: Paths | None = None,
    mask: Paths | None = None,
    dates: Dates = None,
    force: bool = False,
    **given: Any,
) -> tuple[Scene, bool]:
    """A scene with its bands in the model's order, and whether it is the training scene.

    `given` are keys of `Gaps`, where this scene's differ from the training scene's.
    """
    model, source = result.model(), job_source(result)
    profile, typical = model.profile, model.profile.typical
    files = expand(image) if image else source.image if source else []
    if not files:
        raise InputError("Give the table, or the files of the scene, to predict.")
    if not image and (gone := [file for file in files if not split_part(file)[0].exists()]):
        raise InputError(f"The job's scene is not at {gone[0]}. Name the scene's files.")
    gaps, inherited = _gaps(profile.gaps, given, mask)

    def opened(masks: Sequence[Path]) -> Scene:
        scene = Scene(files, masks, gaps, dates, profile.layers, profile.literal)
        try:
            scene.match(profile.layers, profile.named, typical)
        except InputError:
            if not force:
                raise
            scene.match(profile.layers, False, typical)
        return scene

    scene = opened(expand(mask or ()))
    same = scene.fingerprint(profile.probes) == profile.fingerprint
    if inherited and not (source and expand(mask or (), Path.cwd()) == source.mask):
        scene.masks.check_inherited()
    if profile.masked and not mask:
        if same and source and source.mask and all(split_part(m)[0].exists() for m in source.mask):
            return opened(source.mask), True
        if scene.masked:  # by a quality band of its own
            return scene, same
        if any(layer.times for layer in profile.layers) and not force:
            raise InputError(
                f"The model was trained on a series with its clouds masked. Give the masks of "
                f"{scene.name} with --mask, or say --force if it has no clouds."
            )
        logger.warning("The training scene had a mask and this has none, so clouds get a class.")
    return scene, same
