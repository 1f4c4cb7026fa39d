"""Whether a scene is like the one that a model was trained on, and if not, the likely cause."""

import logging
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, listed
from tuner.geo.features.extraction import layer_means
from tuner.geo.features.recipe import Recipe
from tuner.geo.scene.profile import Profile
from tuner.geo.scene.stack import Scene
from tuner.result.model import Model

# Shares of unusual pixels. About 0.05 is normal.
DOUBTFUL, WRONG = 0.25, 0.5
CURED = 1 / 3  # of the share, at most, is left by the right remedy
# What may have been done to the values: the factor, what was then added, and that in words.
LANDSAT = "Landsat Collection 2's scale of 0.0000275 and offset of −0.2"
RESCALINGS = (
    *((f, 0.0, f"its values are {f:,g} times the training scene's") for f in (1e4, 1e3, 255, 100)),
    *(
        (1 / f, 0.0, f"its values are the training scene's over {f:,g}")
        for f in (1e4, 1e3, 255, 100)
    ),
    *(
        (1.0, s, f"it has Sentinel-2's offset of +{s:,g} and the training scene had not")
        for s in (1e3, 0.1)
    ),
    *(
        (1.0, -s, f"it lacks Sentinel-2's offset of +{s:,g} that the training scene had")
        for s in (1e3, 0.1)
    ),
    (
        1e4,
        1e3,
        "its values are 10,000 times the training scene's, with Sentinel-2's offset of +1,000",
    ),
    (1 / 2.75e-5, 0.2 / 2.75e-5, f"it still needs {LANDSAT}"),
    (2.75e-5, -0.2, f"it has had {LANDSAT}, and the training scene had not"),
)

logger = logging.getLogger(__name__)


def _remedies(scene: Scene, profile: Profile, patches: Floats) -> Iterator[tuple[Floats, str]]:
    for factor, added, cause in RESCALINGS:
        yield (patches - added) / factor, cause
    if len(scene.layers) == len(patches):
        means = np.ma.masked_invalid(layer_means(scene.layers, patches.reshape(len(patches), -1)))
        gaps = np.subtract.outer(profile.typical, means.mean(axis=0).filled(0))
        for order in linear_sum_assignment(gaps**2)[1], np.arange(len(patches))[::-1]:
            yield patches[order], f"its bands are in another order than {listed(profile.bands, 16)}"


def check_scene(model: Model, recipe: Recipe, scene: Scene, refuse: bool) -> None:
    def unusual(patches: Floats) -> float:
        distances = model.block_novelty(recipe(patches))
        return float((distances > 1).sum() / max(1, np.isfinite(distances).sum()))

    profile, patches = model.profile, scene.sample(recipe.margin)
    if (share := unusual(patches)) < DOUBTFUL:
        return
    finding = f"{share:.0%} of the pixels of {scene.name} are unlike the training samples"
    if refuse:
        left, cause = min(
            (unusual(own), cause) for own, cause in _remedies(scene, profile, patches)
        )
        if left <= CURED * share:
            raise InputError(f"{finding}. Most likely {cause}. Correct that, or say --force.")
        if share > WRONG:
            raise InputError(
                f"{finding}. Check that it has their scale and offset, the bands "
                f"{listed(profile.bands, 16)} in that order, and the same season; or say --force."
            )
    logger.warning(f"{finding}, so the map is doubtful there. --novelty shows where.")
