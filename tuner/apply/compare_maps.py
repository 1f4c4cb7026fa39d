"""Maps set against reference labels and against each other."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError, listed
from tuner._common.files import Paths, expand
from tuner._common.progress import Watch, unwatched, watched
from tuner.data.labels import WHOLE, LabelCase, as_text, unify
from tuner.data.legend import read_legend
from tuner.data.numbers import NumberReader
from tuner.data.source import Decimal
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.writing import Output, check_rasters, writing
from tuner.geo.labels.fields import FieldLabels
from tuner.geo.labels.pixels import Labels, Pixels, labelled_pixels
from tuner.geo.labels.reading import Reading, map_labels, open_labels
from tuner.geo.labels.shapes import ShapeLabels
from tuner.geo.maps.classmap import NO_CLASS, ClassMap
from tuner.geo.maps.palette import Swatch
from tuner.geo.maps.sampling import AREA, STRATUM, TOTAL
from tuner.geo.scene.layers import distinct
from tuner.records.findings import (
    OF_A_CENSUS,
    OF_A_PROBABILITY_SAMPLE,
    OF_THE_LABELS,
    Agreement,
    Findings,
)
from tuner.stats.accuracy import Assessment, error_matrix, kappa, overall_accuracy
from tuner.stats.areas import AreaAssessment, assess_areas
from tuner.stats.mcnemar import compare_all

MOST_PIXELS = 1_000_000
COMPLETE = 0.9  # of a map; labels that cover so much are a reference map, not a sample
REFERENCE = "reference"
NEGLIGIBLE = 0.01  # of the area, which may be in strata without a point
DISAGREE, AGREE = np.array([202, 58, 44]), np.array([214, 226, 236])

logger = logging.getLogger(__name__)


class ClassLayer(NamedTuple):
    source: ClassMap
    classes: Array  # of each of its codes; "" leaves one out


def _palette(maps: int) -> list[Swatch]:
    names = ["none agree", *(f"{n} of {maps} agree" for n in range(2, maps)), "all agree"]
    colours = np.linspace(DISAGREE, AGREE, maps).astype(np.uint8)
    return [Swatch(n + 1, names[n], "#" + colours[n].tobytes().hex()) for n in range(maps)]


def _numbered(legends: Sequence[Array]) -> tuple[list[str], list[Ints]]:
    """All the classes, and each legend as places among them. Its last place is for no class."""
    names = sorted(
        set(np.concatenate(legends)) - {""}, key=lambda n: n.zfill(9) if n.isdigit() else n
    )
    return names, [pd.Index(names).get_indexer(pd.Index([*legend, ""])) for legend in legends]


def _agreements(
    layers: dict[str, ClassLayer], out: Path | None, inputs: Sequence[Path], watch: Watch
) -> list[Agreement]:
    """Each pair of maps, pixel by pixel.

    `out` gets, for each pixel that all classify, how many maps give its commonest class.
    """
    sources = [layer.source for layer in layers.values()]
    classes, tables = _numbered([layer.classes for layer in layers.values()])
    grid, pairs = sources[0].grid, list(combinations(range(len(layers)), 2))
    matrices = [np.zeros((len(classes), len(classes)), np.int64) for _ in pairs]
    outputs = [Output(out, ["agreement"], _palette(len(layers)))] if out else []
    check_rasters(outputs, inputs)
    with writing(grid, outputs) as drafts:
        for strip in watched(grid.strips(), len(grid.strips()), "comparing", watch):
            maps = np.stack(
                [t[source.read(strip)] for t, source in zip(tables, sources, strict=True)]
            )
            votes, given = np.ones(maps.shape, np.uint8), maps != NO_CLASS
            for matrix, (a, b) in zip(matrices, pairs, strict=True):
                both = given[a] & given[b]
                matrix += error_matrix(maps[b][both], maps[a][both], len(classes))
                votes[a] += maps[a] == maps[b]
            for draft in drafts:
                draft.write(votes.max(axis=0) * given.all(axis=0), strip)
    found = []
    for (first, second), matrix in zip(combinations(layers, 2), matrices, strict=True):
        if not matrix.any():
            raise InputError(f"{first} and {second} have no classified pixel in common.")
        figures = int(matrix.sum()), overall_accuracy(matrix), kappa(matrix)
        found.append(Agreement(first, second, *figures, classes, matrix.tolist()))
    return found


def _census(
    labels: Labels, truth: Array, layers: dict[str, ClassLayer], watch: Watch
) -> dict[str, Assessment]:
    """Each map against every pixel of the labels, however many there are."""
    names, (rows, *tables) = _numbered([truth, *(layer.classes for layer in layers.values())])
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


def _names(path: Path) -> list[str]:
    return [path.name, path.stem]


def _classes(source: ClassMap, legend: Sequence[Path], by_code: bool) -> Array:
    """The class of each of a map's codes, or "" for one that is left out."""
    if legend:
        table = read_legend(legend, _names(source.path))
        return np.array(table.rename(map_labels(source, table), source.path.name), object)
    return np.array([str(code) if by_code else source.names[code] for code in source.codes], object)


