"""Cloud-optimised GeoTIFFs that appear whole, with their sidecars, or not at all."""

import ctypes
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioError
from rasterio.windows import Window, subdivide

from tuner._common.arrays import Array
from tuner._common.errors import InputError, printable
from tuner._common.files import check_outputs, incomplete, replacing_all
from tuner.geo.io.gdal import anywhere, as_rasterio_errors, open_dataset
from tuner.geo.io.grid import Grid
from tuner.geo.io.parts import with_parts
from tuner.geo.maps.classmap import NAME_TAG
from tuner.geo.maps.palette import Swatch, storage
from tuner.geo.maps.picture import paint, picture_shape

SUFFIXES = (".tif", ".tiff")
DESCRIBING = (".aux.xml", ".ovr", ".msk")  # after a raster's name, files that GDAL reads with it
COLOUR_TYPES = ("uint8", "uint16")  # GeoTIFF has colour tables for no others
# GDAL's field types and usages in a raster attribute table.
FIELDS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
OURS = 'writer="tuner"'
DPI = 120
LEGEND_ROWS, LONGEST_NAME = 30, 40
VALUES_AT_ONCE = 2**22
BANDS_IN_A_TILE = 32  # at most, since GDAL holds several tiles, at a megabyte for each band
# For many bands of noisy floats, which deflate packs no smaller in four times as long.
QUICKLY = {"compress": "zstd", "predictor": "no", "interleave": "band"}


@contextmanager
def _quietly() -> Iterator[None]:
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


