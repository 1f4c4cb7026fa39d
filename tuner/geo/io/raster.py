"""One raster file, read by window on any grid, with NaN wherever it has no value."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from tuner._common.arrays import Floats
from tuner._common.errors import InputError, listed, unknown
from tuner._common.files import existing
from tuner.data.samples import usable
from tuner.geo.io.gdal import check_whole, open_dataset, reporting
from tuner.geo.io.grid import Grid, is_located
from tuner.geo.scene.dates import DATE

GLANCE = 256  # rows and columns that show what kind of values a band holds
OPAQUE_SHARE = 0.9
USUAL_FILLS = (-9999.0, -32768.0)  # which programs write without declaring them


def _dataset_name(file: Path, part: str | None) -> tuple[str, str | None]:
    """`file#name` picks one raster of a NetCDF or HDF5 file, or else a band, which is returned."""
    with open_dataset(file) as dataset:
        parts = {name.rpartition(":")[2].strip('"/'): name for name in dataset.subdatasets}
        if dataset.count and part not in parts:
            return str(file), part
    if part is None:
        raise InputError(f"{file} holds the rasters {listed(parts)}. Name each as {file.name}#name")
    if part not in parts:
        raise InputError(f"{file}: {unknown('raster', part, parts)}")
    return str(parts[part]), None


def _band_numbers(file: Path, dataset: Any, part: str) -> list[int]:
    """The band of that number, or those of that name, which may stand at several dates."""
    texts = [(text or "").strip() for text in dataset.descriptions]
    for names in texts, [DATE.sub("", text).strip(" _-.") for text in texts]:
        if found := [n for n, name in enumerate(names, 1) if name.casefold() == part.casefold()]:
            return found
    if part.isdecimal() and 1 <= int(part) <= dataset.count:
        return [int(part)]
    variables = {dataset.tags(number).get("NETCDF_VARNAME") for number in dataset.indexes}
    if variables == {part}:
        return list(dataset.indexes)
    choices = [text or str(number) for number, text in enumerate(texts, 1)]
    raise InputError(f"{file}: {unknown('band', part, choices)}")


class Raster:
    def __init__(
        self, path: Path, fills: Sequence[float] = (), literal: bool = False, is_mask: bool = False
    ) -> None:
        """`fills` mean no value in a band that declares no nodata. `literal` is as for a Scene."""
        self.path, self._is_mask = path, is_mask
        self.file, part = existing(path)
        with reporting(path):
            self._name, part = _dataset_name(self.file, part)
            with open_dataset(self._name) as dataset:
                self._describe(dataset, fills)
                check_whole(self.file, dataset)
                self._choose_bands(dataset, part, literal)
                if self.tagged_alpha:
                    self._untag(dataset)
        self.target = self.grid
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
        self._glance_shape = min(GLANCE, dataset.height), min(GLANCE, dataset.width)
        self.block: tuple[int, int] = dataset.block_shapes[0]
        self.tags: dict[str, str] = dataset.tags()
        self._nodata = [fills if value is None else [value] for value in dataset.nodatavals]
        self.fill = dataset.nodata if abs(dataset.nodata or np.inf) < 2**32 else 0
        self._scaling = list(zip(dataset.scales, dataset.offsets, strict=True))
        self._dtypes = dataset.dtypes
        self._sources = [dataset.tags(number, ns="vrt_sources") for number in dataset.indexes]
        self._own_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
        flags = re.findall(r"\d[\d.eE+-]*", header.get("bbl", ""))  # ENVI's bad band list
        self._bad = {n for n, flag in enumerate(flags, 1) if re.fullmatch(r"[0.]+([eE].*)?", flag)}

    def _choose_bands(self, dataset: Any, part: str | None, literal: bool) -> None:
        """Bands are numbered from 1, as in the file."""
        texts = {n: (text or "").strip() for n, text in enumerate(dataset.descriptions, 1)}
        colours = dict(enumerate(dataset.colorinterp, 1))
        chosen = _band_numbers(self.file, dataset, part) if part and not literal else []
        others = [n for n in list(texts)[-1 if literal else 0 :] if len(texts) > 1]
        self.tagged_alpha = [n for n in others if colours[n] == ColorInterp.alpha]
        tagged = set(self.tagged_alpha) - set(chosen)
        named = {n for n in others if texts[n].casefold() == "alpha" and not literal} - set(chosen)
        self.alphas = [
            number
            for number in sorted(tagged | named)
            if number in tagged & named or self._is_transparency(number, literal)
        ]
        # An alpha band that is not the last keeps its place, so that the rest keep their numbers.
        self.numbers = chosen or list(texts)[: -1 if dataset.count in self.alphas else None]
        self.count, first = len(self.numbers), self.numbers[0]
        self.descriptions = [texts[number] for number in self.numbers]
        self.dtype: str = self._dtypes[first - 1]
        self.colours = dataset.colormap(first) if colours[first] == ColorInterp.palette else {}
        self.declares_nodata = bool(self.alphas) or set(dataset.nodatavals) != {None}

    def declares_scale(self, band: int) -> bool:
        return bool(self._scaling[self.numbers[band] - 1] != (1, 0))

    def sources(self, band: int) -> list[Path]:
        """The files whose numbers a band of a VRT shows unchanged."""
        entries = map(ElementTree.fromstring, self._sources[self.numbers[band] - 1].values())
        return [
            self.file.parent / entry.findtext("SourceFilename", "")
            for entry in entries
            if not {"ScaleRatio", "LUT", "Exponent"} & {child.tag for child in entry}
        ]

    def is_bad(self, band: int) -> bool:
        return self.numbers[band] in self._bad

    def _unreduced(self) -> Any:
        """Without its overviews, which may hold averages, or lie in any other file."""
        return open_dataset(self._name, OVERVIEW_LEVEL="NONE")

    def _is_transparency(self, number: int, literal: bool) -> bool:
        """Programs tag any fourth band as alpha. A real one is opaque nearly wherever it is set."""
        if self._is_mask and number == 4:  # the clouds of a fourth date look just like one
            return False
        with self._unreduced() as dataset:
            values = dataset.read(number, out_shape=self._glance_shape)
        values = values[values > 0]
        if not len(values) or (literal and values.max() < 255):
            return False
        return bool(np.mean(values == values.max()) >= OPAQUE_SHARE)

    def _untag(self, dataset: Any) -> None:
        """Read through a copy without the tag, or warping would mask by that band."""
        self._plain = MemoryFile(ext="vrt")
        rasterio.shutil.copy(dataset, self._plain.name, driver="VRT")
        with open_dataset(self._plain.name, "r+") as copy:
            copy.colorinterp = [ColorInterp.undefined] * copy.count
        self._name = self._plain.name

    def overview(self, shape: tuple[int, int], band: int = 0) -> Floats:
        """A band's own values at so many rows and columns, with NaN for nodata."""
        with reporting(self.path), self._unreduced() as dataset:
            values = dataset.read(self.numbers[band], out_shape=shape, masked=True)
        return np.asarray(values.astype(np.float64).filled(np.nan))

    def glance(self, band: int = 0) -> Floats:
        """The distinct values among some pixels from all over a band."""
        values = self.overview(self._glance_shape, band)
        return np.unique(values[np.isfinite(values)])

    def virtual_band(self) -> ElementTree.Element:
        """The first band of a virtual copy, which lists what rasterio has no call for."""
        with reporting(self.path), open_dataset(self._name) as dataset, MemoryFile() as copy:
            rasterio.shutil.copy(dataset, copy.name, driver="VRT")
            return ElementTree.fromstring(copy.read()).findall("VRTRasterBand")[self.numbers[0] - 1]

    @property
    def warped(self) -> bool:
        return self.target is not self.grid

    def align(self, grid: Grid, owner: Path, averaged: bool = False) -> None:
        """Read on `grid` from now on, which is that of the file `owner`."""
        stored, located = self.grid, is_located(self.grid.crs) and is_located(grid.crs)
        same_size = (stored.width, stored.height) == (grid.width, grid.height)
        placeless = any(not g.crs and g.transform.is_identity for g in (stored, grid))
        unchecked = stored if located else replace(stored, crs=grid.crs)
        if same_size and (placeless or unchecked.covers_same(grid, 0.01)):
            return
        if not located:
            raise InputError(
                f"{self.path} is not on the grid of {owner.name}, and cannot be warped to it, "
                f"as {(owner if is_located(stored.crs) else self.path).name} has no CRS. "
                f"They have {stored.width} × {stored.height} and {grid.width} × {grid.height} "
                "pixels."
            )
        if not stored.overlaps(grid):
            raise InputError(
                f"{self.path} lies outside {owner.name}: it covers {stored.extent}, and the other "
                f"{grid.extent}. Give files of one area, and mosaic tiles first."
            )
        self.target, self._idle = grid, []
        self._resampling = Resampling.average if averaged else Resampling.nearest

    @contextmanager
    def _handle(self) -> Iterator[Any]:
        """Two threads that share a handle can get wrong pixels without an error."""
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = open_dataset(self._name)
            if self.warped:
                exact = np.result_type(np.float32, *self._dtypes).name
                target = {k: getattr(self.target, k) for k in Grid.__dataclass_fields__}
                target["resampling"] = self._resampling
                handle = WarpedVRT(handle, **target, dtype=exact, nodata=np.nan)
        yield handle
        self._idle.append(handle)

    def read(
        self, window: Window, out: Floats | None = None, bands: Sequence[int] | None = None
    ) -> Floats:
        """(band, row, column), with the file's own scale and offset applied."""
        numbers = self.numbers if bands is None else [self.numbers[band] for band in bands]
        out = np.empty((len(numbers), window.height, window.width)) if out is None else out
        with reporting(self.path), self._handle() as handle:
            mixed = len(set(handle.dtypes)) > 1
            raw = [handle.read(number, window=window) for number in numbers] if mixed else None
            raw = raw or handle.read(numbers, window=window)
            shown = [handle.read(number, window=window) > 0 for number in self.alphas]
            if self._own_mask and not self.warped:
                shown.append(handle.read_masks(1, window=window) > 0)
        for band, values, number in zip(out, raw, numbers, strict=True):
            nodata, (scale, offset) = self._nodata[number - 1], self._scaling[number - 1]
            band[:] = values
            if values.dtype.kind == "f":
                band[~usable(values)] = np.nan
            for fill in nodata:
                if usable(np.array(fill)) and (fill >= 0 or values.dtype.kind != "u"):
                    band[values == fill] = np.nan
            if (scale, offset) != (1, 0):
                band *= scale
                band += offset
        for seen in shown:
            out[:, ~seen] = np.nan
        return out