def _check_codes(sources: Sequence[ClassMap]) -> None:
    """Maps can be compared by code only if their codes mean the same."""
    for a, b in combinations(sources, 2):
        for (code, ours), (other, theirs) in product(a.names.items(), b.names.items()):
            named = ours != str(code) and theirs != str(other)
            if named and (code == other) != (ours.casefold() == theirs.casefold()):
                raise InputError(
                    f"{code} is {ours!r} in {a.path.name}, and {other} is {theirs!r} in "
                    f"{b.path.name}, so codes cannot be compared. Harmonise them with --legend."
                )


def _check_legends(names: Sequence[str], classes: Sequence[Array]) -> None:
    for name, legend in zip(names[1:], classes[1:], strict=True):
        if not set(legend) & set(classes[0]) - {""}:
            raise InputError(
                f"{names[0]} and {name} have no class in common: {listed(pd.unique(classes[0]))} "
                f"against {listed(pd.unique(legend))}. Harmonise them with --legend."
            )


@dataclass(frozen=True)
class Strata:
    """Those of a probability sample."""

    members: Array  # each point's
    areas: dict[str, float]
    sizes: Floats  # of each point's pixel
    unit: str

    def assess(self, reference: Array, predicted: Array) -> AreaAssessment:
        truth, guess = reference.astype(str), predicted.astype(str)
        return assess_areas(truth, guess, self.areas, self.members, self.sizes)

    @property
    def weights(self) -> Floats:
        """The area that each point stands for."""
        members = pd.Series(self.members)
        return (members.map(self.areas) / members.map(members.value_counts())).to_numpy(float)


def _recorded(labels: ShapeLabels, pixels: Pixels) -> tuple[Array, pd.Series, float] | None:
    """The strata, their areas and the whole area, if the points still carry them."""
    table = labels.vectors.table
    names = [name for name in map(table.find, (STRATUM, AREA, TOTAL)) if name]
    if len(names) < 3:
        return None
    members = as_text(table.columns[names[0]])
    areas, totals = NumberReader(table, names[1:]).matrix(names[1:]).T
    if (unplaced := ((members == "") | ~(areas > 0))[pixels.units]).any():
        raise InputError(
            f"{labels.path}: point {table.lines[pixels.units[unplaced][0]]} has no {STRATUM} or "
            f"{AREA}. A point that was added by hand is no part of the sample, so remove it."
        )
    return members[pixels.units], pd.Series(areas).groupby(members).first(), np.nanmax(totals)


