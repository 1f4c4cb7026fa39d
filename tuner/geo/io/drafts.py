"""Rasters that GDAL is writing. It may lose blocks without an error, so they are read back."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioError
from rasterio.windows import Window

from tuner._common.arrays import Array
from tuner._common.files import incomplete
from tuner.geo.io.gdal import as_rasterio_errors, open_dataset
from tuner.geo.io.grid import Grid

VALUES_AT_ONCE = 2**22


@contextmanager
def quietly() -> Iterator[None]:
    """Or GDAL prints its errors, and libtiff a line for each block that a full disk refuses."""
    with rasterio.Env(), ExitStack() as stack:
        with suppress(OSError, AttributeError):  # not every build shows libtiff's functions
            set_handler = ctypes.CDLL(rasterio.shutil.__file__).TIFFSetErrorHandler
            set_handler.argtypes, set_handler.restype = [ctypes.c_void_p], ctypes.c_void_p
            stack.callback(set_handler, set_handler(None))
        yield


def _checksum(values: Array) -> int:
    """It adds up over windows of any shape. All NaNs count alike, as GDAL may swap them."""
    if values.dtype.kind == "f" and (gaps := np.isnan(values)).any():
        values = np.where(gaps, values.dtype.type(np.nan), values)
    words = np.ascontiguousarray(values).view(f"u{min(4, values.itemsize)}")
    return int(words.sum(dtype=np.uint64))


def _pieces(dataset: Any) -> Iterator[Window]:
    """Runs of whole tiles, which GDAL unpacks on several threads."""
    height, width = dataset.block_shapes[0]
    width *= max(2, VALUES_AT_ONCE // (height * width * dataset.count))
    for top in range(0, dataset.height, height):
        for left in range(0, dataset.width, width):
            yield Window(left, top, width, height).crop(dataset.height, dataset.width)


def _read_back(path: Path, **options: Any) -> tuple[int, int]:
    """The checksum of a file's values, and the number of its overviews."""
    with open_dataset(path, NUM_THREADS="ALL_CPUS", **options) as dataset:
        for (row, column), _ in dataset.block_windows(1):
            dataset.block_size(1, row, column)  # raises for a lost tile, which reads as nodata
        parts = (dataset.read(window=window) for window in _pieces(dataset))
        return sum(map(_checksum, parts)), len(dataset.overviews(1))


class Draft:
    """An uncompressed file, whose pixels are each written once, in parts and in any order."""

    def __init__(
        self, path: Path, output: Path, grid: Grid, count: int, dtype: str, nodata: float
    ) -> None:
        """`output` is the file that it serves, which errors name."""
        self.path, self.output, self.dtype, self.nodata = path, output, dtype, nodata
        self._checksum = 0
        with self.failures():
            self.dataset = open_dataset(
                path,
                "w+",
                driver="GTiff",
                width=grid.width,
                height=grid.height,
                crs=grid.crs,
                transform=None if grid.transform.is_identity else grid.transform,
                count=count,
                dtype=dtype,
                nodata=nodata,
                tiled=True,
                interleave="band",
                sparse_ok=True,  # or closing a draft that is given up would first fill it
                **({"photometric": "MINISBLACK"} if count > 1 else {}),
            )

    @contextmanager
    def failures(self) -> Iterator[None]:
        """The folder could be made and the values are our own, so no failure is the input's."""
        try:
            with as_rasterio_errors():
                yield
        except (RasterioError, OSError, SystemError) as error:
            raise incomplete(self.output, error) from error

    def write(self, values: Array, window: Window) -> None:
        """`values` are (band, row, column), or (row, column) for a single band."""
        values = values.astype(self.dtype, copy=False).reshape(-1, *values.shape[-2:])
        self._checksum += _checksum(values)
        with self.failures():
            self.dataset.write(values, window=window)

    def close(self) -> None:
        with self.failures():
            self.dataset.close()

    def check(self, parts: Iterable[Array]) -> None:
        """That `parts`, as read from the draft, are all that was written."""
        if sum(map(_checksum, parts)) != self._checksum:
            raise incomplete(self.output)

    def check_copy(self, path: Path) -> None:
        """That a tiled copy holds all that was written, and that its overviews can be read."""
        with self.failures():
            checksum, overviews = _read_back(path)
            for level in range(overviews):
                _read_back(path, OVERVIEW_LEVEL=level)
        if checksum != self._checksum:
            raise incomplete(self.output)
