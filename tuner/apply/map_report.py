"""The report of a map or of a change: one page, with its tables as CSV files beside it."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import NamedTuple

import numpy as np
import rasterio

from tuner._common.errors import InputError
from tuner._common.files import check_outputs, replacing, split_part
from tuner.apply.map_layers import ClassLayer
from tuner.geo.io.grid import Grid, is_located, reproject
from tuner.geo.io.parts import with_parts
from tuner.geo.io.vectors import WGS84
from tuner.geo.maps.palette import make_palette
from tuner.geo.maps.picture import Picture, is_upside_down, picture_shape
from tuner.records.files import REPORT
from tuner.records.findings import Findings
from tuner.report import map_sheets
from tuner.report.page import templates
from tuner.report.sheets import COUNT, Heading, Sheet

GENERATOR = "tuner's report of maps"
BAR = 0.3  # of the map's width, at most
UNADJUSTED = (
    "Mapped areas count the map's errors too. Adjusted areas need a probability sample: draw one "
    "with `tuner sample`, label it, and give it as --labels."
)


class Figure(NamedTuple):
    title: str
    picture: Picture
    aspect: float  # width over height
    scale: tuple[float, str] | None  # the bar's share of the width, and its length
    north: float  # degrees clockwise from up


def _scale(grid: Grid) -> tuple[float, str]:
    width = float(grid.pixel_size[0]) * grid.width
    decade = 10 ** math.floor(math.log10(BAR * width))
    metres = max(step * decade for step in (1, 2, 5) if step * decade <= BAR * width * 1.000001)
    return metres / width, f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"


def _north(grid: Grid) -> float:
    """True north at the middle, which a projection may turn."""
    middle = np.array([[grid.width, grid.height]]) / 2
    beyond = reproject(grid.crs, WGS84, grid.place(middle)) + np.array([0, 1e-4])
    across, down = (grid.to_pixels(beyond, WGS84) - middle)[0] * grid.pixel_size
    return float(
        np.nan_to_num(math.degrees(math.atan2(across, down if is_upside_down(grid) else -down)))
    )


def figure_of(title: str, layer: ClassLayer, colours: Mapping[str, str]) -> Figure:
    source, grid = layer.source, layer.source.grid
    names = [name for name in dict.fromkeys(layer.classes) if name]
    codes, shape = source.overview(picture_shape(grid)), picture_shape(grid)
    numbers = np.zeros(shape)
    for code, name in zip(source.codes, layer.classes, strict=True):
        numbers[codes == code] = names.index(name) + 1 if name else 0
    located = is_located(grid.crs)
    size = " × ".join(f"{side:.4g}" for side in grid.pixel_size) + " m" * located
    caption = f"{grid.width:,} × {grid.height:,} pixels of {size}, over {grid.extent}."
    picture = Picture.of(numbers, make_palette(names, colours=colours), grid, caption)
    return Figure(
        title,
        picture,
        shape[1] / shape[0],
        *((_scale(grid), _north(grid)) if located else (None, 0)),
    )


def shared_colours(layers: Iterable[ClassLayer]) -> dict[str, str]:
    """One for each class in all the maps: that of the first to have one, or else a default."""
    given, names = dict[str, str](), dict[str, None]()
    for source, classes in layers:
        names |= dict.fromkeys(filter(None, classes))
        for code, name in zip(source.codes, classes, strict=True):
            if (colour := source.colours.get(code)) and colour not in given.values():
                given.setdefault(name, colour)
    complete = given if given.keys() >= names.keys() else {}
    return {entry.name: entry.colour for entry in make_palette(list(names), colours=complete)}


def _inputs(paths: Sequence[Path]) -> Sheet:
    rows = []
    for path in dict.fromkeys(paths):
        if (file := split_part(path)[0]).is_file():
            with file.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
            rows.append([path.name, file.stat().st_size, digest])
        else:
            rows.append([path.name, None, None])
    return Sheet("Inputs", [Heading("file"), Heading("bytes", COUNT), Heading("SHA-256")], rows)


def methods(found: Findings, grid: Grid, subject: str) -> str:
    ground = "of the projection" if grid.has_equal_areas else "on the ellipsoid"
    sentences = [f"Mapped areas are sums of the pixels' areas {ground}, without nodata."]
    if found.agreements:
        sentences.append(
            f"Maps were read on the grid of {found.agreements[0].a} by nearest neighbour, and "
            "crossed over the pixels that both classify."
        )
    if found.adjusted:
        sentences.append(
            f"Accuracy and the areas of {subject} were estimated from a stratified probability "
            f"sample of {found.n:,} points, by the estimators of Olofsson et al. (2014) and "
            "Stehman (2014). Their 95% intervals are beta intervals that allow for one more point, "
            "after Fay and Feuer (1997); 1.96 standard errors (SE) are given beside them."
        )
    elif found.models:
        sentences.append(
            f"Accuracy was counted on {found.n:,} reference pixels. They were not declared to be a "
            "probability sample, so no area was adjusted."
        )
    if found.comparisons:
        sentences.append("Pairs of maps were compared by McNemar's test, with Holm's correction.")
    return " ".join(sentences) + (
        f" The work used tuner {version('svm-tuner')} with Python {python_version()}, NumPy "
        f"{np.__version__}, rasterio {rasterio.__version__} and GDAL {rasterio.__gdal_version__}."
    )


def earlier_files(folder: Path, names: Iterable[str], inputs: Sequence[Path]) -> list[Path]:
    """The tables of an earlier report there. No file of another origin may be replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --out names a folder for the report.")
    page = (folder / REPORT).read_text("utf-8", "replace") if (folder / REPORT).is_file() else ""
    is_ours = f'content="{GENERATOR}"'.replace("'", "&#39;") in page
    ours = [f"{name}.csv" for name in re.findall(r'<a href="(\w+)\.csv">', page) if is_ours]
    files = [folder / name for name in (REPORT, *names)]
    check_outputs({*files, *(folder / name for name in ours)}, with_parts(inputs))
    for file in files:
        if file.exists() and not (is_ours and (file.suffix != ".csv" or file.name in ours)):
            raise InputError(f"{file} exists, and is of no earlier report. Choose another --out.")
    return [folder / name for name in ours]


