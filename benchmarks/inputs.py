"""Generated files of any size, unlike those that the engine was tuned on."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import rasterio
import shapely
from scipy.io import netcdf_file

from tuner.geo.io.vectors import write_vectors

NAMES = np.array(["maize", "wheat", "rape", "meadow", "spruce", "beech", "town", "lake", "bog"])
BANDS = ["coastal", "blue", "green", "red", "edge", "nir", "swir1", "swir2"]
DATES = [str(np.datetime64("2021-01-05") + 15 * n) for n in range(24)]
PLACE = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 600_000, 0, -10, 5_700_000)}
FIELD = 4  # pixels each way


def _classes(shape, rng):
    shares = 0.7 ** np.arange(len(NAMES))
    return rng.choice(len(NAMES), shape, p=shares / shares.sum())


def _spectra(codes, depth, rng):
    """Skewed, with a brightness that all bands share."""
    means = np.random.default_rng(7).uniform(600, 3000, (len(NAMES), depth)).astype(np.float32)
    light = rng.standard_normal((*codes.shape, 1), np.float32)
    noise = rng.standard_normal((*codes.shape, depth), np.float32)
    return (means[codes] * np.exp(0.2 * light + 0.25 * noise)).clip(1, 60_000)


@cache
def table(rows, seed=0, kind="classes"):
    """A "survey" also has categories and gaps, and the label of a "quantity" is a number."""
    rng, path = np.random.default_rng(seed), Path(f"table-{rows}-{seed}-{kind}.csv")
    codes = _classes(rows, rng)
    values = (_spectra(codes, len(BANDS), rng).astype(float) / 10_000).round(4)
    columns = dict(zip(BANDS, values.T, strict=True)) | {"class": pa.array(NAMES).take(codes)}
    if kind == "quantity":
        height = 5 * np.tanh(values[:, 5] / values[:, 3] - 1) + 20 * values[:, 6]
        columns["class"] = (height + rng.normal(0, 0.5, rows)).round(2)
    if kind == "survey":
        for name, levels in ("soil", 6), ("district", 30):
            names = pa.array([f"{name} {chr(97 + n // 6)}{chr(97 + n % 6)}" for n in range(levels)])
            columns[name] = names.take((codes + rng.integers(0, levels // 2 + 1, rows)) % levels)
        columns["nir"] = pa.array(columns["nir"], mask=rng.random(rows) < 0.05)
    pyarrow.csv.write_csv(pa.table(columns), path)
    return str(path)


@cache
def labels(rows):
    """A reference, and three models' labels."""
    rng, path = np.random.default_rng(0), Path(f"labels-{rows}.csv")
    truth = _classes(rows, rng)
    wrong = {"reference": 0, "a": 0.1, "b": 0.11, "c": 0.2}
    columns = {
        name: pa.array(NAMES).take(np.where(rng.random(rows) < share, _classes(rows, rng), truth))
        for name, share in wrong.items()
    }
    pyarrow.csv.write_csv(pa.table(columns), path)
    return str(path)


def _fields(pixels):
    return _classes((round(pixels**0.5 / FIELD),) * 2, np.random.default_rng(0))


def _raster(path, bands, names=None, **profile):
    count, height, width = bands.shape
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", width, height, count, **layout, **PLACE | profile) as r:
        r.write(bands)
        r.descriptions = names or [None] * count
    return path


@cache
def scene(pixels, series=False):
    """Eight bands, or 24 dates of which a fifth are cloudy."""
    rng, names = np.random.default_rng(1), DATES if series else BANDS
    codes = _fields(pixels).repeat(FIELD, 0).repeat(FIELD, 1)
    bands = np.moveaxis(_spectra(codes, len(names), rng).astype(np.uint16), 2, 0)
    if series:
        bands[rng.integers(5, size=bands.shape, dtype=np.uint8) == 0] = 0
    return _raster(f"scene-{pixels}-{len(names)}.tif", bands, names, nodata=0)


