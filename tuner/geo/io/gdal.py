"""Opening files with GDAL: its complaints become one message, and files cut short are refused."""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.drivers import raster_driver_extensions
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.windows import Window

from tuner._common.errors import InputError
from tuner._common.files import split_part
from tuner.geo.products.asset import Asset

CACHE_BYTES = 256 * 2**20
ALSO_VECTORS = ("GPKG", "KMLSUPEROVERLAY", "Rasterlite")  # by their files' names
HTTP = {"GDAL_HTTP_MAX_RETRY": 3, "GDAL_HTTP_RETRY_DELAY": 1, "GDAL_HTTP_TIMEOUT": 120}
OPTIONS = HTTP | {
    # Warping block by block gives the same pixels whichever window asks for them.
    "GDAL_VRT_WARP_USE_DATASET_RASTERIO": False,
    # xarray saves x and y without attributes, and such a cube would lie nowhere and upside down.
    "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS": True,
}
HDF4 = b"\x0e\x03\x13\x01"  # how such a file starts

_filters = threading.RLock()
CLASSIC_NETCDF = (b"CDF\x01", b"CDF\x02")
# A VRT may have thousands of these as sources, and GDAL fails by itself where one is short.
NOT_OPENED = (".tif", ".tiff", ".jp2")


def _is_hdf4(path: Path) -> bool:
    with suppress(OSError), split_part(path)[0].open("rb") as file:
        return file.read(len(HDF4)) == HDF4
    return False


@contextmanager
def as_rasterio_errors() -> Iterator[None]:
    """rasterio raises some of GDAL's errors as classes that it does not export."""
    try:
        yield
    except Exception as error:
        if type(error).__name__.startswith("CPLE_"):
            raise RasterioError(str(error)) from error
        raise


@contextmanager
def reporting(path: Path, action: str = "read as a raster") -> Iterator[None]:
    try:
        with rasterio.Env(**OPTIONS), as_rasterio_errors():
            yield
    except (RasterioError, OSError) as error:
        if _is_hdf4(path):
            raise InputError(
                f"{path} is HDF4, which rasterio's own GDAL cannot read. Convert it with a GDAL "
                "that can, such as QGIS's or conda-forge's with libgdal-hdf4: "
                f"`gdal_translate -sds {split_part(path)[0].name} bands.tif`."
            ) from error
        cause = " ".join(str(error.__cause__ or error).split())
        cause = re.sub(r"(://[^\s?]*)\?\S*", r"\1", cause)  # a link's signature is a secret
        raise InputError(f"{path} cannot be {action}: {cause}") from error


def bounded_cache(wanted: int = 0) -> Any:
    """A context in which GDAL does not take its usual twentieth of the machine's memory."""
    return rasterio.Env(GDAL_CACHEMAX=max(CACHE_BYTES, wanted))


@contextmanager
def anywhere() -> Iterator[None]:
    """An image without a place on Earth is welcome here, so rasterio need not warn of one."""
    with _filters, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


def open_dataset(name: str | Path, mode: str = "r", **profile: Any) -> Any:
    with anywhere():
        return rasterio.open(name, mode, **profile)


def open_asset(asset: Asset) -> Any:
    """Without a look at the files beside it, each of which would cost a request."""
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        return open_dataset(asset.address, driver=asset.driver)


def is_raster(path: Path) -> bool:
    """Whether GDAL opens it as a raster, or it is meant to by its name."""
    file = split_part(path)[0]
    try:
        with reporting(file), open_dataset(file) as dataset:
            return bool(dataset.count or dataset.subdatasets)
    except InputError:
        driver = raster_driver_extensions().get(file.suffix.lower().lstrip("."))
        return driver not in (None, *ALSO_VECTORS) or _is_hdf4(file)


def _cut_short(file: Path) -> InputError:
    return InputError(
        f"{file} cannot be read to its end: it is shorter than its header says, or damaged. "
        "Download or copy it again."
    )


def _envi_is_whole(file: Path, dataset: Any) -> bool:
    header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
    start = header.get("header_offset", "").strip()
    size = dataset.count * dataset.width * dataset.height * np.dtype(dataset.dtypes[0]).itemsize
    size += int(start) if start.isdigit() else 0
    if header.get("file_compression", "0").strip() == "0":
        return bool(file.stat().st_size >= size)
    with file.open("rb") as content:  # gzip ends with the length of what it holds
        content.seek(-4, os.SEEK_END)
        return bool(int.from_bytes(content.read(), "little") == size % 2**32)


def _netcdf_is_whole(file: Path, dataset: Any) -> bool:
    from scipy.io import netcdf_file

    with file.open("rb") as content, warnings.catch_warnings(action="ignore"):
        if content.read(4) not in CLASSIC_NETCDF:
            return True  # HDF5 checks its own length
        content.seek(0)
        try:
            netcdf_file(content, mmap=True).close()
        except (ValueError, TypeError, IndexError):
            return False
    return True


def _ends_are_readable(file: Path, dataset: Any) -> bool:
    """Some formats store the top row last. Read line by line, GDAL misses no missing byte."""
    try:
        with rasterio.Env(GDAL_ONE_BIG_READ="NO"):
            for row in 0, dataset.height - 1:
                dataset.read(dataset.count, window=Window(dataset.width - 1, row, 1, 1))
    except RasterioIOError:
        return False
    return True


CHECKS = {"ENVI": _envi_is_whole, "netCDF": _netcdf_is_whole}


def check_whole(file: Path, dataset: Any) -> None:
    """Refuse a file whose download stopped early. GDAL reads the rest of some formats as zeros."""
    if dataset.driver == "VRT":
        for source in map(Path, dataset.files):
            if source.suffix.lower() not in NOT_OPENED and source != file:
                # Headers are listed too, and are no rasters.
                with suppress(RasterioIOError), open_dataset(source) as member:
                    if member.count and member.driver != "VRT":
                        check_whole(source, member)
    elif not CHECKS.get(dataset.driver, _ends_are_readable)(file, dataset):
        raise _cut_short(file)


def check_shapefile(file: Path) -> None:
    """GDAL would read the missing shapes as empty. The header has the length, in pairs of bytes."""
    if file.suffix.lower() == ".shp":
        with file.open("rb") as content:
            if file.stat().st_size < 2 * int.from_bytes(content.read(28)[24:], "big"):
                raise _cut_short(file)
