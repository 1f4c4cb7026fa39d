"""Refusing a raster whose download stopped early. GDAL reads the rest of some formats as zeros."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from tuner.errors import InputError

CLASSIC_NETCDF = (b"CDF\x01", b"CDF\x02")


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


def _netcdf_is_whole(file: Path) -> bool:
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


def _ends_are_readable(dataset: Any) -> bool:
    """Some formats store the top row last. Read line by line, GDAL misses no missing byte."""
    try:
        with rasterio.Env(GDAL_ONE_BIG_READ="NO"):
            for row in 0, dataset.height - 1:
                dataset.read(dataset.count, window=Window(dataset.width - 1, row, 1, 1))
    except RasterioIOError as error:
        if dataset.driver == "VRT":  # whose message names the file at fault
            raise error
        return False
    return True


def check_whole(file: Path, dataset: Any) -> None:
    if dataset.driver == "ENVI":
        whole = _envi_is_whole(file, dataset)
    else:
        whole = (
            _netcdf_is_whole(file) if dataset.driver == "netCDF" else _ends_are_readable(dataset)
        )
    if not whole:
        raise InputError(
            f"{file} cannot be read to its end: it is shorter than its header says, or damaged. "
            "Download or copy it again."
        )
