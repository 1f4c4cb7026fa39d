"""The image of the mixed-pixels study: a land-cover map, aggregated and given mixed spectra."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
from scipy.ndimage import uniform_filter

import tuner
from experiments.scenes import Array
from experiments.simulation import landscape

# Each class with its NLCD codes, and its share of the paper's site in percent.
LEGEND = {
    "water": [11, 12],
    "developed": [21, 22, 23, 24],
    "barren": [31],
    "forest": [41, 42, 43],
    "shrubland": [51, 52],
    "herbaceous": [71, 72, 73, 74],
    "cultivated": [81, 82],
    "wetlands": [90, 95],
}
SHARES = [1.9, 9.3, 0.2, 50.8, 3.6, 2.9, 22.2, 9.1]
BLOCK, SIMULATED_SIDE = 5, 1500
ROWS_AT_ONCE = 2**15

# A spectrum is drawn for each class in a coarse pixel, or for each of its 25 fine pixels. With
# "scene" none is drawn: the fine pixels are the scene's own.
Endmembers = Literal["class", "pixel", "scene"]


def read_map(path: Path | None, legend: dict[str, list[int]], rng: np.random.Generator) -> Array:
    """Each pixel's place in `legend`, masked where it has none. Without a file, it is simulated."""
    if path is None:
        fields, classes = landscape(SIMULATED_SIDE, SHARES, rng)
        codes = np.array([members[0] for members in LEGEND.values()])[classes[fields]]
    else:
        try:
            with rasterio.open(path) as raster:
                codes = raster.read(1)
        except rasterio.errors.RasterioIOError as error:
            raise tuner.InputError(f"The map cannot be read: {error}") from error
    places = np.ma.MaskedArray(np.zeros(codes.shape, np.uint8), mask=True)
    for place, members in enumerate(legend.values()):
        places[np.isin(codes, members)] = place
    if places.count() == 0:
        raise tuner.InputError("The map has none of the legend's codes. Give it a legend.")
    return places


def _strata(found: Any) -> Array:
    return np.where(found.majority < 0, -1, 2 * found.majority + found.pure)


@dataclass(frozen=True)
class Mixer:
    mean: Array  # (class, band)
    deviation: Array
    endmembers: Endmembers

    def spectra(self, counts: Array, rng: np.random.Generator) -> Array:
        """The linear mixture for (pixel, class) counts. A sum of normal draws is one such draw."""
        shares = counts / BLOCK**2
        weights = shares**2 if self.endmembers == "class" else shares / BLOCK**2
        spread = np.sqrt(weights @ self.deviation**2)
        return np.asarray(shares @ self.mean + spread * rng.standard_normal(spread.shape), "f4")


@dataclass(frozen=True)
class Image:
    """Its classified pixels, sorted into strata: each class's mixed ones, then its pure ones."""

    x: Array
    starts: Array  # of each stratum in `x`, and their end
    blocks: list[Array]  # for each stratum, its blocks' class counts; without a mixer, spectra
    mixer: Mixer | None

    @classmethod
    def simulate(cls, found: Any, side: int, mixer: Mixer, rng: np.random.Generator) -> "Image":
        """The map's blocks are tiled up to `side`, and each pixel gets a spectrum of its own."""
        classes = len(mixer.mean)
        strata = _strata(found)
        copies = np.outer(*(np.bincount(np.arange(side) % n, minlength=n) for n in strata.shape))
        blocks = [found.counts[strata == stratum] for stratum in range(2 * classes)]
        sizes = [copies[strata == stratum].sum() for stratum in range(2 * classes)]
        starts = np.cumsum([0, *sizes])
        x = np.empty((starts[-1], mixer.mean.shape[1]), np.float32)
        for stratum, mixtures in enumerate(blocks):
            counts = mixtures.repeat(copies[strata == stratum], axis=0)
            for first in range(0, len(counts), ROWS_AT_ONCE):
                part = mixer.spectra(counts[first : first + ROWS_AT_ONCE], rng)
                x[starts[stratum] + first :][: len(part)] = part
        return cls(x, starts, blocks, mixer)

    @classmethod
    def aggregate(cls, fine: Array, bands: Array) -> "Image":
        """A real scene's (row, column, band) means in blocks, at every offset to have enough."""
        means, strata = (
            uniform_filter(np.nan_to_num(bands), (BLOCK, BLOCK, 1)),
            np.full(fine.shape, -1),
        )
        for row, col in product(range(BLOCK), repeat=2):
            found = tuner.block_majority(fine[row:, col:], BLOCK)
            found = replace(found, majority=np.append(found.classes, -1)[found.majority])
            centres = strata[row + BLOCK // 2 :: BLOCK, col + BLOCK // 2 :: BLOCK]
            centres[: len(found.pure), : found.pure.shape[1]] = _strata(found)
        blocks = [means[strata == stratum] for stratum in range(2 * fine.max() + 2)]
        return cls(np.concatenate(blocks), np.cumsum([0, *map(len, blocks)]), blocks, None)

    def classes_at(self, rows: Array) -> Array:
        return (np.searchsorted(self.starts, rows, "right") - 1) // 2

    def draw(self, size: int, share: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Spectra and classes of `size` pixels a class, `share` % of them mixed; and their rows.

        What a stratum lacks is drawn from further tiles, which lie outside the image.
        A real scene has none, so there some pixels are drawn twice.
        """
        mixed, spectra, rows = round(size * share / 100), [], []
        for stratum, blocks in enumerate(self.blocks):
            wanted = size - mixed if stratum % 2 else mixed
            start, end = self.starts[stratum : stratum + 2]
            rows.append(start + rng.choice(end - start, min(wanted, end - start), replace=False))
            further = rng.choice(blocks, wanted - len(rows[-1]))
            spectra += [
                self.x[rows[-1]],
                self.mixer.spectra(further, rng) if self.mixer else further,
            ]
        classes = np.arange(len(self.blocks) // 2).repeat(size)
        return np.concatenate(spectra), classes, np.concatenate(rows)
