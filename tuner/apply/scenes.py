"""Opening a scene for a model, and checking that it is like the one that it was trained on."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, listed
from tuner._common.files import Paths, as_url, expand, split_part
from tuner._common.validation import validated
from tuner.geo.features.extraction import layer_means
from tuner.geo.features.recipe import Recipe
from tuner.geo.scene.area import OffTheScene
from tuner.geo.scene.profile import Profile
from tuner.geo.scene.source import NONE, Dates, Gaps, SceneSource
from tuner.geo.scene.stack import Scene
from tuner.geo.scene.years import AS_IT_IS, for_recipe
from tuner.job.config.reading import read_job
from tuner.records.files import JOB
from tuner.result.model import Model
from tuner.result.result import Result

# Shares of unusual pixels. About 0.05 is normal.
DOUBTFUL, WRONG = 0.25, 0.5
CURED = 1 / 3  # of the share, at most, is left by the right remedy
# What may have been done to the values: the factor, what was then added, and that in words.
LANDSAT = "Landsat Collection 2's scale of 0.0000275 and offset of −0.2"
SENTINEL = "Sentinel-2's offset of +"
FACTORS, SHIFTS = (1e4, 1e3, 255, 100), (1e3, 0.1)
RESCALINGS = (
    *((f, 0.0, f"its values are {f:,g} times the training scene's") for f in FACTORS),
    *((1 / f, 0.0, f"its values are the training scene's over {f:,g}") for f in FACTORS),
    *((1.0, s, f"it has {SENTINEL}{s:,g} and the training scene had not") for s in SHIFTS),
    *((1.0, -s, f"it lacks {SENTINEL}{s:,g} that the training scene had") for s in SHIFTS),
    (1e4, 1e3, f"its values are 10,000 times the training scene's, with {SENTINEL}1,000"),
    (1 / 2.75e-5, 0.2 / 2.75e-5, f"it still needs {LANDSAT}"),
    (2.75e-5, -0.2, f"it has had {LANDSAT}, and the training scene had not"),
)

logger = logging.getLogger(__name__)


def _gaps(trained: Gaps, given: Mapping[str, Any], masks: Paths | None) -> tuple[Gaps, bool]:
    """The model's gaps with those that are given, and whether the clouds are still the model's."""
    asked = validated(Gaps, {key: value for key, value in given.items() if value is not None})
    asked.check_masked(masks)
    nodata = trained.nodata if asked.nodata is None else asked.nodata
    clouds = asked if asked.mask_values or asked.mask_bits else trained
    return clouds.model_copy(
        update={"nodata": nodata, "resampling": trained.resampling}
    ), clouds is trained


def _is_gone(file: Path) -> bool:
    return not (as_url(file) or split_part(file)[0].exists())


def in_years(scene: Scene, profile: Profile, year: int | None) -> dict[int, Scene]:
    """The scene on the model's dates: in that `year`, or else in each that it covers."""
    if profile.literal and profile.recipe.fits(scene.layers):
        years = {AS_IT_IS: scene}
    else:
        years = for_recipe(scene, profile.recipe, profile.season)
    if year is not None and year not in years:
        has = f"covers {listed(years, 20)}" if AS_IT_IS not in years else "has only one season"
        raise InputError(f"--year {year}: {scene.name} {has}.")
    return years if year is None else {year: years[year]}


def open_scene(
    result: Result,
    profile: Profile,
    image: Paths | None = None,
    mask: Paths | None = None,
    dates: Dates = None,
    force: bool = False,
    aoi: str | Path | None = None,
    **given: Any,
) -> tuple[Scene, bool]:
    """A scene with its bands in the model's order, and whether it is the training scene.

    `given` are keys of `Gaps`, where this scene's differ from the training scene's.
    """
    data = read_job(result.folder / JOB).data if result.folder else None
    source = data if isinstance(data, SceneSource) else None
    files = expand(image) if image else source.image if source else []
    if not files:
        raise InputError("Give the table, or the files of the scene, to predict.")
    if not image and (gone := [file for file in files if _is_gone(file)]):
        raise InputError(f"The job's scene is not at {gone[0]}. Name the scene's files.")
    if not (image or dates) and source and profile.season:  # which its calendar cannot stand for
        dates = source.dates
    gaps, inherited = _gaps(profile.gaps, given, mask)

    def opened(masks: Sequence[Path], area: Path | None) -> Scene:
        scene = Scene(files, masks, gaps, dates, profile.layers, profile.literal, area)
        try:
            scene.match(profile.layers, profile.named, profile.typical)
        except InputError:
            if not force:
                raise
            scene.match(profile.layers, False, profile.typical)
        return scene

    masks, area = expand(mask or ()), source.aoi if source else None
    if area and _is_gone(area):
        if aoi is None:
            raise InputError(
                f"The job's area of interest is not at {area}. Give --aoi, or --aoi none."
            )
        area = None
    try:
        scene = opened(masks, area)
    except OffTheScene:  # the job's area is no limit to a scene of other ground
        scene = opened(masks, area := None)
    same = scene.fingerprint(profile.probes) == profile.fingerprint
    if aoi is not None:
        scene = opened(masks, area := None if str(aoi) == NONE else expand(aoi)[0])
    if inherited and not (source and expand(mask or (), Path.cwd()) == source.mask):
        scene.masks.check_inherited()
    if profile.masked and not mask:
        if same and source and source.mask and all(split_part(m)[0].exists() for m in source.mask):
            return opened(source.mask, area), True
        if scene.masked:  # by a quality band of its own
            return scene, same
        if any(layer.times for layer in profile.layers) and not force:
            raise InputError(
                f"The model was trained on a series with its clouds masked. Give the masks of "
                f"{scene.name} with --mask, or say --force if it has no clouds."
            )
        logger.warning("The training scene had a mask and this has none, so clouds get a class.")
    return scene, same


def _remedies(scene: Scene, profile: Profile, patches: Floats) -> Iterator[tuple[Floats, str]]:
    for factor, added, cause in RESCALINGS:
        yield (patches - added) / factor, cause
    if len(scene.layers) == len(patches):
        means = np.ma.masked_invalid(layer_means(scene.layers, patches.reshape(len(patches), -1)))
        gaps = np.subtract.outer(profile.typical, means.mean(axis=0).filled(0))
        for order in linear_sum_assignment(gaps**2)[1], np.arange(len(patches))[::-1]:
            yield patches[order], f"its bands are in another order than {listed(profile.bands, 16)}"


def check_scene(model: Model, recipe: Recipe, scene: Scene, refuse: bool) -> None:
    """Warn of a scene that is unlike the training samples, or refuse it with the likely cause."""

    def unusual(patches: Floats) -> float:
        distances = model.block_novelty(recipe(patches))
        return float((distances > 1).sum() / max(1, np.isfinite(distances).sum()))

    profile, patches = model.profile, scene.sample(recipe.margin)
    if (share := unusual(patches)) < DOUBTFUL:
        return
    finding = f"{share:.0%} of the pixels of {scene.name} are unlike the training samples"
    if refuse:
        remedies = _remedies(scene, profile, patches)
        left, cause = min((unusual(mended), cause) for mended, cause in remedies)
        if left <= CURED * share:
            raise InputError(f"{finding}. Most likely {cause}. Correct that, or say --force.")
        if share > WRONG:
            raise InputError(
                f"{finding}. Check that it has their scale and offset, the bands "
                f"{listed(profile.bands, 16)} in that order, and the same season; or say --force."
            )
    logger.warning(f"{finding}, so the map is doubtful there. --novelty shows where.")
