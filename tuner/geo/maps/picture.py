"""A map's classes in their colours, small enough to look at."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tuner._common.arrays import Array
from tuner.geo.maps.palette import Swatch

if TYPE_CHECKING:  # a job on a table need not wait for GDAL to load
    from tuner.geo.io.grid import Grid

SIDE = 900  # pixels of the longer side
CAPTION = "Description"  # PNG's key for it


@dataclass(frozen=True)
class Picture:
    png: bytes
    palette: list[Swatch]
    caption: str

    @classmethod
    def of(cls, codes: Array, palette: list[Swatch], grid: "Grid", caption: str) -> Self:
        content, texts = io.BytesIO(), PngInfo()
        texts.add_text(CAPTION, caption)
        paint(codes, palette, grid).save(content, "png", pnginfo=texts)
        return cls(content.getvalue(), palette, caption)

    @classmethod
    def read(cls, path: Path, palette: list[Swatch]) -> Self:
        with Image.open(path) as image:
            return cls(path.read_bytes(), palette, image.info.get(CAPTION, ""))


def picture_shape(grid: "Grid") -> tuple[int, int]:
    """Rows and columns that keep the grid's shape on the ground."""
    ground = grid.pixel_size * (grid.width, grid.height)
    width, height = np.maximum(1, np.rint(SIDE * ground / ground.max())).astype(int).tolist()
    return height, width


def is_upside_down(grid: "Grid") -> bool:
    return bool(grid.crs and grid.transform.e > 0)


def paint(codes: Array, palette: Sequence[Swatch], grid: "Grid") -> Image.Image:
    """With north up, and clear where there is no class. `codes` may be of any resolution."""
    numbers = np.zeros(codes.shape, np.uint8)
    for number, entry in enumerate(palette, start=1):
        numbers[codes == entry.code] = number
    image = Image.fromarray(numbers[::-1] if is_upside_down(grid) else numbers)
    image.putpalette([0, 0, 0, 0, *(part for e in palette for part in (*e.rgb, 255))], "RGBA")
    return image.resize(picture_shape(grid)[::-1], Image.Resampling.NEAREST)
