"""Maps of Sentinel-2 products: a whole tile against an area of interest, and many tiles."""

import json
import shutil
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.transform import from_origin

from benchmarks.page import seconds
from benchmarks.process import TUNER, measure

FULL, SMALL, FIELD, CRS = 10_980, 2048, 64, "EPSG:32633"
BANDS = {"B02": 1, "B03": 1, "B04": 1, "B08": 1, "B11": 2, "SCL": 2}  # by their pixels' size
SPECTRA = np.random.default_rng(0).integers(1300, 4000, (len(BANDS), 4))
METADATA = (
    "<Product><PRODUCT_START_TIME>2023-06-12T10:06:01Z</PRODUCT_START_TIME>"
    "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE></Product>"
)
JPEG2000 = {"reversible": True, "quality": 100, "blockxsize": 1024, "blockysize": 1024}


def _classes(rows, cols):
    return (rows // FIELD * 7 + (cols // FIELD) ** 2) % 4


def _product(side, place=(0, 0)):
    """A zip of a tile, at that column and row of tiles."""
    top = Path(
        f"S2A_MSIL2A_20230612T100601_N0300_R022_T33T{'UVWX'[place[0]]}{'LKJH'[place[1]]}_{side}.SAFE"
    )
    (folder := top / "GRANULE/L2A/IMG_DATA").mkdir(parents=True)
    (top / "MTD_MSIL2A.xml").write_text(METADATA)
    rng = np.random.default_rng(place)
    for spectrum, (band, factor) in zip(SPECTRA, BANDS.items(), strict=True):
        steps = np.arange(0, side, factor, dtype=np.int32)
        values = spectrum.astype("u2")[_classes(steps[:, None], steps)]
        values += rng.integers(0, 200, values.shape, "u2")
        values = np.full(values.shape, 4, "u1") if band == "SCL" else values
        corner = 500_000 + 10 * side * place[0], 5_000_000 - 10 * side * place[1]
        grid = {"crs": CRS, "transform": from_origin(*corner, 10 * factor, 10 * factor)}
        shape = {"width": len(steps), "height": len(steps), "count": 1, "dtype": values.dtype}
        name = folder / f"T_{band}_{10 * factor}m.jp2"
        with rasterio.open(name, "w", driver="JP2OpenJPEG", **shape, **grid, **JPEG2000) as out:
            out.write(values, 1)
    with zipfile.ZipFile(f"{top}.zip", "w") as archive:
        for file in top.rglob("*.*"):
            archive.write(file)
    shutil.rmtree(top)
    return f"{top}.zip"


def _boxes(name, boxes):
    """Each is its column, row, side and class."""
    features = []
    for col, row, side, label in boxes:
        x, y = 500_000 + 10 * col, 5_000_000 - 10 * row
        shape = shapely.box(x, y - 10 * side, x + 10 * side, y).__geo_interface__
        features.append({"type": "Feature", "geometry": shape, "properties": {"class": label}})
    crs = {"type": "name", "properties": {"name": CRS}}
    Path(name).write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
    )
    return name


def products(options):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        corners = [(col, row) for col in range(20, 600, FIELD) for row in range(20, 600, FIELD)]
        labels = _boxes("labels.geojson", [(c, r, 4, _classes(r, c) + 1) for c, r in corners])
        area = _boxes("area.geojson", [(3000, 5000, FULL // 10, 0)])
        tiles = [_product(SMALL, (col, row)) for col in range(4) for row in range(4)]
        job = "--image", tiles[0], "--labels", labels, "--no-tracking", "--out", "job"
        measure([TUNER, "run", *job], folder)
        full, whole = _product(FULL), None
        cases = {
            "The whole tile": [full],
            "An area of 1% of it": [full, "--aoi", area],
            f"4 tiles of {SMALL:,} pixels each way": [*tiles[:2], *tiles[4:6]],
            "16 such tiles": tiles,
        }
        for title, arguments in cases.items():
            taken, memory = measure(
                [TUNER, "predict", "job", *arguments, "--out", "map.tif"], folder
            )
            whole = whole or taken
            yield {
                "": title,
                "time": seconds(taken),
                "against the tile": f"{taken / whole:.3f}",
                "MB": f"{memory / 1e6:,.0f}",
            }
