"""Cloud-optimised GeoTIFFs that appear whole, with their sidecars, or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import rasterio.shutil

from tuner._common.errors import InputError
from tuner._common.files import check_outputs, replacing_all
from tuner.geo.io.drafts import Draft, quietly
from tuner.geo.io.gdal import anywhere
from tuner.geo.io.grid import Grid
from tuner.geo.io.parts import with_parts
from tuner.geo.io.sidecars import COLOUR_TYPES, write_attributes, write_style
from tuner.geo.maps.classmap import NAME_TAG
from tuner.geo.maps.palette import Swatch, storage
from tuner.geo.maps.preview import draw_preview

SUFFIXES = (".tif", ".tiff")
DESCRIBING = (".aux.xml", ".ovr", ".msk")  # after a raster's name, files that GDAL reads with it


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
            write_attributes(final, palette, draft.dtype)
            write_style(final, palette, output.path)
            draw_preview(final, palette, grid, final.with_suffix(".png"))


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