def _read_back(path: Path, **options: Any) -> tuple[int, int]:
    """The checksum of a file's values, and the number of its overviews."""
    with open_dataset(path, NUM_THREADS="ALL_CPUS", **options) as dataset:
        for (row, column), _ in dataset.block_windows(1):
            dataset.block_size(1, row, column)  # raises for a lost tile, which reads as nodata
        height, width = dataset.block_shapes[0]
        # In runs of whole tiles, which GDAL unpacks on several threads.
        width *= max(2, VALUES_AT_ONCE // (height * width * dataset.count))
        runs = subdivide(Window(0, 0, dataset.width, dataset.height), height, width)
        return sum(_checksum(dataset.read(window=run)) for run in runs), len(dataset.overviews(1))


class Draft:
    """An uncompressed file, whose pixels are each written once, in parts and in any order.

    GDAL may lose blocks without an error, so it is read back.
    """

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

    def read(self, window: Window) -> Array:
        with self.failures():
            return np.asarray(self.dataset.read(window=window))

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


@dataclass(frozen=True)
class Output:
    path: Path
    bands: Sequence[str]
    palette: Sequence[Swatch] = ()  # without one, the bands are float32
    packing: Mapping[str, str] = field(default_factory=dict)  # GDAL's options, if not the usual

    @property
    def describing(self) -> list[Path]:
        return [self.path.with_name(self.path.name + ending) for ending in DESCRIBING]

    @property
    def files(self) -> list[Path]:
        """All that writing it may replace or remove."""
        legends = [self.path.with_suffix(suffix) for suffix in (".png", ".qml") if self.palette]
        return [self.path, *legends, *self.describing]


def check_rasters(outputs: Sequence[Output], inputs: Iterable[Path]) -> None:
    for output in outputs:
        if output.path.suffix.lower() not in SUFFIXES:
            raise InputError(
                f"{output.path}: rasters are written as GeoTIFF. End the name in .tif."
            )
    check_outputs([file for output in outputs for file in output.files], with_parts(inputs))


def _write_attributes(path: Path, palette: Sequence[Swatch], dtype: str) -> None:
    """GDAL's class names, and a table that has the colours of codes of any type."""
    root = Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    names = {entry.code: printable(entry.name) for entry in palette}
    if dtype in COLOUR_TYPES:
        categories = SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            SubElement(categories, "Category").text = names.get(code)
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for number, column in enumerate(FIELDS):
        definition = SubElement(table, "FieldDefn", index=str(number))
        for key, value in zip(("Name", "Type", "Usage"), column, strict=True):
            SubElement(definition, key).text = str(value)
    for number, entry in enumerate(palette):
        row = SubElement(table, "Row", index=str(number))
        for value in (entry.code, names[entry.code], *entry.rgb):
            SubElement(row, "F").text = str(value)
    ElementTree(root).write(f"{path}.aux.xml", "utf-8")


def _write_style(path: Path, palette: Sequence[Swatch], replaced: Path) -> None:
    """Without this QGIS lists every entry of a colour table. A style of the user's own stays."""
    earlier = replaced.with_suffix(".qml")
    if earlier.exists() and OURS.encode() not in earlier.read_bytes():
        return
    root = Element("qgis", version="3.22", styleCategories="Symbology", writer="tuner")
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", type="paletted", band="1")
    colours = SubElement(renderer, "colorPalette")
    for entry in palette:
        look = {"value": str(entry.code), "label": printable(entry.name), "color": entry.colour}
        SubElement(colours, "paletteEntry", look, alpha="255")
    ElementTree(root).write(path.with_suffix(".qml"), "utf-8")


def _draw_preview(source: Path, palette: Sequence[Swatch], grid: Grid, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    height, width = picture_shape(grid)
    with open_dataset(source) as dataset:
        codes = dataset.read(1, out_shape=(height, width))
    figure = Figure((width / DPI, height / DPI), DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(paint(codes, palette, grid).convert("RGBA"), interpolation="none")
    axes.set_axis_off()
    legend = axes.legend(
        [Patch(facecolor=entry.colour, edgecolor="0.4", linewidth=0.5) for entry in palette],
        [" " + textwrap.fill(printable(entry.name), LONGEST_NAME) for entry in palette],
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        ncols=math.ceil(len(palette) / LEGEND_ROWS),
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(path, bbox_inches="tight", pil_kwargs={"compress_level": 3})


def _start(output: Output, grid: Grid, final: Path) -> Draft:
    dtype, nodata = storage(output.palette) if output.palette else ("float32", float("nan"))
    draft = Draft(final.with_name("draft"), output.path, grid, len(output.bands), dtype, nodata)
    draft.dataset.descriptions = output.bands
    draft.dataset.update_tags(**{f"{NAME_TAG}{entry.code}": entry.name for entry in output.palette})
    if dtype in COLOUR_TYPES:
        draft.dataset.write_colormap(1, {entry.code: entry.rgb for entry in output.palette})
    return draft


def _finish(output: Output, draft: Draft, grid: Grid, final: Path) -> None:
    draft.close()
    # Any resampling but nearest would invent class codes.
    options = {"overview_resampling": "nearest", "num_threads": "all_cpus", "bigtiff": "if_safer"}
    options |= {} if output.palette else {"predictor": "yes", "level": "1"}
    options |= {"interleave": "band"} if len(output.bands) > BANDS_IN_A_TILE else {}
    options |= {"compress": "deflate", **output.packing}
    with draft.failures():
        # GDAL would pack the overviews twice, first in a file of its own.
        with anywhere(), rasterio.Env(COG_TMP_COMPRESSION="NONE"):
            rasterio.shutil.copy(draft.path, final, driver="COG", **options)
        rasterio.shutil.delete(draft.path)
        draft.check_copy(final)
        if output.palette:
            palette = sorted(output.palette, key=lambda entry: entry.code)
            _write_attributes(final, palette, draft.dtype)
            _write_style(final, palette, output.path)
            _draw_preview(final, palette, grid, final.with_suffix(".png"))


@contextmanager
def writing(grid: Grid, outputs: Sequence[Output]) -> Iterator[list[Draft]]:
    """A draft to fill for each output. No file is replaced until all have been read back."""
    with replacing_all([output.path for output in outputs]) as finals, ExitStack() as stack:
        stack.enter_context(_quietly())
        drafts = [
            stack.enter_context(closing(_start(output, grid, final)))
            for output, final in zip(outputs, finals, strict=True)
        ]
        yield drafts
        stale = []  # what described an earlier file would be wrong for this one
        for output, draft, final in zip(outputs, drafts, finals, strict=True):
            _finish(output, draft, grid, final)
            stale += [file for file in output.describing if not final.with_name(file.name).exists()]
    for file in stale:
        file.unlink(missing_ok=True)
