"""Sentinel-2's SAFE products, of Level 1C and 2A."""

import re
from collections.abc import Sequence
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import shapely
from rasterio.features import rasterize
from rasterio.io import MemoryFile

from tuner._common.errors import InputError, listed
from tuner.geo.io.gdal import open_asset, reporting
from tuner.geo.products.asset import Asset
from tuner.geo.products.kinds import AGAIN
from tuner.geo.products.members import Member
from tuner.geo.products.metadata import damage_in, sentinel_scaling
from tuner.geo.products.sensors import BANDS, SENTINEL
from tuner.geo.scene.dates import find_time
from tuner.geo.scene.roles import Clouds, known_clouds

IMAGE = re.compile(rf"(?!.*MSK_).*_(B[01]\d|B8A|SCL)(?:_(\d\d)m)?{AGAIN}\.(?:jp2|tiff?)", re.I)
GRANULE = re.compile(r"T\d\d[A-Z]{3}_\d{8}T\d{6}", re.I)  # which starts the name of a band
# Level 1C's masks: since baseline 04.00 a raster whose first bands are these, and before, outlines.
RASTER_MASK, OUTLINES, CLOUD_KINDS = "MSK_CLASSI_B00", "MSK_CLOUDS_B00.GML", ("OPAQUE", "CIRRUS")
MASK_METRES, CLOUDY = 60, Clouds(bits=tuple(range(8)))


def _outlines(file: Member, kind: str) -> list[shapely.Polygon]:
    """rasterio's GDAL has no driver for GML, and pyogrio's would write beside the file."""

    def ring(positions: ElementTree.Element) -> np.ndarray:
        numbers = np.array((positions.text or "").split(), float)
        return numbers.reshape(-1, int(positions.get("srsDimension", 2)))[:, :2]

    with damage_in(file.path, "the outlines of the clouds"):
        rings = [
            list(map(ring, polygon.iterfind(".//{*}posList")))
            for mask in ElementTree.fromstring(file.read_bytes()).iterfind(".//{*}MaskFeature")
            if mask.findtext("{*}maskType") == kind
            for polygon in mask.iterfind(".//{*}Polygon")
        ]
        return [shapely.Polygon(shell, holes) for shell, *holes in rings]


def _burnt(file: Member, like: Asset) -> MemoryFile:
    """The outlines as the raster that later products have."""
    with reporting(like.path), open_asset(like) as band:
        factor = MASK_METRES / band.res[0]
        height, width = (int(np.ceil(size / factor - 1e-6)) for size in band.shape)
        place = {"crs": band.crs, "transform": band.transform @ band.transform.scale(factor)}
    memory, size = MemoryFile(ext="tif"), {"width": width, "height": height}
    with memory.open("GTiff", count=2, dtype="uint8", compress="deflate", **size, **place) as out:
        for number, kind in enumerate(CLOUD_KINDS, 1):
            if shapes := _outlines(file, kind):
                out.write(rasterize(shapes, out.shape, transform=out.transform, dtype="u1"), number)
    return memory


def _level1_masks(files: Sequence[Member], like: Asset) -> list[Asset]:
    if file := next((file for file in files if file.path.stem.upper() == RASTER_MASK), None):
        mask = replace(like, address=file.address, path=file.path)
    elif file := next((file for file in files if file.name.upper() == OUTLINES), None):
        memory = _burnt(file, like)
        mask = replace(like, address=memory.name, path=file.path, holder=memory)
    else:
        return []
    mask = replace(mask, role="", scaling=None, fill=None, clouds=CLOUDY)
    return [
        replace(mask, band=f"MSK_CLASSI_{kind}", number=number)
        for number, kind in enumerate(CLOUD_KINDS, 1)
    ]


def sentinel_assets(metadata: Member, files: Sequence[Member]) -> list[Asset]:
    """Each band at its finest, and the mask. `files` are those beside and below the metadata."""
    top, content = metadata.path.absolute().parent, metadata.read_bytes()
    level = f"{SENTINEL} L{metadata.path.stem[-2:].upper()}"
    images = [(found, file) for file in files if (found := IMAGE.fullmatch(file.name))]
    images.sort(key=lambda image: image[0][2] or "", reverse=True)
    finest = {found[1].upper(): file for found, file in images}
    granules = {found[0].upper() for _, file in images if (found := GRANULE.search(file.name))}
    if len(granules) > 1:
        raise InputError(
            f"{top} has the bands of several products together: {listed(sorted(granules), 3)}. "
            "Give each a folder of its own, with its metadata."
        )
    if not finest.keys() & BANDS[SENTINEL]:
        raise InputError(f"{top} has Sentinel-2's metadata, but none of its bands.")
    assets = []
    for band in (band for band in (*BANDS[SENTINEL], "SCL") if band in finest):
        file, role = finest[band], BANDS[SENTINEL].get(band, "")
        with damage_in(metadata.path, f"the date, scale and offset of {band}"):
            start = ElementTree.fromstring(content).findtext(".//{*}PRODUCT_START_TIME")
            day = find_time(start or file.name)
            scaling = sentinel_scaling(content, "", band) if role else None
            if not day or (role and not scaling):
                raise ValueError("they are missing")
        asset = Asset(file.address, file.path, top.name, level, day[:10], band, role)
        assets.append(replace(asset, scaling=scaling, fill=0, clouds=known_clouds(band)))
    return assets if "SCL" in finest else assets + _level1_masks(files, assets[0])
