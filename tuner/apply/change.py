"""The change between two maps: where it is, how much is mapped, and how much a sample shows."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tuner._common.arrays import Array
from tuner._common.errors import InputError, listed, outages
from tuner._common.files import Paths, expand
from tuner._common.limits import MOST_CLASSES, check_limit
from tuner._common.progress import Watch, unwatched, watched
from tuner.apply.crossing import agreements
from tuner.apply.map_layers import ClassLayer, harmonised, mapped_areas, numbered, on_one_grid
from tuner.apply.map_report import earlier_files, figure_of, methods, shared_colours, write_page
from tuner.apply.strata import declared_strata
from tuner.data.labels import LabelCase, as_text, spelling_key
from tuner.data.legend import read_legend
from tuner.data.table import Table
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.writing import Output, check_rasters, writing
from tuner.geo.labels.pixels import labelled_pixels
from tuner.geo.labels.reading import Reading, read_shapes
from tuner.geo.labels.shapes import ShapeLabels
from tuner.geo.maps.classmap import NO_CLASS, ClassMap
from tuner.geo.maps.colours import distinct_colours, paled
from tuner.geo.maps.palette import ARROW, Swatch
from tuner.geo.maps.sampling import DATES, MOST_POINTS
from tuner.records.findings import OF_A_PROBABILITY_SAMPLE, Agreement, Findings
from tuner.report import map_sheets

TRANSITIONS = "transitions"
FIELDS = DATES, ("from", "to"), ("before", "after")
AS_MAPPED = "An error in either map shows as change, so mapped change is usually too large."

logger = logging.getLogger(__name__)


def _palette(pair: Agreement, colours: Mapping[str, str]) -> dict[tuple[int, int], Swatch]:
    """A code reads as the two classes' numbers. What is unchanged is pale, so change stands out."""
    cells = [(int(row), int(col)) for row, col in np.argwhere(pair.matrix)]
    check_limit(
        len(cells), MOST_CLASSES, "The maps have {} transitions", "Merge classes: --legend."
    )
    changes = sorted((c for c in cells if c[0] != c[1]), key=lambda c: -pair.matrix[c[0]][c[1]])
    pale = {(n, n): paled(colours[name]) for n, name in enumerate(pair.classes) if (n, n) in cells}
    strong = dict(zip(changes, distinct_colours([""] * len(changes), pale.values()), strict=True))
    base = 100 if len(pair.classes) < 100 else 1000
    return {
        (row, col): Swatch(
            base * (row + 1) + col + 1, pair.transition(row, col), (pale | strong)[row, col]
        )
        for row, col in cells
    }


def _write(
    output: Output,
    layers: Sequence[ClassLayer],
    palette: Mapping[tuple[int, int], Swatch],
    watch: Watch,
) -> None:
    (classes, tables), grid = numbered([layer.classes for layer in layers]), layers[0].source.grid
    with writing(grid, [output]) as (draft,):
        codes = np.full((len(classes) - NO_CLASS,) * 2, draft.nodata, draft.dtype)
        for cell, entry in palette.items():
            codes[cell] = entry.code
        for strip in watched(grid.strips(), len(grid.strips()), "writing", watch):
            rows, cols = (t[one.source.read(strip)] for t, one in zip(tables, layers, strict=True))
            draft.write(codes[rows, cols], strip)


def _reference(table: Table, known: Mapping[str, str]) -> Array:
    """Each point's transition, or "" if it is not yet labelled. `known` are classes by spelling."""
    for names in FIELDS:
        if all(found := [table.find(name) for name in names]):
            ends = [as_text(table.columns[str(name)]) for name in found]
            break
    else:
        name = table.require("class", "Or give the fields earlier and later.")
        parts = [re.split(r"→|->", text, maxsplit=1) for text in as_text(table.columns[name])]
        ends = [np.array([part[end].strip() for part in parts], object) for end in (0, -1)]
    if (half := (ends[0] == "") != (ends[1] == "")).any():
        raise InputError(
            f"{table.path}: point {table.lines[half][0]} has a class for only one date."
        )
    if foreign := sorted({x for end in ends for x in end if x and spelling_key(x) not in known}):
        raise InputError(
            f"{table.path} has the classes {listed(foreign)}, and the maps "
            f"{listed(dict.fromkeys(known.values()))}. Correct them, or list them in a --legend."
        )
    pairs = ([known.get(spelling_key(x), "") for x in pair] for pair in zip(*ends, strict=True))
    return np.array([ARROW.join(pair) if all(pair) else "" for pair in pairs], object)


