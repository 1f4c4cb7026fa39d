"""What a model remembers of the scene that it was trained on."""

from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from tuner.geo.features.context import Context
from tuner.geo.features.recipe import BANDS, Recipe, read_steps
from tuner.geo.maps.palette import Swatch
from tuner.geo.scene.layers import Layer, column_names
from tuner.geo.scene.seasons import Season
from tuner.geo.scene.source import Gaps


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True)

    layers: list[Layer]
    named: bool  # whether another scene's bands can be matched by name
    palette: list[Swatch]  # in the order of the model's classes
    typical: list[float]  # each layer's mean, to tell what is wrong with another scene
    features: list[dict[str, Any]] = [{BANDS: None}]
    context: Context | None = None
    gaps: Gaps = Gaps()
    masked: bool = False
    season: Season | None = None  # if the layers' dates are a calendar within one
    # A few pixels' positions and the digest of their values, which tell this scene from others.
    probes: list[int] = []
    fingerprint: str = ""

    @property
    def literal(self) -> bool:
        """Whether it is of format 1, which took all of a scene's bands as they were stored."""
        return bool(self.fingerprint) and not self.layers[0].among

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(self.layers, read_steps(self.features), self.context)

    @property
    def bands(self) -> list[str]:
        return [column for layer in self.layers for column in column_names(layer.name, layer.times)]
