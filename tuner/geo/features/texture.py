"""Features of a pixel's neighbourhood. Pixels without a value, or off the scene, take no part."""

import math
from functools import partial
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import AfterValidator, Field

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.geo.features.step import Bands, Image, Images, Step, parts_of

Measure = Literal["contrast", "correlation", "asm", "homogeneity", "entropy"]
Angle = Literal[0, 45, 90, 135]
MEASURES = get_args(Measure)
WIDEST = 101
LARGEST_SCALED = 400  # no reflectance, and no temperature in kelvin, is above it
TAILS = 1, 99  # percentiles of the scene, between which the grey levels are spread


def _odd(side: int) -> int:
    if side % 2 == 0:
        raise InputError(f"A window of {side} pixels has no centre. Make it odd.")
    return side


Side = Annotated[int, Field(ge=3, le=WIDEST), AfterValidator(_odd)]


class Gaussian(Step):
    kind = "gaussian"
    bands: Bands = None
    window: Side | None = None
    sigma: float | None = Field(None, ge=0.1, le=WIDEST // 2 / 3)

    @property
    def margin(self) -> int:
        return self.window // 2 if self.window else math.ceil(3 * self.sigma) if self.sigma else 1

    def _blurred(self, image: Image) -> Floats:
        from scipy.ndimage import gaussian_filter

        seen, sigma = ~np.isnan(image.values), self.sigma or 0.5 + 0.3 * self.margin
        total, weight = (
            gaussian_filter(plane, sigma, mode="constant", radius=self.margin, axes=(1, 2))
            for plane in (np.where(seen, image.values, 0), seen.astype(np.float64))
        )
        return np.asarray(np.divide(total, weight, out=np.full(seen.shape, np.nan), where=seen))

    def apply(self, images: Images) -> list[Image]:
        side = 2 * self.margin + 1
        return [
            Image(f"{image.name} gaussian{side}", partial(self._blurred, image), image.times)
            for image in images.select(self.bands)
        ]


class Glcm(Step):
    kind = "glcm"
    bands: Bands = None
    measures: list[Measure] = Field(list(MEASURES), min_length=1)
    window: Side = 9
    levels: int = Field(32, ge=2, le=256)
    angles: list[Angle] = Field(list(get_args(Angle)), min_length=1)
    range: tuple[float, float] | list[tuple[float, float]] | None = None  # or one for each band

    @property
    def margin(self) -> int:
        return self.window // 2

    def in_units_of(self, images: Images) -> Self:
        scaled = [layer.name for layer in images.origins(self.bands) if layer.scaled]
        if scaled and self.range and np.reshape(self.range, (-1, 2))[:, 1].min() > LARGEST_SCALED:
            raise InputError(
                f"glcm: {scaled[0]} is scaled by its product's metadata, and lies far below the "
                "top of this range. Give the range as reflectance, or leave it out."
            )
        return self

    @property
    def needs_sample(self) -> bool:
        return self.range is None

    def settled(self, sample: Images) -> Self:
        seen = [image.values[np.isfinite(image.values)] for image in sample.select(self.bands)]
        if not all(map(len, seen)):
            raise InputError("glcm: too little of the scene has values. Give range: [low, high].")
        ends = (np.percentile(values, TAILS).tolist() for values in seen)
        return self.model_copy(update={"range": [(a, b if b > a else a + 1) for a, b in ends]})

    def _measured(self, image: Image, low: float, high: float) -> Floats:
        from tuner.geo.features.cooccurrence import measure_texture

        grey = np.floor((image.values - low) * self.levels / (high - low))
        grey = np.nan_to_num(grey.clip(0, self.levels - 1), nan=-1).astype(np.int16)
        return measure_texture(grey, self.levels, self.window, self.angles)

    def apply(self, images: Images) -> list[Image]:
        chosen, made = images.select(self.bands), []
        ranges = (
            self.range if isinstance(self.range, list) else [self.range or (0, 1)] * len(chosen)
        )
        if len(ranges) != len(chosen) or any(low >= high for low, high in ranges):
            raise InputError("glcm: range must be [low, high], or one such pair for each band.")
        for image, (low, high) in zip(chosen, ranges, strict=True):
            names = {
                f"{image.name} {one}{self.window}": MEASURES.index(one) for one in self.measures
            }
            made += parts_of(partial(self._measured, image, low, high), names, image.times)
        return made
