"""A file of labels, of whichever kind, with its classes named as the job asks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from tuner.arrays import Array
from tuner.data.columns import group_names
from tuner.data.labels import WHOLE, LabelCase, as_text, unify
from tuner.data.legend import Legend
from tuner.errors import InputError, unknown
from tuner.geo.classmap import ClassMap
from tuner.geo.grid import Grid
from tuner.geo.labels.fields import FieldLabels
from tuner.geo.labels.pixels import Labels
from tuner.geo.labels.shapes import ShapeLabels
from tuner.geo.vectors import holds_vectors, read_vectors

NONE = "none"  # to ignore, which says that a raster's 0 is a class


@dataclass(frozen=True)
class Reading:
    """How to read labels. The last three gather what the files say of each class."""

    label: str = "class"
    group: str | None = None
    crs: str | None = None
    ignore: Sequence[str] | None = None
    shrink: str | None = None
    legend: Legend | None = None
    label_case: LabelCase | None = None
    decimal: str | None = None
    codes: dict[str, int] = field(default_factory=dict)
    colours: dict[str, str] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def classes(self, labels: Sequence[str], path: Path, strict: bool) -> Array:
        """The class of each distinct label, or "" to leave it out."""
        kept = [label for label in labels if label and label not in (self.ignore or ())]
        names = dict(zip(kept, kept, strict=True))
        if legend := self.legend:
            known = kept if strict else [label for label in kept if legend.find(label) is not None]
            names |= zip(known, legend.rename(known, path.name), strict=True)
            self.colours.update(legend.colours)
            for code, name in legend.classes.items():
                if WHOLE.fullmatch(code):
                    self.codes.setdefault(name, int(code))
        self.seen.update(labels, names.values())
        names = {label: name for label, name in names.items() if name not in (self.ignore or ())}
        return np.array([names.get(label, "") for label in labels], object)

    def check_ignored(self) -> None:
        """Once all labels are read. A raster's code may be nodata, or lie outside the scene."""
        for label in self.ignore or ():
            if label not in {*self.seen, NONE} and not WHOLE.fullmatch(label):
                raise InputError(f"ignore: {unknown('label', label, sorted(self.seen - {''}))}")


def map_labels(source: ClassMap, legend: Legend | None) -> list[str]:
    """What stands for each code: its name, unless the legend goes by codes."""
    names = [source.names[code] for code in source.codes]
    codes = [str(code) for code in source.codes]
    if legend is None:
        return names
    by_name, by_code = (sum(legend.find(x) is None for x in own) for own in (names, codes))
    return names if by_name <= by_code else codes


def _open_raster(path: Path, grid: Grid, owner: Path, reading: Reading, strict: bool) -> Labels:
    source = ClassMap(path, grid, owner)
    zeros = source.doubtful_zeros
    said = reading.ignore is not None or (reading.legend and reading.legend.find(0) is not None)
    if zeros > 0.5 and len(source.codes) > 2 and not said:
        raise InputError(
            f"{path}: 0 fills {zeros:.0%} of it, and it declares no nodata. If 0 means unlabelled, "
            "say --ignore 0; if it is a class, say --ignore none (data.ignore in a job file)."
        )
    labels = [
        "" if str(code) in (reading.ignore or ()) else label
        for code, label in zip(source.codes, map_labels(source, reading.legend), strict=True)
    ]
    classes = reading.classes(labels, path, strict)
    for code, name in zip(source.codes, classes, strict=True):
        reading.codes.setdefault(name, code)
        if code in source.colours:
            reading.colours.setdefault(name, source.colours[code])
    return FieldLabels(source, classes, reading.shrink)


def open_labels(
    path: Path, grid: Grid, owner: Path, reading: Reading, strict: bool = True
) -> Labels:
    """Labels on the grid of the file `owner`. If `strict`, the legend must list them all."""
    if not holds_vectors(path):
        if reading.group:
            raise InputError(f"{path} is a raster, whose groups are its fields. Leave out --group.")
        return _open_raster(path, grid, owner, reading, strict)
    vectors = read_vectors(path, reading.label, reading.crs, reading.decimal)
    table = vectors.table
    field_name = table.require(reading.label, "Name the labels' field with --label.")
    places, distinct = pd.factorize(as_text(table.columns[field_name]))
    labels = reading.classes(list(distinct), path, strict)[places]
    if (given := labels != "").any():  # before overlaps are judged
        labels[given] = unify([labels[given]], reading.label_case)[0].astype(str)
    groups = None
    if reading.group:
        groups = group_names(table, [table.require(reading.group, "Name it with --group.")])
    return ShapeLabels(vectors, labels, groups, grid, reading.shrink)