def write_page(
    folder: Path,
    found: Findings,
    tables: dict[str, Sheet],
    inputs: Sequence[Path],
    **content: object,
) -> None:
    tables = tables | {"inputs": _inputs(inputs)}
    earlier = earlier_files(folder, [f"{name}.csv" for name in tables], inputs)
    page = templates.get_template("map.html").render(
        content,
        generator=GENERATOR,
        tables=tables,
        warnings=map_sheets.vanished(found),
        estimates=found.estimates if found.adjusted else f"{found.estimates} {UNADJUSTED}",
    )
    with replacing(folder / REPORT) as draft:
        draft.write_text(page, "utf-8")
        for name, sheet in tables.items():
            sheet.save(draft.with_name(f"{name}.csv"))
    for file in earlier:
        if file.stem not in tables:
            file.unlink(missing_ok=True)


def _summary(found: Findings) -> str:
    name, first = next(iter(found.maps.items()))
    total = sum(first.areas.values())
    text = f"{name} shows {len(first.areas)} classes on {total:,.1f} {found.area_unit}."
    if adjusted := found.adjusted.get(name):
        share, (low, high) = adjusted.overall_accuracy.value, adjusted.overall_accuracy.interval
        text += f" Its overall accuracy is {share:.1%} (95% interval {low:.1%} to {high:.1%})."
    elif test := found.models.get(name):
        text += f" It agrees with {test.overall_accuracy:.1%} of {test.n:,} reference pixels."
    for pair in (pair for pair in found.agreements if pair.b in found.maps):
        text += (
            f" {pair.a} and {pair.b} agree on {pair.share:.1%} of the pixels that both classify."
        )
    return text


def write_map_report(
    folder: Path, found: Findings, layers: Mapping[str, ClassLayer], inputs: Sequence[Path]
) -> None:
    colours, grid = shared_colours(layers.values()), next(iter(layers.values())).source.grid
    write_page(
        *(folder, found, map_sheets.of_maps(found), inputs),
        title=f"Map report: {next(iter(layers))}",
        summary=_summary(found),
        figures=[figure_of(name, layer, colours) for name, layer in layers.items()],
        methods=methods(found, grid, "the classes"),
    )