def _adjust(
    found: Findings, labels: ShapeLabels, layer: ClassLayer, declared: bool, watch: Watch
) -> None:
    pixels, groups, _, _, notes = labelled_pixels(labels, layer.source.grid, MOST_POINTS, 0, watch)
    mapped = np.append(layer.classes, "")[layer.source.at(pixels.positions)]
    if not (whole := mapped != "").all():
        notes.append(f"Left out {(~whole).sum():,} points that a map leaves blank.")
    for note in notes:
        logger.warning(note)
    pixels, mapped = pixels.take(whole), mapped[whole]
    if not (whole.any() and (strata := declared_strata(labels, pixels, layer, declared))):
        raise InputError(
            f"{labels.path} is not known to be a probability sample of the change. Draw one with "
            f"`tuner sample {layer.source.path}`, or declare it with --probability-sample."
        )
    truth = labels.values(pixels)
    counted = Findings.of(truth, {TRANSITIONS: mapped}, groups[whole], "exact", "wilson")
    found.n, found.models, found.estimates = counted.n, counted.models, OF_A_PROBABILITY_SAMPLE
    found.adjusted = {TRANSITIONS: strata.assess(truth, mapped)}
    same = ([len(set(name.split(ARROW))) == 1 for name in side] for side in (truth, mapped))
    found.changes = strata.assess(*(np.where(side, "unchanged", "changed") for side in same))


def _summary(found: Findings) -> str:
    (pair,), unit = found.agreements, found.area_unit
    total, kept = float(np.sum(pair.areas)), float(np.trace(pair.areas))
    text = (
        f"The maps differ on {total - kept:,.1f} of {total:,.1f} {unit}, or {1 - kept / total:.1%}."
    )
    if found.changes and (area := found.changes.areas.get("changed")):
        low, high = area.interval
        text += f" The sample shows {area.value:,.1f} {unit} of change "
        text += f"(95% interval {low:,.1f} to {high:,.1f})."
    return text


@outages()
def map_change(
    earlier: str | Path,
    later: str | Path,
    out: str | Path,
    *,
    labels: Paths | None = None,
    legend: Paths | None = None,
    probability_sample: bool = False,
    crs: str | None = None,
    label_case: LabelCase | None = None,
    watch: Watch = unwatched,
) -> Findings:
    """Map and tabulate the change between two maps, on the earlier one's grid.

    Args:
        earlier: The map of classes at the earlier date.
        later: The map of the same ground at the later date.
        out: The folder for the raster of transitions, its tables and a report.
        labels: Sampled points with their true classes in the fields `earlier` and `later`. They
            correct the areas for the maps' errors.
        legend: A table that renames the classes of both maps, so that they match.
        probability_sample: Declares that the points are a random or systematic sample of the
            transitions. Points from `sample_map` do not need this.
        crs: The labels' coordinate system, if their file lacks it or has a wrong one.
        label_case: Whether labels such as Forest and forest `"merge"`, or you `"keep"` them apart.
        watch: A function that is called with a step's title, the work done and the whole work, to
            show progress.

    Returns:
        A record like that of `compare_maps`, with the from-to table in `agreements[0].areas`.
    """
    paths, files, table = [Path(earlier), Path(later)], expand(labels or ()), expand(legend or ())
    inputs, raster = [*paths, *files, *table], Path(out, f"{TRANSITIONS}.tif")
    if probability_sample and not files:
        raise InputError("A probability sample needs its points. Give them with --labels.")
    with bounded_cache():
        layers = harmonised(on_one_grid(paths), table, label_case)[0]
        grid, (pair,) = next(iter(layers.values())).source.grid, agreements(layers, None, (), watch)
        found = Findings(agreements=[pair], area_unit=grid.area_unit[0], estimates=AS_MAPPED)
        found.maps = mapped_areas(layers, table, np.zeros(0, object))
        points = None
        if files:
            names = [*pair.classes, *(x for one in found.maps.values() for x in one.vanished)]
            known = {spelling_key(name): name for name in names}
            rows = (
                read_legend(table, ["reference", *(f.name for f in files)]).classes if table else {}
            )
            known = {spelling_key(key): name for key, name in rows.items()} | known
            vectors = read_shapes(files, grid, Reading(label="", crs=crs))
            points = ShapeLabels(vectors, _reference(vectors.table, known), None, grid, None)
        colours = shared_colours(layers.values())
        palette = _palette(pair, colours)
        output = Output(raster, ["transition"], list(palette.values()))
        check_rasters([output], inputs)
        earlier_files(
            Path(out), [raster.name, *(f"{n}.csv" for n in map_sheets.of_change(found))], inputs
        )
        _write(output, list(layers.values()), palette, watch)
        source = ClassMap(raster)
        layer = ClassLayer(source, np.array(list(source.names.values()), object))
        figures = [figure_of("Transitions", layer, {x.name: x.colour for x in palette.values()})]
        figures += [figure_of(name, one, colours) for name, one in layers.items()]
        try:
            if points:
                _adjust(found, points, layer, probability_sample, watch)
        finally:  # the page must describe the raster beside it, even if the sample is refused
            write_page(
                *(Path(out), found, map_sheets.of_change(found), inputs),
                title=f"Change from {pair.a} to {pair.b}",
                summary=_summary(found),
                figures=figures,
                methods=methods(found, grid, "the transitions"),
            )
    return found
