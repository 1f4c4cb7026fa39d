"""Features of two bands. On a time series they are computed date by date."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.geo.features.step import Band, Image, Images, Step
from tuner.geo.scene.roles import BRIGHTEST_REFLECTANCE


def quotient(above: Floats, below: Floats) -> Floats:
    """0 / 0 is 0; anything else over 0 has no value."""
    empty = np.where(above == 0, 0, np.nan)
    return np.asarray(np.divide(above, below, out=empty, where=below != 0))


class _Index(Step):
    title: ClassVar[str] = ""  # with {} for each band's name; the kind serves if there is none
    name: str | None = None
    offset: float | None = Field(None, allow_inf_nan=False)  # added to both bands first

    @property
    def _roles(self) -> list[str]:
        return [key for key, field in type(self).model_fields.items() if field.annotation == Band]

    @property
    def named_bands(self) -> list[Band]:
        return [getattr(self, role) for role in self._roles]

    def in_units_of(self, images: Images) -> Self:
        layers = images.origins(self.named_bands)
        if layers and all(layer.scaled for layer in layers):  # which must not be done twice
            known = {"offset": None, "scale": 1.0}
            return self.model_copy(update={k: known[k] for k in known.keys() & dict(self)})
        doubt = next((layer.doubt for layer in layers if layer.doubt), "")
        if doubt and (self.offset is None or any(layer.scaled for layer in layers)):
            raise InputError(f"{self.kind} depends on the bands' offset. {doubt}")
        return self

    def operands(self, images: Images) -> tuple[Image, Image]:
        roles = self._roles
        example = ", ".join(f"{role}: BAND" for role in roles)
        remedy = f"Say which bands to use, as in {self.kind}: {{{example}}}."
        first, second = (images.find(getattr(self, role), remedy) for role in roles)
        if first.times != second.times:
            raise InputError(f"{self.kind}: {first.name} and {second.name} differ in their dates.")
        return first, second

    def formula(self, a: Floats, b: Floats) -> Floats:
        return quotient(a, b)

    def apply(self, images: Images) -> list[Image]:
        a, b = self.operands(images)
        name = self.name or self.title.format(a.name, b.name) or self.kind
        return [Image(name, lambda: self.formula(self._shifted(a), self._shifted(b)), a.times)]

    def _shifted(self, image: Image) -> Floats:
        return image.values + self.offset if self.offset else image.values


class _Difference(_Index):
    def formula(self, a: Floats, b: Floats) -> Floats:
        return quotient(a - b, a + b)


class Ratio(_Index):
    kind = "ratio"
    title = "{}/{}"
    a: Band
    b: Band


class NormalisedDifference(_Difference):
    kind = "normalised_difference"
    title = "nd({},{})"
    a: Band
    b: Band


class Ndvi(_Difference):
    kind = "ndvi"
    nir: Band = "nir"
    red: Band = "red"


class Carbonate(_Index):
    """WorldView-3's fifth short-wave infrared band over its third."""

    kind = "carbonate"
    swir5: Band = "swir5"
    swir3: Band = "swir3"


class Savi(_Index):
    kind = "savi"
    nir: Band = "nir"
    red: Band = "red"
    soil: float = Field(0.5, ge=0, le=1)
    scale: float | None = Field(None, gt=0)  # the value of a reflectance of 1

    @property
    def needs_sample(self) -> bool:
        return self.scale is None

    def settled(self, sample: Images) -> Self:
        nir = self.operands(sample)[0]
        if np.mean(nir.values[np.isfinite(nir.values)] > BRIGHTEST_REFLECTANCE) > 0.5:
            raise InputError(
                f"savi needs reflectance from 0 to 1, but {nir.name} is mostly far above 1. "
                "Say what stands for 1, as in savi: {scale: 10000}."
            )
        return self.model_copy(update={"scale": 1.0})

    def formula(self, a: Floats, b: Floats) -> Floats:
        return (1 + self.soil) * quotient(a - b, a + b + self.soil * (self.scale or 1))
