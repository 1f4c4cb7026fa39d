"""What is known of each band of a scene's files: its scaling, and whether it shows the ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.geo.io.raster import Raster
from tuner.geo.products.landsat import HLS
from tuner.geo.products.metadata import Doubt, Product, Scaling, product_name
from tuner.geo.products.sensors import ASIDE, role_of, sensor_of
from tuner.geo.scene.layers import NAMELESS, Layer
from tuner.geo.scene.roles import (
    BRIGHTEST_REFLECTANCE,
    PREVIEW,
    Clouds,
    is_quality,
    known_clouds,
    spectral_words,
)

SPECIAL = "bands for the air, heat or sharpening"
QUALITY, BAD, EMPTY = "quality bands", "marked as bad in the header", "nothing but nodata"


@dataclass(frozen=True)
class FileBand:
    raster: Raster
    index: int  # among the raster's bands, from 0
    scaling: Scaling | None = None  # the product's, if its numbers still need it
    doubt: Doubt | None = None

    @property
    def description(self) -> str:
        return self.raster.descriptions[self.index]

    def read(self, window: Window) -> Floats:
        return np.asarray(self.raster.read(window, bands=[self.index])[0])


def _of_sources(raster: Raster, index: int, name: str) -> Scaling | Doubt | None:
    """What the products that a VRT stacks or mosaics prescribe, if they agree."""
    found = [
        Product(file, 1 if spectral_words(file.stem) else raster.count, raster.dtype).scaling(name)
        for file in raster.sources(index)
        if product_name(file)
    ]
    if doubt := next((scaling for scaling in found if isinstance(scaling, Doubt)), None):
        return doubt
    if len(set(found)) > 1:
        raise InputError(
            f"{raster.path} mosaics products of different offsets. Convert each to reflectance "
            "first, as `tuner features` does."
        )
    return found[0] if found else None


def describe_bands(raster: Raster) -> list[FileBand]:
    if raster.asset:
        is_numbers = not raster.declares_scale(0) and (
            np.dtype(raster.dtype).kind != "f" or raster.asset.sensor != HLS
        )
        return [FileBand(raster, 0, raster.asset.scaling if is_numbers else None)]
    product, bands = Product(raster.path, raster.count, raster.dtype), []
    for index, text in enumerate(raster.descriptions):
        found, name = None, "" if NAMELESS.fullmatch(text) else text
        if not raster.declares_scale(index):
            found = _of_sources(raster, index, name) or product.scaling(name)
        if found and np.dtype(raster.dtype).kind == "f":  # clipped numbers, or already scaled?
            values = raster.glance(index)
            middle = float(np.median(values)) if len(values) else 0.0
            known = found if isinstance(found, Scaling) else None
            if not (known.is_number(middle) if known else middle > BRIGHTEST_REFLECTANCE):
                found = None
        scaling, doubt = (None, found) if isinstance(found, Doubt) else (found, None)
        bands.append(FileBand(raster, index, scaling, doubt))
    return bands


def _is_empty(band: FileBand) -> bool:
    """Nearly every band shows a value in its middle, which spares reading the rest."""
    grid = band.raster.target
    col, row = band.raster.grid.corners_in(grid).mean(axis=0)
    if not (0 <= col < grid.width and 0 <= row < grid.height):
        col, row = grid.width // 2, grid.height // 2
    middle = Window(int(col), int(row), 1, 1)
    return all(np.isnan(band.read(window)).all() for window in (middle, *grid.strips()))


def reasons_to_omit(
    layers: Sequence[Layer], bands: Sequence[Sequence[FileBand]], masks: Sequence[Raster]
) -> list[str]:
    """For each layer, why it is no feature unless it is named; "" if it is one."""
    has_spectral = any(spectral_words(layer.name) for layer in layers)
    masking = {(mask.file.resolve(), number) for mask in masks for number in mask.numbers}

    def reason(layer: Layer) -> str:
        members = [tile for place in layer.bands for tile in bands[place]]
        raster, index = members[0].raster, members[0].index
        if asset := raster.asset:
            return QUALITY if asset.clouds else SPECIAL if asset.role in ASIDE else ""
        if (raster.file.resolve(), raster.numbers[index]) in masking:
            return "the mask"
        if raster.numbers[index] in raster.alphas:
            return "transparency"
        if is_quality(layer.name) or is_quality(members[0].description):
            return QUALITY
        if has_spectral and PREVIEW.search(layer.name):
            return "a preview"
        if all(band.raster.is_bad(band.index) for band in members):
            return BAD
        return EMPTY if all(map(_is_empty, members)) else ""

    reasons = list(map(reason, layers))
    return [""] * len(layers) if all(reasons) else reasons


def roles_of(layers: Sequence[Layer], bands: Sequence[Sequence[FileBand]]) -> list[str]:
    """Each layer's, from its product, or from the sensor that its file's name shows."""
    names = [layer.name for layer in layers]

    def role(layer: Layer) -> str:
        raster = bands[layer.bands[0]][0].raster
        if raster.asset:
            return raster.asset.role
        return role_of(
            sensor_of(f"{product_name(raster.file)} {raster.file.name}", names), layer.name
        )

    return list(map(role, layers))


def cloud_rule(layer: Layer, band: FileBand) -> Clouds | None:
    """How a quality band marks clouds, if that is certain."""
    if band.raster.asset:
        return band.raster.asset.clouds
    hls = "hls " * band.raster.path.name.upper().startswith("HLS")
    clouds = known_clouds(f"{hls}{layer.name} {band.description}")
    return clouds if clouds and clouds.fits(band.raster.glance(band.index)) else None