def _declared_strata(
    labels: Labels, pixels: Pixels, first: ClassLayer, declared: bool
) -> Strata | None:
    """Those that `sample_map` recorded with the points, or if `declared` the first map's codes."""
    points = labels if isinstance(labels, ShapeLabels) and labels.noun == "point" else None
    if declared and not points:
        raise InputError(
            f"{labels.path} holds {labels.noun}s, which are no probability sample, so they cannot "
            "give areas. Draw points with `tuner sample`, and label those."
        )
    source = first.source
    if found := points and _recorded(points, pixels):
        members, areas, total = found
    elif declared:
        codes = np.array(list(map(str, source.codes)), object)
        members = codes[source.at(pixels.positions)]
        areas = pd.Series(source.areas(), codes)[first.classes != ""]
        total = areas.sum()
    else:
        return None
    sampled = areas[areas.index.isin(members)]
    if (lacking := 1 - sampled.sum() / total) > 1e-6:
        names = listed(areas.index.difference(sampled.index)) or "some strata"
        finding = f"{labels.path.name} has no usable point in {names}, {lacking:.2%} of the area"
        if lacking > NEGLIGIBLE:
            raise InputError(f"{finding}. Areas need points in every stratum.")
        logger.warning(f"{finding}, which the estimates leave out.")
    sizes = source.grid.areas(pixels.positions)
    return Strata(members, dict(sampled), sizes, source.grid.area_unit[0])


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
    if strata := _declared_strata(labels, pixels, first, probability_sample):
        result.adjusted = {name: strata.assess(reference, models[name]) for name in models}
        result.comparisons = compare_all(reference, models, groups, method, strata.weights)
        result.area_unit, result.weighted = strata.unit, True
        result.estimates = OF_A_PROBABILITY_SAMPLE
    elif total * whole.mean() >= COMPLETE * mapped:
        result.models = _census(opened(), truth, layers, watch)
        result.n = next(iter(result.models.values())).n
        result.estimates = OF_A_CENSUS.format(result.n / mapped)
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
    probability_sample: bool = False,
    crs: str | None = None,
    ignore: Sequence[object] | None = None,
    method: str = "exact",
    interval: str = "wilson",
    label_case: LabelCase | None = None,
    decimal: Decimal | None = None,
    watch: Watch = unwatched,
) -> Findings:
    """Assess maps against `labels` and test each pair, all on the first map's grid.

    `legend` is a table that harmonises their classes, and `agreement` a raster to write.
    `probability_sample` declares the labels to be one, which gives areas.
    """
    paths, files, table = expand(maps), expand(labels or ()), expand(legend or ())
    if len(paths) + bool(labels) < 2:
        raise InputError("Give --labels to assess the map against, or a second map.")
    with bounded_cache():
        sources = [ClassMap(paths[0])]
        sources += [ClassMap(path, sources[0].grid, paths[0]) for path in paths[1:]]
        names, reference = distinct(path.stem for path in paths), None
        if labels:
            owners = [*(name for file in files for name in _names(file)), REFERENCE]
            renaming = read_legend(table, owners) if table else None
            left_out = None if ignore is None else list(map(str, ignore))
            reading = Reading(label, group, crs, left_out, None, renaming, label_case, decimal)
            opened = partial(open_labels, files, sources[0].grid, paths[0], reading)
            reference = opened()
            reading.check_ignored()
        # Names can only be compared if all have them.
        legends = [reference.texts] if reference else [s.names.values() for s in sources]
        by_code = any(all(map(WHOLE.fullmatch, filter(None, texts))) for texts in legends)
        if not table:
            _check_codes(sources if by_code else [])
            for note in (note for source in sources for note in source.check_zeros()):
                logger.warning(note)
        classes = [_classes(source, table, by_code) for source in sources]
        classes += [np.array(reference.texts, object)] if reference else []
        classes = [column.astype(str).astype(object) for column in unify(classes, label_case)]
        _check_legends([*names, *([reference.path.name] if reference else [])], classes)
        layers = {n: ClassLayer(s, c) for n, s, c in zip(names, sources, classes, strict=False)}

        result = Findings()
        if reference:
            result = _assess(
                opened, reference, classes[-1], layers, method, interval, probability_sample, watch
            )
        elif probability_sample:
            raise InputError("A probability sample needs its points. Give them with --labels.")
        if len(layers) == 1 and isinstance(reference, FieldLabels):
            truth = np.append(classes[-1], "")[reference.codes]
            layers[REFERENCE] = ClassLayer(reference.source, truth)
        if len(layers) > 1:
            out = Path(agreement) if agreement else None
            result.agreements = _agreements(layers, out, [*paths, *files, *table], watch)
        elif agreement:
            raise InputError("An agreement raster needs two maps, or a raster as the labels.")
    return result
