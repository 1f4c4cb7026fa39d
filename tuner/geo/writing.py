"""Cloud-optimised GeoTIFFs that appear whole, with their sidecars, or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import rasterio.shutil

from tuner.errors import InputError, printable
from tuner.files import check_outputs, replacing
from tuner.geo.classmap import NAME_TAG, sidecar
from tuner.geo.gdal import anywhere, open_dataset, reporting
from tuner.geo.grid import Grid
from tuner.geo.palette import Entry, storage
from tuner.geo.preview import draw_preview

SUFFIXES = (".tif", ".tiff")
COLOUR_TYPES = ("uint8", "uint16")  # GeoTIFF has colour tables for no others
# GDAL's field types and usages in a raster attribute table.
FIELDS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))


@dataclass(frozen=True)
class Output:
    path: Path
    bands: Sequence[str]
    palette: Sequence[Entry] = ()  # without one, the bands are float32

    @property
    def files(self) -> list[Path]:
        return [self.path, *([self.path.with_suffix(".png")] if self.palette else [])]


def check_rasters(outputs: Sequence[Output], inputs: Sequence[Path]) -> None:
    for output in outputs:
        if output.path.suffix.lower() not in SUFFIXES:
            raise InputError(
                f"{output.path}: rasters are written as GeoTIFF. End the name in .tif."
            )
    check_outputs([file for output in outputs for file in output.files], inputs)


def open_draft(path: Path, grid: Grid, count: int, dtype: str, nodata: float) -> Any:
    """An uncompressed file, whose tiles can be written in parts and in any order."""
    return open_dataset(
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
        photometric="MINISBLACK" if count > 1 else None,
    )


def _rgb(entry: Entry) -> tuple[int, ...]:
    return tuple(bytes.fromhex(entry.colour[1:]))


def _write_sidecar(path: Path, palette: Sequence[Entry], dtype: str) -> None:
    """Where GIS programs look for class names, and for colours that the file cannot hold."""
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
        for value in (entry.code, names[entry.code], *_rgb(entry)):
            SubElement(row, "F").text = str(value)
    ElementTree(root).write(sidecar(path), "utf-8")


def _start(output: Output, grid: Grid, final: Path) -> Any:
    dtype, nodata = storage(output.palette) if output.palette else ("float32", float("nan"))
    draft = open_draft(final.with_name("draft"), grid, len(output.bands), dtype, nodata)
    draft.descriptions = output.bands
    draft.update_tags(**{f"{NAME_TAG}{entry.code}": entry.name for entry in output.palette})
    if dtype in COLOUR_TYPES:
        draft.write_colormap(1, {entry.code: _rgb(entry) for entry in output.palette})
    return draft


def _finish(output: Output, draft: Any, grid: Grid, final: Path) -> None:
    draft.close()
    # Any resampling but nearest would invent class codes.
    options = {"overview_resampling": "nearest", "num_threads": "all_cpus", "bigtiff": "if_safer"}
    options |= {} if output.palette else {"predictor": "yes", "level": "1"}
    with anywhere():
        rasterio.shutil.copy(draft.name, final, driver="COG", compress="deflate", **options)
    rasterio.shutil.delete(draft.name)
    if output.palette:
        _write_sidecar(final, output.palette, draft.dtypes[0])
        draw_preview(final, output.palette, grid, final.with_suffix(".png"))


@contextmanager
def writing(grid: Grid, outputs: Sequence[Output]) -> Iterator[list[Any]]:
    """A dataset to fill for each output."""
    with ExitStack() as stack:
        finals, drafts = [], []
        for output in outputs:
            stack.enter_context(reporting(output.path, "written"))
            finals.append(stack.enter_context(replacing(output.path)))
            drafts.append(stack.enter_context(closing(_start(output, grid, finals[-1]))))
        yield drafts
        for output, draft, final in zip(outputs, drafts, finals, strict=True):
            _finish(output, draft, grid, final)
        for output in outputs:  # what described an earlier file would be wrong for this one
            sidecar(output.path).unlink(missing_ok=True)
            output.path.with_name(f"{output.path.name}.ovr").unlink(missing_ok=True)
