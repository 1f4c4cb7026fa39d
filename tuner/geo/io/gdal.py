"""Opening files with GDAL, so that its complaints become one message."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import rasterio
from rasterio.drivers import raster_driver_extensions
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from tuner._common.errors import InputError
from tuner._common.files import split_part

CACHE_BYTES = 256 * 2**20
ALSO_VECTORS = ("GPKG", "KMLSUPEROVERLAY", "Rasterlite")  # by their files' names
HDF4 = b"\x0e\x03\x13\x01"  # how such a file starts

_filters = threading.RLock()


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
        # Warping block by block gives the same pixels whichever window asks for them.
        with rasterio.Env(GDAL_VRT_WARP_USE_DATASET_RASTERIO=False), as_rasterio_errors():
            yield
    except (RasterioError, OSError) as error:
        if _is_hdf4(path):
            raise InputError(
                f"{path} is HDF4, which rasterio's own GDAL cannot read. Convert it with a GDAL "
                "that can, such as QGIS's or conda-forge's with libgdal-hdf4: "
                f"`gdal_translate -sds {split_part(path)[0].name} bands.tif`."
            ) from error
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"{path} cannot be {action}: {cause}") from error


def bounded_cache() -> Any:
    """A context in which GDAL does not take its usual twentieth of the machine's memory."""
    return rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES)


@contextmanager
def anywhere() -> Iterator[None]:
    """An image without a place on Earth is welcome here, so rasterio need not warn of one."""
    with _filters, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


def open_dataset(name: str | Path, mode: str = "r", **profile: Any) -> Any:
    with anywhere():
        return rasterio.open(name, mode, **profile)


def is_raster(path: Path) -> bool:
    """Whether GDAL opens it as a raster, or it is meant to by its name."""
    file = split_part(path)[0]
    try:
        with reporting(file), open_dataset(file) as dataset:
            return bool(dataset.count or dataset.subdatasets)
    except InputError:
        driver = raster_driver_extensions().get(file.suffix.lower().lstrip("."))
        return driver not in (None, *ALSO_VECTORS) or _is_hdf4(file)
