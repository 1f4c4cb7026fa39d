"""One raster file, read by window on any grid, with NaN wherever it has no value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from tuner.arrays import Floats
from tuner.data.samples import usable
from tuner.errors import InputError, listed, unknown
from tuner.files import existing
from tuner.geo.gdal import open_dataset, reporting
from tuner.geo.grid import Grid, is_located

GLANCE = 256  # rows and columns that show what kind of values a band holds
OPAQUE_SHARE = 0.9
USUAL_FILLS = (-9999.0, -32768.0)  # which programs write without declaring them


def _dataset_name(path: Path) -> str:
    """A NetCDF or HDF file holds several rasters, of which `file#name` picks one."""
    file, part = existing(path)
    with open_dataset(file) as dataset:
        if dataset.count and not part:
            return str(file)
        parts = {name.rpartition(":")[2].strip('"/'): name for name in dataset.subdatasets}
    if part is None:
        raise InputError(f"{path} holds the rasters {listed(parts)}. Name each as {file.name}#name")
    if part not in parts:
        raise InputError(f"{file}: {unknown('raster', part, parts)}")
    return str(parts[part])


class Raster:
    def __init__(self, path: Path, fills: Sequence[float] = ()) -> None:
        """`fills` mean no value in a band that declares no nodata."""
        self.path = path
        with reporting(path):
            self._name = _dataset_name(path)
            with open_dataset(self._name) as dataset:
                self._describe(dataset, fills)
                if self.alpha_tagged:
                    self._untag(dataset)
        self._target = self.grid
        self._idle: list[Any] = []

    def _describe(self, dataset: Any, fills: Sequence[float]) -> None:
        if any("complex" in dtype for dtype in dataset.dtypes):
            raise InputError(f"{self.path} holds complex numbers. Save their amplitude instead.")
        if dataset.transform.is_identity and (dataset.gcps[0] or dataset.rpcs):
            raise InputError(
                f"{self.path} is placed by control points or RPCs, not on a grid. Warp it to one "
                "first, as gdalwarp does."
            )
        self.grid = Grid(dataset.crs, dataset.transform, dataset.width, dataset.height)
        self.block: tuple[int, int] = dataset.block_shapes[0]
        self.tags: dict[str, str] = dataset.tags()
        colours = dataset.colorinterp
        self.colours = dataset.colormap(1) if colours[0] == ColorInterp.palette else {}
        self.alpha_tagged = colours[-1] == ColorInterp.alpha and dataset.count > 1
        self.has_alpha = self.alpha_tagged and self._is_transparency()
        self.count: int = dataset.count - self.has_alpha
        self.descriptions = [(text or "").strip() for text in dataset.descriptions[: self.count]]
        self._nodata = [fills if own is None else [own] for own in dataset.nodatavals]
        self.declares_nodata = self.has_alpha or any(own is not None for own in dataset.nodatavals)
        self.fill = dataset.nodata if abs(dataset.nodata or np.inf) < 2**32 else 0
        self._scaling = list(zip(dataset.scales, dataset.offsets, strict=True))
        self._dtypes = dataset.dtypes
        self._own_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]

    def _unreduced(self) -> Any:
        """Without its overviews, which may hold averages, or lie in any other file."""
        return open_dataset(self._name, OVERVIEW_LEVEL="NONE")

    def _is_transparency(self) -> bool:
        """Programs tag any fourth band as alpha. A real one is opaque nearly wherever it is set."""
        with self._unreduced() as dataset:
            values = dataset.read(dataset.count, out_shape=self._glance_shape)
        return bool((values >= 255).any()) and bool(
            (values == values.max()).sum() >= OPAQUE_SHARE * (values > 0).sum()
        )

    def _untag(self, dataset: Any) -> None:
        """Read through a copy without the tag, or warping would mask by that band."""
        self._plain = MemoryFile(ext="vrt")
        rasterio.shutil.copy(dataset, self._plain.name, driver="VRT")
        with open_dataset(self._plain.name, "r+") as copy:
            copy.colorinterp = [ColorInterp.undefined] * copy.count
        self._name = self._plain.name

    @property
    def _glance_shape(self) -> tuple[int, int]:
        return min(GLANCE, self.grid.height), min(GLANCE, self.grid.width)

    def overview(self, shape: tuple[int, int]) -> Floats:
        """The first band's own values at so many rows and columns, with NaN for nodata."""
        with reporting(self.path), self._unreduced() as dataset:
            values = dataset.read(1, out_shape=shape, masked=True)
        return np.asarray(values.astype(np.float64).filled(np.nan))

    def glance(self) -> Floats:
        """The distinct values among some pixels from all over the first band."""
        values = self.overview(self._glance_shape)
        return np.unique(values[np.isfinite(values)])

    def category_names(self) -> dict[int, str]:
        """rasterio has no call for these, but a virtual copy lists them."""
        with reporting(self.path), open_dataset(self._name) as dataset, MemoryFile() as copy:
            rasterio.shutil.copy(dataset, copy.name, driver="VRT")
            entries = ElementTree.fromstring(copy.read()).findall("*/CategoryNames/Category")
        return {code: entry.text for code, entry in enumerate(entries) if entry.text}

    @property
    def warped(self) -> bool:
        return self._target is not self.grid

    def align(self, grid: Grid, owner: Path) -> None:
        """Read on `grid` from now on, which is that of the file `owner`."""
        own, located = self.grid, is_located(self.grid.crs) and is_located(grid.crs)
        same_size = (own.width, own.height) == (grid.width, grid.height)
        placeless = any(not g.crs and g.transform.is_identity for g in (own, grid))
        unchecked = own if located else Grid(grid.crs, own.transform, own.width, own.height)
        if same_size and (placeless or unchecked.covers_same(grid, 0.01)):
            return
        if not located:
            raise InputError(
                f"{self.path} is not on the grid of {owner.name}, and cannot be warped to it, "
                f"as {(owner if is_located(own.crs) else self.path).name} has no CRS. "
                f"They have {own.width} × {own.height} and {grid.width} × {grid.height} pixels."
            )
        if not own.overlaps(grid):
            raise InputError(
                f"{self.path} lies outside {owner.name}: it covers {own.extent}, and the other "
                f"{grid.extent}. Give files of one area, and mosaic tiles first."
            )
        self._target, self._idle = grid, []

    @contextmanager
    def _handle(self) -> Iterator[Any]:
        """Two threads that share a handle can get wrong pixels without an error."""
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = open_dataset(self._name)
            if self.warped:
                exact = np.result_type(np.float32, *self._dtypes).name
                target = {k: getattr(self._target, k) for k in Grid.__dataclass_fields__}
                handle = WarpedVRT(handle, **target, dtype=exact, nodata=np.nan)
        yield handle
        self._idle.append(handle)

    def read(self, window: Window, out: Floats | None = None) -> Floats:
        """(band, row, column), with the file's own scale and offset applied."""
        out = np.empty((self.count, window.height, window.width)) if out is None else out
        with reporting(self.path), self._handle() as handle:
            mixed = len(set(handle.dtypes)) > 1
            raw = [handle.read(b, window=window) for b in handle.indexes] if mixed else None
            raw = raw or handle.read(window=window)
            hidden = raw[-1] == 0 if self.has_alpha else None
            if self._own_mask and not self.warped:
                hidden = handle.read_masks(1, window=window) == 0
        for band, values, nodata, (scale, offset) in zip(
            out, raw, self._nodata, self._scaling, strict=False
        ):
            band[:] = values
            if values.dtype.kind == "f":
                band[~usable(values)] = np.nan
            for fill in nodata:
                if usable(np.array(fill)) and (fill >= 0 or values.dtype.kind != "u"):
                    band[values == fill] = np.nan
            if (scale, offset) != (1, 0):
                band *= scale
                band += offset
        if hidden is not None:
            out[:, hidden] = np.nan
        return out