@cache
def class_map(pixels, seed):
    rng, codes = np.random.default_rng(seed), _fields(pixels)
    codes = np.where(rng.random(codes.shape) < 0.15, _classes(codes.shape, rng), codes)
    band = (codes + 1).astype(np.uint8).repeat(FIELD, 0).repeat(FIELD, 1)
    return _raster(f"map-{pixels}-{seed}.tif", band[None], nodata=0)


@cache
def polygons(count, pixels):
    """Hexagons, each within one field of the scene of that many pixels."""
    codes, path = _fields(pixels), Path(f"polygons-{count}-{pixels}.gpkg")
    chosen = np.random.default_rng(2).choice(codes.size, count, replace=False)
    rows, cols = (FIELD * (index[:, None] + 0.5) for index in np.unravel_index(chosen, codes.shape))
    turn = np.arange(6) * np.pi / 3
    corners = PLACE["transform"] @ (cols + 1.9 * np.cos(turn), rows + 1.9 * np.sin(turn))
    shapes, crs = shapely.polygons(np.stack(corners, 2)), rasterio.CRS.from_string(PLACE["crs"])
    fields = {
        "class": codes.flat[chosen] + 1,
        "height": 2.3 * codes.flat[chosen] + chosen % 97 / 50,
    }
    write_vectors(path, "labels", shapes, crs, fields)
    return str(path)


def area(vertices, pixels):
    """A wavy disc in the scene of that many pixels."""
    turn, half = np.linspace(0, 2 * np.pi, vertices, endpoint=False), pixels**0.5 / 2
    radius = half * (0.8 + 0.1 * np.sin(turn * vertices // 100))
    ring = PLACE["transform"] @ (half + radius * np.cos(turn), half + radius * np.sin(turn))
    shapes, crs = shapely.polygons([np.stack(ring, 1)]), rasterio.CRS.from_string(PLACE["crs"])
    write_vectors(path := Path(f"area-{vertices}.gpkg"), "area", shapes, crs, {})
    return str(path)


@cache
def cube(pixels):
    with rasterio.open(scene(pixels, True)) as raster:
        values = raster.read().astype(np.int16)
    x, y = PLACE["transform"] @ ((np.arange(values.shape[1]) + 0.5,) * 2)
    with netcdf_file(path := f"cube-{pixels}.nc", "w", version=2) as file:
        for name, axis in {"time": 15.0 * np.arange(len(DATES)), "y": y, "x": x}.items():
            file.createDimension(name, len(axis))
            file.createVariable(name, "d", [name])[:] = axis
        file.variables["time"].units = f"days since {DATES[0]}"
        file.createVariable("ndvi", "h", ["time", "y", "x"])[:] = values
        file.variables["ndvi"]._FillValue = np.int16(0)
    return path


@cache
def catalogue(tiles, dates):
    """STAC items of four bands and 128 × 128 pixels, in rows of ten."""
    rng, items = np.random.default_rng(0), []
    for tile, day in np.ndindex(tiles, dates):
        name, assets = f"item-{tiles}-{dates}-{tile}-{day}", {}
        shift = rasterio.Affine.translation(128 * (tile % 10), 128 * (tile // 10))
        for band in "blue", "green", "red", "nir":
            values = rng.integers(1, 4000, (1, 128, 128), np.uint16)
            path = _raster(f"{name}-{band}.tif", values, transform=PLACE["transform"] @ shift)
            assets[band] = {"href": path, "eo:bands": [{"name": band, "common_name": band}]}
        facts = {"datetime": f"{np.datetime64(DATES[0]) + 5 * day}T10:00:00Z"}
        header = {"type": "Feature", "stac_version": "1.0.0", "geometry": None, "links": []}
        items.append(header | {"id": name, "properties": facts, "assets": assets})
    path = Path(f"items-{tiles}-{dates}.json")
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return str(path)
