"""Cloud-optimised GeoTIFFs that appear whole, with their sidecars, or not at all."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import rasterio.shutil

from tuner._common.errors import InputError, printable
from tuner._common.files import check_outputs, replacing_all
from tuner.geo.io.drafts import Draft, quietly
from tuner.geo.io.gdal import anywhere, open_dataset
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


@dataclass(frozen=True)
class Output:
    path: Path
    bands: Sequence[str]
    palette: Sequence[Swatch] = ()  # without one, the bands are float32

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


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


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
    for number, field in enumerate(FIELDS):
        definition = SubElement(table, "FieldDefn", index=str(number))
        for key, value in zip(("Name", "Type", "Usage"), field, strict=True):
            SubElement(definition, key).text = str(value)
    for number, entry in enumerate(palette):
        row = SubElement(table, "Row", index=str(number))
        for value in (entry.code, names[entry.code], *entry.rgb):
            SubElement(row, "F").text = str(value)
    ElementTree(root).write(sidecar(path), "utf-8")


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
    with draft.failures():
        with anywhere():
            rasterio.shutil.copy(draft.path, final, driver="COG", compress="deflate", **options)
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
        stack.enter_context(quietly())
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
