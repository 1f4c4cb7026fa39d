"""Cloud-optimised GeoTIFFs that appear whole, with their sidecars, or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rasterio.shutil

from tuner.errors import InputError
from tuner.files import check_outputs, replacing
from tuner.geo.classmap import NAME_TAG
from tuner.geo.gdal import anywhere, open_dataset, reporting
from tuner.geo.grid import Grid
from tuner.geo.palette import Swatch, storage
from tuner.geo.preview import draw_preview
from tuner.geo.sidecars import COLOUR_TYPES, sidecar, write_attributes, write_style

SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class Output:
    path: Path
    bands: Sequence[str]
    palette: Sequence[Swatch] = ()  # without one, the bands are float32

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
        **({"photometric": "MINISBLACK"} if count > 1 else {}),
    )


def _start(output: Output, grid: Grid, final: Path) -> Any:
    dtype, nodata = storage(output.palette) if output.palette else ("float32", float("nan"))
    draft = open_draft(final.with_name("draft"), grid, len(output.bands), dtype, nodata)
    draft.descriptions = output.bands
    draft.update_tags(**{f"{NAME_TAG}{entry.code}": entry.name for entry in output.palette})
    if dtype in COLOUR_TYPES:
        draft.write_colormap(1, {entry.code: entry.rgb for entry in output.palette})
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
        palette = sorted(output.palette, key=lambda entry: entry.code)
        write_attributes(final, palette, draft.dtypes[0])
        write_style(final, palette, output.path)
        draw_preview(final, palette, grid, final.with_suffix(".png"))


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
