"""The years of a scene that a model can be applied to."""

import logging

from tuner._common.errors import InputError
from tuner.geo.features.recipe import Recipe
from tuner.geo.scene.dates import shown
from tuner.geo.scene.seasons import Season, series_times
from tuner.geo.scene.stack import Scene

AS_IT_IS = 0  # in place of a year

logger = logging.getLogger(__name__)


def for_recipe(scene: Scene, recipe: Recipe, season: Season | None) -> dict[int, Scene]:
    """The scene in each year that it covers, on the recipe's dates; or as it is, if that fits."""
    ours, theirs = series_times(recipe.layers), series_times(scene.layers)
    if not (ours and theirs) or ours == theirs:
        return {AS_IT_IS: scene}
    by_periods = not any(time for _, time in recipe.origins.values())
    if by_periods and not season and recipe.fits(scene.layers):
        return {AS_IT_IS: scene}
    years = scene.by_year(recipe.layers, season)
    finding = (
        f"The dates of {scene.name}, from {theirs[0]} to {theirs[-1]}, cover too little of the "
        f"model's season, from {shown(ours[0])} to {shown(ours[-1])}, in any year"
    )
    if not years and (season or not recipe.fits(scene.layers)):
        raise InputError(f"{finding}. Give a series of that season.")
    if not years:
        logger.warning(f"{finding}. They are taken in their order.")
    return years or {AS_IT_IS: scene}
