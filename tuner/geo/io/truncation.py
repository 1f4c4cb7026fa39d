"""Refusing a file whose download stopped early. GDAL reads the rest of some formats as zeros."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from tuner._common.errors import InputError
from tuner.geo.io.gdal import open_dataset

CLASSIC_NETCDF = (b"CDF\x01", b"CDF\x02")
# A VRT may have thousands of these as sources, and GDAL fails by itself where one is short.
NOT_OPENED = (".tif", ".tiff", ".jp2")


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
