"""Small scenes and labels, written with rasterio and plain GeoJSON."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import rasterio
import shapely
from rasterio.transform import Affine

from tests.helpers import QUICK
from tuner import run
from tuner.geo.io.gdal import open_dataset

UTM, ORIGIN = "EPSG:32633", Affine(10, 0, 500_000, 0, -10, 5_000_000)
NAMES = ("forest", "urban", "water")
SPECTRA = np.array([[300, 1500, 700], [600, 1700, 500], [400, 2000, 300], [3500, 2300, 150]])


def raster(name, values, descriptions=None, **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    defaults = {"driver": "GTiff", "crs": UTM, "transform": ORIGIN, "dtype": values.dtype}
    with open_dataset(name, "w", **defaults | shape | profile) as dataset:
        dataset.write(values)
        if descriptions:
            dataset.descriptions = descriptions
    return name


def read(name, band=None):
    with open_dataset(name) as dataset:
        return dataset.read(band)


def truth(side=60):
    """Squares of 10 pixels, in classes 0 to 2."""
    return np.add.outer(np.arange(side) // 10, np.arange(side) // 10) % 3


def bands(side=60, noise=100, seed=0):
    values = SPECTRA[:, truth(side)] + np.random.default_rng(seed).normal(0, noise, (4, side, side))
    return values.astype(np.float32)


def box(col, row, width=6, height=None):
    return shapely.box(*ORIGIN @ (col, row + (height or width)), *ORIGIN @ (col + width, row))


def vectors(name, features, crs=UTM, field="class"):
    """GeoJSON of (shape, label) or (shape, label, more fields)."""
    content = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": crs}},
        "features": [
            {
                "type": "Feature",
                "geometry": shape and shapely.geometry.mapping(shape),
                "properties": {field: label, **(more[0] if more else {})},
            }
            for shape, label, *more in features
        ],
    }
    Path(name).write_text(json.dumps(content))
    return name


def squares(names=NAMES, rows=range(6)):
    return [(box(10 * c + 2, 10 * r + 2), names[(r + c) % 3]) for r in rows for c in range(6)]


def job(values=None, features=None, descriptions=None, **data):
    """A job's content, with the scene and the labels that it does not name written for it."""
    if "image" not in data:
        data["image"] = raster("scene.tif", bands() if values is None else values, descriptions)
    if "labels" not in data:
        data["labels"] = vectors("labels.geojson", squares())
    return {"data": data | ({"features": features} if features else {})}


def train(*arguments, out="out", **data):
    return run(job(*arguments, **data), out=out, **QUICK)


def layer(name, which=None):
    meta, content = pyogrio.read_arrow(name, layer=which)
    table = pd.DataFrame(content.to_pydict())
    shapes = shapely.from_wkb(table.pop(meta["geometry_name"] or "wkb_geometry"))
    return table.assign(shape=shapes)


def pixel_of(table):
    """The rows and columns of extracted pixels."""
    return tuple(np.array(rasterio.transform.rowcol(ORIGIN, table["x"], table["y"])))
