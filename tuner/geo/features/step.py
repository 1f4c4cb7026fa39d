"""What every kind of feature is given and gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, unknown
from tuner.geo.features.smoothing import interpolate
from tuner.geo.scene.dates import day_numbers
from tuner.geo.scene.layers import Layer, column_names
from tuner.geo.scene.roles import as_role, band_key

Band = int | str  # a name, or a number from 1


def _several(value: Any) -> Any:
    return [value] if isinstance(value, Band) else value


# None is all of the scene's.
Bands = Annotated[Annotated[list[Band], Field(min_length=1)] | None, BeforeValidator(_several)]


@dataclass(frozen=True)
class Image:
    """The values of a layer. A step gives the way to them, so those that go unused cost nothing."""

    name: str
    compute: Callable[[], Floats]
    times: tuple[str, ...] = ()

    @cached_property
    def values(self) -> Floats:
        """(time, row, column), NaN in gaps."""
        return self.compute()

    @cached_property
    def filled(self) -> Floats:
        return interpolate(self.values, day_numbers(self.times)) if self.times else self.values

    @property
    def columns(self) -> list[str]:
        return column_names(self.name, self.times)


def parts_of(
    compute: Callable[[], Floats], places: Mapping[str, int | slice], times: tuple[str, ...] = ()
) -> list[Image]:
    """Images by name, which are computed together when the first is needed."""
    whole = cache(compute)

    def part(place: int | slice) -> Floats:
        return np.asarray(whole()[place])

    return [Image(name, partial(part, place), times) for name, place in places.items()]


class Images:
    """The scene's own layers, and those that earlier steps made of them."""

    def __init__(self, bands: list[Image], layers: Sequence[Layer] = ()) -> None:
        """`layers` are those of the `bands`."""
        self.bands, self.layers = bands, layers
        numbers = [layer.number for layer in layers if layer.number] or range(1, len(bands) + 1)
        self._numbered: dict[Band, Image] = dict(zip(numbers, bands, strict=True))
        self.made: list[Image] = []

    def get(self, band: Band) -> Image | None:
        known, key = [*self.bands, *self.made], band_key(str(band))
        exact = (image for image in known if image.name == band)
        alike = (image for image in known if band_key(image.name) == key)
        role = as_role(str(band))
        pairs = zip(self.bands, self.layers, strict=False)
        cast = (image for image, x in pairs if role and role == (x.role or as_role(x.name)))
        return next(chain(exact, alike, cast), None) or self._numbered.get(band)

    def origins(self, bands: Sequence[Band] | None) -> list[Layer]:
        """The layers that these are, or that they were smoothed or pooled from."""
        if bands is None:
            return list(self.layers)
        names = [image.name if (image := self.get(band)) else str(band) for band in bands]
        return [
            layer
            for layer in self.layers
            if any(f"{name} ".startswith(f"{layer.name} ") for name in names)
        ]

    def find(self, band: Band, remedy: str = "") -> Image:
        if image := self.get(band):
            return image
        names = (image.name for image in (*self.bands, *self.made))
        raise InputError(f"{unknown('band', band, names)} {remedy}".strip())

    def select(self, bands: Sequence[Band] | None) -> list[Image]:
        return self.bands if bands is None else [self.find(band) for band in bands]


class Step(BaseModel):
    """One entry of `features`. Its value at a pixel depends on the pixels within `margin` alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: ClassVar[str]
    use: bool = True  # False makes it only for later steps

    @property
    def margin(self) -> int:
        return 0

    @property
    def named_bands(self) -> list[Band]:
        return getattr(self, "bands", None) or []

    def in_units_of(self, images: Images) -> Self:
        """The step as it suits what is known of the bands' scale and offset."""
        return self

    @property
    def needs_sample(self) -> bool:
        return False

    def settled(self, sample: Images) -> Self:
        """The step with what it left open filled in, from a sample of the scene."""
        return self

    def apply(self, images: Images) -> list[Image]:
        raise NotImplementedError
