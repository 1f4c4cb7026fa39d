"""The `data` section of a job, and the samples that its tables give."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.errors import InputError, unknown
from tuner._common.limits import MOST_SAMPLES
from tuner._common.validation import split_commas
from tuner.data.columns import Pairs, named_reasons, place_pairs
from tuner.data.features import choose_features, measured_xy
from tuner.data.fills import SURE_FILLS, marked_fills
from tuner.data.groups import (
    TEST,
    Fields,
    fields_of,
    with_blocks,
    with_neighbours_grouped,
    without_neighbours,
)
from tuner.data.ids import find_groups, is_earth_engines, read_ids
from tuner.data.joined import Tables
from tuner.data.labels import LabelCase, check_classes, unify
from tuner.data.leaks import check_groups, ready
from tuner.data.legend import read_legend
from tuner.data.places import Length, in_block_lengths, rough_places
from tuner.data.quantities import strata
from tuner.data.samples import Samples
from tuner.data.table import read_table

Decimal = Literal[".", ","]
Files = list[Path] | Path  # in this order, or pydantic 2.10 writes a list as one path
MaxSamples = Annotated[int | None, Field(ge=10, le=MOST_SAMPLES)]
FOOT = 5  # the last rows of a table, which may sum it up
SUMMARY = re.compile(r"(?i)((grand|sub) ?)?totals?:?|sum:?|mean:?|average:?")
EXAMPLES = Path(__file__).parent / "examples"


class Source(BaseModel):
    """What tables and scenes have in common."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    test: Files | None = Field(
        default=None,
        description="The table, or for a scene the labels, on which the models are assessed. "
        "Without it, they are assessed on samples that are held out.",
    )
    label: str = Field(default="class", description="The column or field that holds the labels.")
    blocks: Length | None = Field(
        default=None,
        description="Splits the samples by square blocks of this size, such as `500m` or `2km`. A "
        "scene also takes `30px`, and a table needs coordinates.",
    )
    broad: Files | None = Field(
        default=None,
        description="A table that turns fine classes into broad ones. Models are tuned on the "
        "fine classes and assessed on the broad.",
    )
    label_case: LabelCase | None = Field(
        default=None,
        description="Either `merge` or `keep`: whether labels such as `Forest` and `forest` are "
        "one class. Without it, such labels stop the job.",
    )
    decimal: Decimal | None = Field(
        default=None,
        description="A table's decimal mark, `.` or `,`. It is needed only if 1,234 could mean "
        "either.",
    )

    @property
    def files(self) -> list[Path]:
        """Every file that the job names."""
        lists = (value if isinstance(value, list) else [value] for _, value in self)
        return [item for items in lists for item in items if isinstance(item, Path)]

    def unified(self, labels: list[Array]) -> list[Array]:
        """The training and test labels, of one kind unless the latter have a broader legend."""
        sets = [[side] for side in labels] if self.broad else [labels]
        return [side for alike in sets for side in unify(alike, self.label_case)]


class TableSource(Source):
    train: Files = Field(description="The table of labelled samples, or a list of tables to join.")
    group: str | Literal[False] | None = Field(
        default=None,
        description="The column that says which rows belong together, such as a polygon's id. No "
        "split divides a group. By default tuner looks for ids and for neighbouring "
        "pixels, and `false` turns that off.",
    )
    features: Annotated[list[str] | None, BeforeValidator(split_commas)] = Field(
        None,
        min_length=1,
        description="The columns that the model sees. By default these are all but ids, "
        "coordinates, free text and columns that give the label away.",
    )
    max_samples: MaxSamples = Field(
        default=None,
        description="Trains on a random sample of at most this many rows. By default all rows are "
        "used.",
    )


def example_folder(name: str) -> Path:
    names = sorted(folder.name for folder in EXAMPLES.iterdir())
    if name not in names:
        raise unknown("example", name, names)
    return EXAMPLES / name


def example_data(name: str) -> dict[str, str]:
    """The `data` section for a data set that ships with tuner. Its files are named for its keys."""
    files = sorted(example_folder(name).iterdir())
    return {file.stem: str(file) for file in files if file.suffix in (".csv", ".tif")}


