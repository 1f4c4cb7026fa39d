"""One raster file, read by window on any grid, with NaN wherever it has no value."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.errors import InputError, listed, unknown
from tuner._common.files import existing
from tuner.data.samples import usable
from tuner.geo.io.cubes import check_axes, check_bands, dated_names, stated_fills, subdatasets
from tuner.geo.io.gdal import check_whole, open_asset, open_dataset, reporting
from tuner.geo.io.grid import GEOCENTRIC, Grid, is_located, reproject
from tuner.geo.products.asset import Asset
from tuner.geo.scene.dates import DATE
from tuner.geo.scene.roles import is_quality

GLANCE = 256  # rows and columns that show what kind of values a band holds
OPAQUE_SHARE = 0.9
COARSER, MOST_CODES = 1.5, 50  # times a pixel's area; and whole numbers that may stand for classes
LOCAL = 10**6  # metres. A larger raster's outline may mean nothing in another CRS
USUAL_FILLS = (-9999.0, -32768.0)  # which programs write without declaring them


def _dataset_name(file: Path, part: str | None) -> tuple[str, str | None]:
    """`file#name` picks one raster of a NetCDF or HDF5 file, or else a band, which is returned."""
    with open_dataset(file) as dataset:
        parts = subdatasets(dataset)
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
        self,
        source: Path | Asset,
        fills: Sequence[float] = (),
        literal: bool = False,
        is_mask: bool = False,
    ) -> None:
        """`fills` mean no value in a band that declares no nodata. `literal` is as for a Scene."""
        self.asset = source if isinstance(source, Asset) else None
        self.path = path = source.path if isinstance(source, Asset) else source
        self._is_mask, self.undated = is_mask, ""  # why its time axis gives no dates
        self.file, self.part = (path, None) if self.asset else existing(path)
        with reporting(path):
            self._name, part = ("", None) if self.asset else _dataset_name(self.file, self.part)
            with self._open() as dataset:
                check_bands(dataset.count, path)
                self._describe(dataset, fills)
                if self.asset:  # whose formats fail by themselves where they are short
                    self._take_asset(dataset, self.asset)
                else:
                    check_whole(self.file, dataset)
                    is_cube = self.driver == "netCDF" and not literal
                    names = self._take_cube(dataset, fills) if is_cube else []
                    self._choose_bands(dataset, part, literal, names)
                if self.tagged_alpha:
                    self._untag(dataset)
                # Each handle decodes its own blocks, so where that is slow all threads share one.
                slow = self.driver == "JP2OpenJPEG" or (self.asset and "://" in self.asset.address)
        self._turn = threading.Lock() if slow else nullcontext()
        self.target, self._shift = self.grid, (0, 0)
        self._ranges = (0, self.grid.height), (0, self.grid.width)  # on the target
        self._resampling: Resampling | None = None
        self._idle: list[dict[Any, Any]] = []

    def _open(self) -> Any:
        return open_asset(self.asset) if self.asset else open_dataset(self._name)

    @property
    def stem(self) -> str:
        """What names it, where its bands' descriptions do not."""
        return self.asset.day if self.asset else self.path.stem

    @cached_property
    def middle(self) -> Floats:
        """In metres from the Earth's centre, if it has a place on Earth."""
        grid = self.grid
        xyz = np.append(grid.place(np.array([[grid.width, grid.height]]) / 2), [[0]], axis=1)
        return np.asarray(
            (reproject(grid.crs, GEOCENTRIC, xyz) if is_located(grid.crs) else xyz)[0]
        )

    @property
    def reach(self) -> float:
        """The length of its longer side on the ground."""
        return float((self.grid.pixel_size * (self.grid.width, self.grid.height)).max())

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
        self.driver: str = dataset.driver
        self.tags: dict[str, str] = dataset.tags()
        self._nodata = [fills if value is None else [value] for value in dataset.nodatavals]
        self._declared: float | None = dataset.nodata
        self.fill = dataset.nodata if abs(dataset.nodata or np.inf) < 2**32 else 0
        self._scaling = list(zip(dataset.scales, dataset.offsets, strict=True))
        self._dtypes = dataset.dtypes
        self._sources = [dataset.tags(number, ns="vrt_sources") for number in dataset.indexes]
        self._own_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
        flags = re.findall(r"\d[\d.eE+-]*", header.get("bbl", ""))  # ENVI's bad band list
        self._bad = {n for n, flag in enumerate(flags, 1) if re.fullmatch(r"[0.]+([eE].*)?", flag)}

    def _take_cube(self, dataset: Any, fills: Sequence[float]) -> list[str]:
        """Returns its bands' names, if they have dates."""
        check_axes(self.file, dataset)
        stated = stated_fills(dataset)
        self._nodata = [list({*known, *(stated or fills)}) for known in self._nodata]
        if stated and "_FillValue" not in dataset.tags(1):
            self._declared = stated[0]
        try:
            return dated_names(dataset)
        except ValueError as error:
            self.undated = f"{self.file.name}: its time axis cannot be read ({error})."
            return []

    def _choose_bands(
        self, dataset: Any, part: str | None, literal: bool, names: Sequence[str]
    ) -> None:
        """Bands are numbered from 1, as in the file."""
        texts = {n: (text or "").strip() for n, text in enumerate(dataset.descriptions, 1)}
        texts |= dict(enumerate(names, 1))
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

    def _take_asset(self, dataset: Any, asset: Asset) -> None:
        if asset.number > dataset.count:
            raise InputError(f"{self.path} lacks the band {asset.band}. Download it again.")
        self.numbers, self.count, self.descriptions = [asset.number], 1, [asset.band]
        self.tagged_alpha, self.alphas, self.colours = [], [], {}
        self.dtype, self.declares_nodata = self._dtypes[asset.number - 1], True
        if dataset.nodata is None and asset.fill is not None and np.isfinite(asset.fill):
            self._nodata, self._declared = [[asset.fill]] * dataset.count, asset.fill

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
        return self._resampling is not None

    def touches(self, window: Window) -> bool:
        (top, bottom), (left, right) = self._ranges
        across = window.col_off < right and window.col_off + window.width > left
        return bool(across and window.row_off < bottom and window.row_off + window.height > top)

    def footprint(self, window: Window) -> Mask:
        """The pixels of the window that the file covers."""
        rows, cols = np.mgrid[window.toslices()] + 0.5
        ground = self.target.place(np.column_stack([cols.ravel(), rows.ravel()]))
        places = self.grid.to_pixels(ground, self.target.crs)
        inside = (places >= 0) & (places < (self.grid.width, self.grid.height))
        return np.asarray(inside.all(axis=1).reshape(rows.shape))

    def rest(self) -> None:
        """Close its file, until it is read again."""
        self._idle.clear()

    def _holds_classes(self) -> bool:
        if self.asset:
            return bool(self.asset.clouds)
        if self.colours or any(map(is_quality, [self.path.name, *self.descriptions])):
            return True
        values = self.glance()
        return len(values) <= MOST_CODES and not (values % 1).any()

    def align(
        self, grid: Grid, owner: Path, coarser: str = "nearest", averaged: bool = False
    ) -> None:
        """Read on `grid` from now on, which is that of the file `owner`.

        `coarser` is the resampling of measurements whose pixels are larger than the grid's.
        """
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
                f"{grid.extent}. Give files of one area."
            )
        self.target, self._idle, edges = grid, [], stored.outline_in(grid)
        self._ranges = (0, grid.height), (0, grid.width)
        if stored.crs == grid.crs:
            left, top = np.rint(edges[0]).astype(int).tolist()
            if stored.covers_same(grid.cut(Window(left, top, stored.width, stored.height)), 0.01):
                self._shift = left, top
                self._ranges = (top, top + stored.height), (left, left + stored.width)
                return
        if np.isfinite(edges).all() and self.reach < LOCAL:
            low, high = edges.min(axis=0).astype(int) - 2, edges.max(axis=0).astype(int) + 2
            self._ranges = (low[1], high[1]), (low[0], high[0])
        self._resampling = Resampling.average if averaged else Resampling.nearest
        is_coarser = stored.pixel_size.prod() > COARSER * grid.pixel_size.prod()
        if coarser != "nearest" and is_coarser and not self._holds_classes():
            self._resampling = Resampling[coarser]
            if self._declared is None:  # a fill must not be blended with its neighbours
                self._blank = next(iter(np.intersect1d(self._nodata[0], self.glance())), 0)

    def _warp(self, dataset: Any, resampling: Resampling) -> Any:
        exact = np.result_type(np.float32, *self._dtypes).name
        options = {key: getattr(self.target, key) for key in Grid.__dataclass_fields__}
        if resampling == Resampling.bilinear:
            options["src_nodata"] = self._blank if self._declared is None else self._declared
        return WarpedVRT(dataset, **options, resampling=resampling, dtype=exact, nodata=np.nan)

    @contextmanager
    def _handle(self, resampling: Resampling | None) -> Iterator[Any]:
        """Two threads that share a handle can get wrong pixels without an error."""
        with self._turn:
            try:
                handles = self._idle.pop()
            except IndexError:
                handles = {None: self._open()}
            if resampling not in handles:
                handles[resampling] = self._warp(handles[None], resampling)
            yield handles[resampling]
            self._idle.append(handles)

    def read(
        self, window: Window, out: Floats | None = None, bands: Sequence[int] | None = None
    ) -> Floats:
        """(band, row, column), with the file's own scale and offset applied."""
        numbers = self.numbers if bands is None else [self.numbers[band] for band in bands]
        out = np.empty((len(numbers), window.height, window.width)) if out is None else out
        if not self.touches(window):
            out[:] = np.nan
            return out
        part, (left, top) = (
            window.intersection(Window.from_slices(*self._ranges, boundless=True)),
            self._shift,
        )
        if part != window:
            out[:] = np.nan
        row, col = part.row_off - window.row_off, part.col_off - window.col_off
        stored = Window(part.col_off - left, part.row_off - top, part.width, part.height)
        self._fill(out[:, row : row + part.height, col : col + part.width], numbers, stored)
        return out

    def _stored(
        self, numbers: list[int], window: Window, resampling: Resampling | None
    ) -> tuple[Any, list[Array]]:
        """The bands' numbers, and where each of the file's masks shows them."""
        with reporting(self.path), self._handle(resampling) as handle:
            mixed = len(set(handle.dtypes)) > 1
            raw = [handle.read(number, window=window) for number in numbers] if mixed else None
            raw = raw or handle.read(numbers, window=window)
            shown = [handle.read(number, window=window) > 0 for number in self.alphas]
            if self._own_mask and not self.warped:
                shown.append(handle.read_masks(1, window=window) > 0)
        return raw, shown

    def _fill(self, out: Floats, numbers: list[int], window: Window) -> None:
        raw, shown = self._stored(numbers, window, self._resampling)
        guessed = self._resampling == Resampling.bilinear and self._declared is None
        if guessed and (self.alphas or np.isnan(raw).any()):  # what seemed a fill may be a value
            nearest, shown = self._stored(numbers, window, Resampling.nearest)
            raw = np.where(np.isnan(raw), nearest, raw)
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
