"""Telling a product from other files. It needs no GDAL, so that any command can ask."""

import re
from contextlib import suppress
from pathlib import Path

from tuner._common.errors import InputError
from tuner._common.files import as_url
from tuner.geo.products.members import Member, is_archive, members
from tuner.geo.products.metadata import LANDSAT_ID, SENTINEL_FILE, SENTINEL_ID

LANDSAT_METADATA = re.compile(rf"{LANDSAT_ID.pattern}\w*_MTL\.(txt|xml|json)", re.I)
AGAIN = r"(?: ?\(\d+\))?"  # what a browser adds to the name of a second download
HLS_FILE = re.compile(
    r"(?P<product>HLS\.(?P<sensor>[LS]30)\.T\w{5}\.(?P<year>(?:19|20)\d\d)(?P<day>[0-3]\d\d)T\d{6}"
    r"\.v\d\.\d)\.(?P<band>\w+)(?:\.subset)?"
    rf"{AGAIN}\.tiff?",
    re.I,
)
OTHER_FOLDERS = ".zarr", ".gdb"  # which GDAL opens as they are
HEADER = 2**20  # bytes, within which a STAC file names its version


def is_stac(path: Path) -> bool:
    if path.suffix.lower() in (".json", ".geojson"):
        with suppress(OSError), path.open("rb") as file:
            return b'"stac_version"' in file.read(HEADER)
    return bool(as_url(path))


def is_metadata(name: str) -> bool:
    return bool(SENTINEL_FILE.fullmatch(name) or LANDSAT_METADATA.fullmatch(name))


def is_named_as_product(path: Path) -> bool:
    return bool(SENTINEL_ID.match(path.name) or LANDSAT_ID.match(path.name))


def is_holder(path: Path) -> bool:
    return is_archive(path) or (path.suffix.lower() not in OTHER_FOLDERS and path.is_dir())


def marks_product(file: Member) -> bool:
    """An archive in a folder counts under any name, and a link to a folder under a product's."""
    if is_archive(file.path):
        return is_product(file.path)
    if file.path.is_dir():
        return is_named_as_product(file.path)
    return is_metadata(file.name) or bool(HLS_FILE.fullmatch(file.name))


def is_product(path: Path) -> bool:
    """Or a holder of several. A damaged one counts, so that its reader can say what is wrong."""
    if not is_holder(path):
        return is_stac(path) or is_metadata(path.name)
    try:
        return is_named_as_product(path) or any(map(marks_product, members(path)))
    except InputError:
        return is_archive(path)