def _totals(tables: Tables, values: Floats) -> Mask:
    """The rows that a spreadsheet has under its samples, whose quantity would pass for a label."""
    marked, start = np.zeros(len(values), bool), 0
    for part in tables.parts:
        count = len(part.lines)
        for row in range(max(FOOT, count - FOOT), count):
            above = values[start : start + row]
            summed = (above > 0).sum() >= FOOT and math.isclose(
                np.nansum(above), values[start + row], rel_tol=1e-6
            )
            titled = (
                cells for cells in part.columns.values() if SUMMARY.fullmatch(str(cells[row]))
            )
            once = (cells.to_pylist().count(cells[row].as_py()) == 1 for cells in titled)
            marked[start + row] = summed or any(once)
        start += count
    return marked


def _labelled(source: TableSource, files: Files, continuous: bool | None) -> tuple[Tables, Samples]:
    """The rows that have a label, and their samples as yet without features or groups."""
    paths = [files] if isinstance(files, Path) else dict.fromkeys(files)
    if not paths:
        raise InputError("The list of tables is empty. Name at least one file.")
    tables = Tables([read_table(path, [source.label]) for path in paths], source.decimal)
    label = tables.require(source.label, "Name the label's column with --label.")
    labels = tables.text(label)
    labels[pd.Series(labels).isin(map(str, SURE_FILLS))] = ""  # a label raster's nodata
    values = tables.quantities(label, labels, continuous)
    labels, given = (labels, labels != "") if values is None else (values, np.isfinite(values))
    totals = np.zeros(len(given), bool) if values is None else _totals(tables, values) & given
    rows, name = np.flatnonzero(given := given & ~totals), tables.name
    if len(rows) == 0:
        raise InputError(
            f"{tables.parts[0].path} has no rows with a label. It needs one row for each sample."
        )
    lost = {"without a label": (~given & ~totals).sum(), "of totals or means": totals.sum()}
    notes = tuple(f"{name}: left out {count} rows {why}." for why, count in lost.items() if count)
    found = Samples(np.empty((len(rows), 0)), labels[rows], None, rows, [], True, name, notes)
    return tables.where(given), replace(found, continuous=values is not None)


def _in_one_legend(source: TableSource, parts: list[Samples]) -> list[Array]:
    """The labels as text by which the training and test samples can be compared."""
    if not source.broad or len(parts) == 1:
        return [part.labels for part in parts]
    legend, found = read_legend(source.broad), []
    for codes, labels in (pd.factorize(part.labels) for part in parts):
        names = [legend.find(label) or str(label) for label in labels]
        found.append(np.array(names, object)[codes])
    fine = set(map(str, pd.unique(parts[1].labels))) - set(legend.classes.values())
    return [part.labels.astype(str).astype(object) for part in parts] if fine else found


def _with_ids(
    source: TableSource, sides: list[Tables], parts: list[Samples], names: list[str], pairs: Pairs
) -> list[Samples]:
    """Grouped by the columns `names`. Test tables that lack them may have their own."""
    labels, chosen = _in_one_legend(source, parts), [names]
    for side, part in zip(sides[1:], parts[1:], strict=True):
        if names and all(map(side.find, names)):
            chosen.append(names)
        elif source.group is False:
            chosen.append([])
        else:
            chosen.append(find_groups(side, source.label, part.labels, pairs))
    groups: Sequence[Array | None]
    if names and chosen[-1] == names:
        groups = read_ids(sides, names, labels)
    else:
        groups = [
            read_ids([side], found, [side_labels])[0] if found else None
            for side, found, side_labels in zip(sides, chosen, labels, strict=True)
        ]
    parts = [replace(part, groups=ids) for part, ids in zip(parts, groups, strict=True)]
    if len(parts) > 1:
        check_groups(replace(parts[0], labels=labels[0]), replace(parts[1], labels=labels[1]))
    for number, found in enumerate(chosen):
        if found and not (source.group if number == 0 else found == names):
            what = "polygon in " * is_earth_engines(found) + " and ".join(map(repr, found))
            note = f"rows with the same {what} are a group, which no split divides."
            parts[number] = parts[number].noted(note)
    return parts


