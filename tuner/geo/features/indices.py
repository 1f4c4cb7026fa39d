"""Features of two bands. On a time series they are computed date by date."""

from typing import Self

import numpy as np
from pydantic import Field

from tuner.arrays import Floats
from tuner.errors import InputError
from tuner.geo.features.step import Band, Image, Images, Step

BRIGHTEST_REFLECTANCE = 2.0


def _quotient(above: Floats, below: Floats) -> Floats:
    """0 / 0 is 0; anything else over 0 has no value."""
    empty = np.where(above == 0, 0, np.nan)
    return np.asarray(np.divide(above, below, out=empty, where=below != 0))


class _Index(Step):
    name: str | None = None

    def operands(self, images: Images) -> tuple[Image, Image]:
        roles = [key for key, field in type(self).model_fields.items() if field.annotation == Band]
        example = ", ".join(f"{role}: BAND" for role in roles)
        remedy = f"Say which bands to use, as in {self.kind}: {{{example}}}."
        first, second = (images.find(getattr(self, role), remedy) for role in roles)
        if first.times != second.times:
            raise InputError(f"{self.kind}: {first.name} and {second.name} differ in their dates.")
        return first, second

    def formula(self, a: Floats, b: Floats) -> Floats:
        return _quotient(a, b)

    def title(self, a: str, b: str) -> str:
        return self.kind

    def apply(self, images: Images) -> list[Image]:
        a, b = self.operands(images)
        name = self.name or self.title(a.name, b.name)
        return [Image(name, self.formula(a.values, b.values), a.times)]


class _Difference(_Index):
    def formula(self, a: Floats, b: Floats) -> Floats:
        return _quotient(a - b, a + b)


class Ratio(_Index):
    kind = "ratio"
    a: Band
    b: Band

    def title(self, a: str, b: str) -> str:
        return f"{a}/{b}"


class NormalisedDifference(_Difference):
    kind = "normalised_difference"
    a: Band
    b: Band

    def title(self, a: str, b: str) -> str:
        return f"nd({a},{b})"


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
        return (1 + self.soil) * _quotient(a - b, a + b + self.soil * (self.scale or 1))
