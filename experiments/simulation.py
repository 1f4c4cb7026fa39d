"""Simulated landscapes and scenes, which stand in for imagery that is not available."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rasterio.transform import from_origin
from scipy import ndimage
from scipy.stats import rankdata

from experiments.scenes import Array, Data, write_map, write_raster

PLACE = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_000_000, 30, 30)}
FIELD_PIXELS = 80
CLOUDY, MOST_LEAN = 0.2, 0.45
# As a share of the paper's points, from the fields that are most like their class to the least.
CONFIDENCE = {"sure": 0.205, "quite sure": 0.532, "less sure": 0.183, "unsure": 0.08}


def patches(shape: tuple[int, int], pixels: int, rng: np.random.Generator) -> Array:
    """Voronoi cells of about that many pixels, numbered from 0."""
    seeds = np.zeros(shape, bool)
    seeds.flat[rng.choice(seeds.size, max(1, seeds.size // pixels), replace=False)] = True
    nearest = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
    return np.asarray(np.cumsum(seeds).reshape(shape)[tuple(nearest)] - 1)


def landscape(
    side: int, shares: Sequence[float], rng: np.random.Generator, zones: int = 1
) -> tuple[Array, Array]:
    """Each pixel's field, and each field's class. A class keeps to a few of the `zones`."""
    fields = patches((side, side), FIELD_PIXELS, rng)
    zone = np.empty(count := fields.max() + 1)
    zone[fields] = rng.permutation(zones)[patches((side, side), side**2 // zones, rng) % zones]
    ranks = rankdata(zone + rng.normal(0, 1, count))
    return fields, np.searchsorted(np.cumsum(shares) / np.sum(shares), (ranks - 0.5) / count)


def _render(
    signatures: Array, fields: Array, kinds: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """(layer, row, column), and how far each field leans towards another class. Edges are mixed."""
    spread, count = signatures.std(axis=0).mean(), len(kinds)
    lean = rng.uniform(0, MOST_LEAN, (count, 1))
    spectra = (1 - lean) * signatures[kinds] + lean * signatures[rng.permutation(kinds)]
    spectra += 0.3 * spread * rng.normal(size=spectra.shape)
    image = ndimage.gaussian_filter(spectra.T.astype(np.float32)[:, fields], (0, 0.7, 0.7))
    image += 0.5 * spread * rng.standard_normal(image.shape, np.float32)
    return image, lean[:, 0]


def spectral_scene(
    folder: Path, kinds: Mapping[str, Sequence[str]], bands: int, side: int, seed: int
) -> Data:
    """One date. The classes of each of the `kinds` are more alike than the others."""
    rng = np.random.default_rng(seed)
    classes = [name for members in kinds.values() for name in members]
    broad = rng.normal(0, 500, (len(kinds), bands)).repeat(list(map(len, kinds.values())), axis=0)
    signatures = 3000 + broad + rng.normal(0, 200, broad.shape)
    fields, codes = landscape(side, [1] * len(classes), rng)
    image = write_raster(folder / "image.tif", _render(signatures, fields, codes, rng)[0], **PLACE)
    return {"image": [image]} | write_map(folder / "labels.tif", codes[fields], classes, **PLACE)


def series_scene(
    folder: Path,
    shares: Mapping[str, float],
    variables: Sequence[str],
    years: int,
    side: int,
    seed: int,
    ancillary: Sequence[str] = (),
    zones: int = 1,
) -> Data:
    """A file of 16-day values with cloud gaps for each variable, and undated smooth layers.

    Beside them lies confidence.tif, of an interpreter who is less sure of a field that leans more.
    """
    rng = np.random.default_rng(seed)
    days = np.tile(np.arange(23) * 16, years)
    dates = [str(np.datetime64(f"{2001 + n // 23}-01-01") + day) for n, day in enumerate(days)]
    level, swing, peak, erratic = rng.random((4, len(shares), len(variables), 1))
    weather = rng.normal(size=years).repeat(23)
    season = np.cos(2 * np.pi * (days - 150 - 100 * peak) / 365)
    signatures = 0.3 + 0.1 * level + (0.1 * swing + 0.02 * erratic * weather) * season
    fields, codes = landscape(side, list(shares.values()), rng, zones)
    image, lean = _render(signatures.reshape(len(shares), -1), fields, codes, rng)
    clouds = ndimage.gaussian_filter(rng.random((len(days), side, side), np.float32), (0, 4, 4))
    clouds = clouds > np.quantile(clouds, 1 - CLOUDY)
    files = [
        write_raster(folder / f"{name}.tif", np.where(clouds, np.nan, stack), dates, **PLACE)
        for name, stack in zip(variables, np.split(image, len(variables)), strict=True)
    ]
    for name in ancillary:
        layer = ndimage.gaussian_filter(rng.normal(size=(1, side, side)), (0, side / 4, side / 4))
        files.append(write_raster(folder / f"{name}.tif", layer, [name], **PLACE))
    doubt = np.searchsorted(np.cumsum(list(CONFIDENCE.values()))[:-1], lean / MOST_LEAN)
    write_map(folder / "confidence.tif", doubt[fields], [*CONFIDENCE], **PLACE)
    return {"image": files} | write_map(folder / "labels.tif", codes[fields], [*shares], **PLACE)


def lakes(path: Path, side: int, seed: int) -> Path:
    """A water mask, which is 1 on a few fields."""
    fields, kinds = landscape(side, [97, 3], np.random.default_rng([seed, 1]))
    return Path(write_raster(path, kinds[fields][None].astype(np.uint8), **PLACE))
