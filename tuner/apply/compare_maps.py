"""Maps set against reference labels and against each other."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tuner._common.arrays import Array
from tuner._common.errors import InputError
from tuner._common.files import Paths, expand
from tuner._common.progress import Watch, unwatched, watched
from tuner.apply.crossing import agreements
from tuner.apply.map_layers import (
    ClassLayer,
    harmonised,
    mapped_areas,
    names_of,
    numbered,
    on_one_grid,
)
from tuner.apply.map_report import write_map_report
from tuner.apply.strata import declared_strata, is_uncertain
from tuner.data.labels import LabelCase, unify
from tuner.data.legend import read_legend
from tuner.data.source import Decimal
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.labels.fields import FieldLabels
from tuner.geo.labels.pixels import Labels, labelled_pixels
from tuner.geo.labels.reading import Reading, open_labels
from tuner.geo.maps.classmap import NO_CLASS
from tuner.records.findings import (
    OF_A_CENSUS,
    OF_A_PROBABILITY_SAMPLE,
    OF_DOUBTFUL_POINTS,
    OF_THE_LABELS,
    Findings,
)
from tuner.stats.accuracy import Assessment, error_matrix
from tuner.stats.mcnemar import compare_all

MOST_PIXELS = 1_000_000
COMPLETE = 0.9  # of a map; labels that cover so much are a reference map, not a sample
REFERENCE = "reference"

logger = logging.getLogger(__name__)


def _census(
    labels: Labels, truth: Array, layers: dict[str, ClassLayer], watch: Watch
) -> dict[str, Assessment]:
    """Each map against every pixel of the labels, however many there are."""
    names, (rows, *tables) = numbered([truth, *(layer.classes for layer in layers.values())])
    matrices = np.zeros((len(layers), len(names), len(names)), np.int64)
    sources = [layer.source for layer in layers.values()]
    strips = sources[0].grid.strips()
    for strip in watched(strips, len(strips), "counting", watch):
        pixels = labels.pixels(strip)
        places = pixels.positions - strip.row_off * strip.width
        codes = (source.read(strip).ravel()[places] for source in sources)
        found = np.stack([table[code] for table, code in zip(tables, codes, strict=True)])
        whole = (found != NO_CLASS).all(axis=0)
        for matrix, mapped in zip(matrices, found, strict=True):
            matrix += error_matrix(rows[pixels.codes[whole]], mapped[whole], len(names))
    assessments = {}
    for name, matrix in zip(layers, matrices, strict=True):
        seen = np.flatnonzero(matrix.sum(axis=0) + matrix.sum(axis=1))
        classes, matrix = [names[place] for place in seen], matrix[np.ix_(seen, seen)]
        assessments[name] = Assessment.of(matrix, classes, int(matrix.sum()))
    return assessments


def _assess(
    opened: Callable[[], Labels],
    labels: Labels,
    truth: Array,
    layers: dict[str, ClassLayer],
    method: str,
    interval: str,
    probability_sample: bool,
    watch: Watch,
) -> Findings:
    """`opened` gives the `labels` anew, since they can be read only once."""
    first = next(iter(layers.values()))
    pixels, groups, _, total, notes = labelled_pixels(
        labels, first.source.grid, MOST_PIXELS, 0, watch
    )
    predicted = {
        name: np.append(layer.classes, "")[layer.source.at(pixels.positions)]
        for name, layer in layers.items()
    }
    whole = np.all([classes != "" for classes in predicted.values()], axis=0)
    if not whole.any():
        raise InputError(f"{labels.path}: no labelled pixel has a class in every map.")
    if not whole.all():
        notes.append(
            f"Left out {(~whole).sum():,} of {len(whole):,} pixels that a map leaves blank."
        )
    pixels, groups = pixels.take(whole), groups[whole]
    columns = [truth[pixels.codes], *(classes[whole] for classes in predicted.values())]
    reference, *others = unify(columns, "keep")
    models = dict(zip(layers, others, strict=True))
    for note in notes:
        logger.warning(note)
    result = Findings.of(reference, models, groups, method, interval)
    mapped = min(layer.source.counts[layer.classes != ""].sum() for layer in layers.values())
    if strata := declared_strata(labels, pixels, first, probability_sample):
        result.adjusted = {name: strata.assess(reference, models[name]) for name in models}
        result.comparisons = compare_all(reference, models, groups, method, strata.weights)
        result.weighted = True
        result.estimates = OF_A_PROBABILITY_SAMPLE
    elif total * whole.mean() >= COMPLETE * mapped:
        result.models = _census(opened(), truth, layers, watch)
        result.n = next(iter(result.models.values())).n
        result.estimates = OF_A_CENSUS.format(result.n / mapped)
    elif is_uncertain(labels):
        result.estimates = OF_DOUBTFUL_POINTS
    elif labels.noun != "point":
        result.estimates = OF_THE_LABELS
    return result


def compare_maps(
    maps: Paths,
    labels: Paths | None = None,
    *,
    label: str = "class",
    group: str | None = None,
    legend: Paths | None = None,
    agreement: str | Path | None = None,
    out: str | Path | None = None,
    probability_sample: bool = False,
    crs: str | None = None,
    ignore: Sequence[object] | None = None,
    method: str = "exact",
    interval: str = "wilson",
    label_case: LabelCase | None = None,
    decimal: Decimal | None = None,
    watch: Watch = unwatched,
) -> Findings:
    """Assess maps against reference labels, and test each pair of maps for a difference.

    Everything is read on the first map's grid.

    Args:
        maps: One or more rasters of classes.
        labels: The reference, as points, polygons or a raster. Without it, the maps are only
            compared with each other.
        label: The field that holds the reference's classes.
        group: A field whose value says which of the reference's features belong together.
        legend: A table that renames the classes of the maps and the labels, so that they match.
        agreement: A raster to write, of how many maps give each pixel its commonest class.
        out: A folder to write the report and its tables into.
        probability_sample: Declares that the points are a random or systematic sample of the first
            map, so that areas can be estimated. Points from `sample_map` do not need this.
        crs: The labels' coordinate system, if their file lacks it or has a wrong one.
        ignore: The labels to leave out.
        method: The form of McNemar's test: `"exact"`, `"chi2"` or `"corrected"`.
        interval: The method for the overall accuracy's interval: `"wilson"` or `"normal"`.
        label_case: Whether labels such as Forest and forest `"merge"`, or you `"keep"` them apart.
        decimal: The decimal mark of a table of points, if 1,234 could mean either.
        watch: A function that is called with a step's title, the work done and the whole work, to
            show progress.

    Returns:
        A record with each map's accuracy in `models`, the tests in `comparisons`, the cross-tables
        in `agreements` and the mapped areas in `maps`. With a probability sample, `adjusted` has
        each map's area-adjusted accuracy and areas.
    """
    paths, files, table = expand(maps), expand(labels or ()), expand(legend or ())
    if len(paths) + bool(labels or out) < 2:
        raise InputError("Give --labels to assess the map against, a second map, or --out.")
    with bounded_cache():
        sources, reference = on_one_grid(paths), None
        if labels:
            owners = [*(name for file in files for name in names_of(file)), REFERENCE]
            renaming = read_legend(table, owners) if table else None
            left_out = None if ignore is None else list(map(str, ignore))
            reading = Reading(label, group, crs, left_out, None, renaming, label_case, decimal)
            opened = partial(open_labels, files, sources[0].grid, paths[0], reading)
            reference = opened()
            reading.check_ignored()
        layers, truth = harmonised(sources, table, label_case, reference)
        result = Findings()
        if reference:
            result = _assess(
                opened, reference, truth, layers, method, interval, probability_sample, watch
            )
        elif probability_sample:
            raise InputError("A probability sample needs its points. Give them with --labels.")
        maps, inputs = dict(layers), [*paths, *files, *table]
        if len(layers) == 1 and isinstance(reference, FieldLabels):
            layers[REFERENCE] = ClassLayer(reference.source, np.append(truth, "")[reference.codes])
        if len(layers) > 1:
            raster = Path(agreement) if agreement else None
            result.agreements = agreements(layers, raster, inputs, watch)
        elif agreement:
            raise InputError("An agreement raster needs two maps, or a raster as the labels.")
        result.area_unit = sources[0].grid.area_unit[0]
        result.maps = mapped_areas(maps, table, truth)
        if out:
            write_map_report(Path(out), result, maps, inputs)
    return result
