"""Opening a scene for the models of a result."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tuner.errors import InputError
from tuner.files import Paths, expand
from tuner.geo.scene import Scene
from tuner.geo.source import Dates, SceneSource
from tuner.job.reading import read_job
from tuner.result.folder import JOB
from tuner.result.record import Result

logger = logging.getLogger(__name__)


def job_source(result: Result) -> SceneSource | None:
    data = read_job(result.folder / JOB).data if result.folder else None
    return data if isinstance(data, SceneSource) else None


def open_scene(
    result: Result, image: Paths | None, mask: Paths | None, dates: Dates, force: bool
) -> tuple[Scene, bool]:
    """A scene with its bands in the model's order, and whether it is the training scene."""
    profile, source = result.model().profile, job_source(result)
    files = expand(image) if image else source.image if source else []
    if not files:
        raise InputError("Give the table, or the files of the scene, to predict.")

    def opened(masks: Sequence[Path]) -> Scene:
        scene = Scene(files, masks, profile.gaps, dates, profile.layers)
        try:
            scene.match(profile.layers, profile.named)
        except InputError:
            if not force:
                raise
            scene.match(profile.layers, by_name=False)
        return scene

    scene = opened(expand(mask or ()))
    same = scene.fingerprint(profile.probes) == profile.fingerprint
    if profile.masked and not mask:
        if same and source and all(path.exists() for path in source.mask):
            return opened(source.mask), True
        if any(layer.times for layer in profile.layers) and not force:
            raise InputError(
                f"The model was trained on a series with its clouds masked. Give the masks of "
                f"{scene.name} with --mask, or say --force if it has no clouds."
            )
        logger.warning("The training scene had a mask and this has none, so clouds get a class.")
    return scene, same
