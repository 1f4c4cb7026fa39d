"""Files of labels, of whichever kind, with their classes named as the job asks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tuner._common.arrays import Array
from tuner._common.errors import InputError, listed, unknown
from tuner._common.files import Paths, expand
from tuner.data.columns import group_names
from tuner.data.joined import Tables
from tuner.data.labels import WHOLE, LabelCase, as_text, unify
from tuner.data.legend import Legend
from tuner.geo.io.grid import Grid
from tuner.geo.io.vectors import Vectors, holds_vectors, joined, read_vectors
from tuner.geo.labels.fields import FieldLabels
from tuner.geo.labels.joined import JoinedLabels, YearlyLabels
from tuner.geo.labels.periods import Dating, date_labels
from tuner.geo.labels.pixels import Labels
from tuner.geo.labels.shapes import OutsideError, ShapeLabels
from tuner.geo.labels.surface import SurfaceLabels, holds_quantity
from tuner.geo.maps.classmap import ClassMap

NONE = "none"  # to ignore, which says that a raster's 0 is a class
BACKGROUNDS = (0, 255)
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qmd", ".qpj")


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
    crs_only_if_lacking: bool = False  # since another of the job's files is in want of `crs`
    join_touching: bool = False  # as splits need
    continuous: bool | None = False  # whether they are a quantity. None leaves that to them
    dating: Dating | None = None  # if the scene is a series, whose seasons the labels may name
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


def is_by_year(group: str | None) -> bool:
    return str(group).casefold() == "year"


def map_labels(source: ClassMap, legend: Legend | None) -> list[str]:
    """What stands for each code: its name, unless the legend goes by codes."""
    names = [source.names[code] for code in source.codes]
    codes = [str(code) for code in source.codes]
    if legend is None:
        return names
    by_name, by_code = (sum(legend.find(x) is None for x in keys) for keys in (names, codes))
    return names if by_name <= by_code else codes


def _check_background(source: ClassMap, legend: Legend | None) -> None:
    """Ask about a code that may stand for no label. Of two codes, both are classes."""
    for code in BACKGROUNDS:
        share = source.doubtful_share(code)
        if not share or len(source.codes) <= 2 or (legend and legend.find(code) is not None):
            continue
        # Classes are counted from 0 or 1, so 0 may well be one, and a lone 255 hardly is.
        if share > 0.5 or (code and source.codes[-2] < code // 2) or source.fills_corners(code):
            raise InputError(
                f"{source.path}: {code} fills {share:.0%} of it, and it declares no nodata. If "
                f"{code} means unlabelled, say --ignore {code}; if it is a class, say --ignore "
                "none (data.ignore in a job file)."
            )


def _open_raster(path: Path, grid: Grid, owner: Path, reading: Reading, strict: bool) -> Labels:
    if holds_quantity(path) if reading.continuous is None else reading.continuous:
        reading.seen.update(reading.ignore or ())
        return SurfaceLabels(path, grid, owner, reading.ignore)
    source = ClassMap(path, grid, owner)
    if reading.ignore is None:
        _check_background(source, reading.legend)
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


def label_files(paths: Paths) -> list[Path]:
    """Without a Shapefile's other files, which a pattern such as `labels/*` matches too."""
    files = expand(paths)
    return [file for file in files if file.suffix.lower() not in SHAPEFILE_PARTS] or files


def any_lacks_crs(paths: Paths, label: str, decimal: str | None) -> bool:
    files = filter(holds_vectors, label_files(paths))
    return any(read_vectors(file, label, decimal).lacks_crs for file in files)


def read_shapes(files: Sequence[Path], grid: Grid, reading: Reading) -> Vectors:
    members = [read_vectors(file, reading.label, reading.decimal) for file in files]
    keep = reading.crs_only_if_lacking or any(member.lacks_crs for member in members)
    for place, member in enumerate(members):
        if reading.label:
            member.table.require(reading.label, "Name the labels' field with --label.")
        if reading.group and not (reading.dating and is_by_year(reading.group)):
            member.table.require(reading.group, "Name it with --group.")
        if reading.crs and (member.lacks_crs or not keep):
            members[place] = member.in_crs(reading.crs)
    if len(members) == 1:
        return members[0]
    members = [replace(member, crs=member.crs_on(grid)) for member in members]
    names = [file.name for file in files]
    return joined(members, names if len(set(names)) == len(names) else files, grid.crs)


def _open_vectors(files: Sequence[Path], grid: Grid, reading: Reading, strict: bool) -> Labels:
    vectors = read_shapes(files, grid, reading)
    table = vectors.table
    texts = as_text(table.columns[label := table.require(reading.label, "")])
    places, distinct = pd.factorize(texts)
    labels = reading.classes(list(distinct), table.path, strict)[places]
    values = Tables([table], reading.decimal).quantities(label, texts, reading.continuous)
    if values is not None:
        labels = np.where(np.isnan(values) | (labels == ""), "", values.astype(str)).astype(object)
    elif (given := labels != "").any():  # before overlaps are judged
        labels[given] = unify([labels[given]], reading.label_case)[0].astype(str)
    dated = date_labels(table, reading.dating) if reading.dating else None
    group = None if dated and is_by_year(reading.group) else reading.group
    groups = group_names(table, [table.require(group, "Name it with --group.")]) if group else None
    manner = reading.shrink, reading.join_touching, values is not None
    if not dated:
        return ShapeLabels(vectors, labels, groups, grid, *manner)
    members = {}
    for year, chosen in dated.members.items():
        rows = np.flatnonzero(chosen)
        with suppress(OutsideError):
            named = None if groups is None else groups[rows]
            members[year] = ShapeLabels(vectors.take(rows), labels[rows], named, grid, *manner)
    if not members:
        ShapeLabels(vectors, labels, groups, grid, *manner)  # which says why, if it is their place
        raise InputError(f"{table.path} has no label both on the scene and in one of its seasons.")
    if lost := dated.members.keys() - members.keys():
        dated.notes.append(
            f"{table.path.name} has no label on the scene in {listed(sorted(lost))}."
        )
    return YearlyLabels(members, grid, dated)


def open_labels(
    paths: Paths, grid: Grid, owner: Path, reading: Reading, strict: bool = True
) -> Labels:
    """Labels on the grid of the file `owner`. If `strict`, the legend must list them all."""
    files = label_files(paths)
    shaped = list(filter(holds_vectors, files))
    if reading.group and not shaped:
        raise InputError(f"{files[0]} is a raster, whose groups are its fields. Leave out --group.")
    members = [_open_vectors(shaped, grid, reading, strict)] if shaped else []
    members += [_open_raster(f, grid, owner, reading, strict) for f in files if f not in shaped]
    if isinstance(members[0], YearlyLabels) and members[1:]:
        raise InputError(
            f"{members[1].path} has no dates, and the other labels have. Leave it out."
        )
    if any(member.continuous for member in members):
        if members[1:]:
            raise InputError(
                "A regression takes one raster of labels, or else points and polygons."
            )
        return members[0]
    coded = {all(map(WHOLE.fullmatch, filter(None, member.texts))): member for member in members}
    if len(coded) > 1:
        raise InputError(
            f"{coded[True].path} labels by codes, and {coded[False].path} by names. Say which "
            "name each code has with --legend."
        )
    return members[0] if len(members) == 1 else JoinedLabels(members, grid)