def _with_features(
    source: TableSource,
    sides: list[Tables],
    parts: list[Samples],
    xy: bool,
    places: Floats | None,
    quantities: Floats | None,
) -> tuple[list[Samples], list[str]]:
    """The samples with their values, and the columns that give their groups."""
    tables, train = sides[0], parts[0]
    label, grouping = tables.require(source.label, ""), []
    if source.group:
        grouping = [tables.require(source.group, "Name the groups' column with --group.")]
    elif source.group is None:
        grouping = find_groups(tables, label, train.labels, place_pairs(xy))
    if features := source.features:
        if label in map(tables.find, features):
            raise InputError(f"The label {label!r} cannot be a feature too. Take it off the list.")
        categories = tables.categories(features)
        x = marked_fills(tables.coded(features, categories)[0])
        train = replace(train, x=x, features=features, categories=categories)
    else:
        if len(classes := pd.unique(train.labels).tolist()) == 1 and quantities is None:
            check_classes(classes, len(train), str(tables.parts[0].path))
        reasons = named_reasons(tables.names, xy)
        reasons = {name: why for name, why in reasons.items() if name not in (label, *grouping)}
        groups = read_ids([tables], grouping, [train.labels])[0] if grouping else None
        train, area_id = choose_features(tables, reasons, train, groups, places, quantities)
        if area_id and source.group is None:
            grouping = [area_id]
    filled, features = [train], train.features
    for side, test in zip(sides[1:], parts[1:], strict=True):
        x, notes = side.coded(features, train.categories)
        test = replace(test, x=marked_fills(x), features=features, categories=train.categories)
        filled.append(reduce(Samples.noted, notes, test))
    return filled, grouping


def _completed(
    source: TableSource, sides: list[Tables], parts: list[Samples], quantities: Floats | None
) -> list[Samples]:
    """With their features and groups."""
    xy = measured_xy(sides[0], source.label, source.features)
    pairs, count = place_pairs(xy), len(parts[0])
    everywhere = rough_places([t for side in sides for t in side.parts], source.decimal, pairs)
    trained = None if everywhere is None else everywhere[:count]
    parts, grouping = _with_features(source, sides, parts, xy, trained, quantities)
    whole = _with_ids(source, sides, parts, grouping, pairs)
    parts = [part.with_gaps_marked(training=part is whole[0]) for part in whole]

    def kept(number: int, places: Floats) -> Floats:
        return places[np.searchsorted(whole[number].rows, parts[number].rows)]

    fields: list[Fields | None] = [None] * len(parts)
    if everywhere is not None and source.group is not False:
        places = np.split(everywhere, [count])[: len(parts)]
        if source.test:
            both = [kept(number, at) for number, at in enumerate(places)]
            parts[1] = without_neighbours(parts[0], parts[1], both, _in_one_legend(source, parts))
        for number, part in enumerate(parts):
            located = kept(number, places[number])
            fields[number] = fields_of(part.groups, located, part.labels, part.filled)
    for number, (side, found, prefix) in enumerate(zip(sides, fields, ("", TEST), strict=False)):
        if source.blocks:
            lengths = [in_block_lengths(t, source.blocks, source.decimal) for t in side.parts]
            stems = [tables.parts[0].path.stem for tables in sides]
            prefix = f"{prefix * (len(set(stems)) == 1)}{stems[number]} "
            located = kept(number, np.vstack(lengths))
            parts[number] = with_blocks(parts[number], located, prefix, found)
        elif found:
            parts[number] = with_neighbours_grouped(parts[number], found, prefix)
    return parts


def read_samples(
    source: TableSource, seed: int = 0, continuous: bool | None = False
) -> tuple[Samples, Samples | None]:
    """The training samples, and the test samples if there is a test table.

    `continuous` says whether the labels are a quantity. None leaves that to them.
    """
    read = [_labelled(source, source.train, continuous)]
    continuous = read[0][1].continuous
    read += [_labelled(source, source.test, continuous)] if source.test is not None else []
    sides, given = [side for side, _ in read], [part for _, part in read]
    labels = [part.labels for part in given]
    classes = strata(labels) if continuous else source.unified(labels)
    parts = [replace(part, labels=found) for part, found in zip(given, classes, strict=True)]
    parts = _completed(source, sides, parts, labels[0] if continuous else None)
    if continuous:
        parts = [
            replace(part, labels=whole.labels[np.searchsorted(whole.rows, part.rows)])
            for part, whole in zip(parts, given, strict=True)
        ]
    return ready(parts[0], parts[1] if source.test else None, source.max_samples, seed)
