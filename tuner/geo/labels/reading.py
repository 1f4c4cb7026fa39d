"""Files of labels, of whichever kind, with their classes named as the job asks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError, unknown
from tuner._common.files import Paths, expand
from tuner.data.columns import group_names
from tuner.data.joined import Tables
from tuner.data.labels import WHOLE, LabelCase, as_text, unify
from tuner.data.legend import Legend
from tuner.geo.io.grid import Grid
from tuner.geo.io.vectors import Vectors, holds_vectors, joined, joint_path, moved, read_vectors
from tuner.geo.labels.fields import FieldLabels
from tuner.geo.labels.pixels import Labels, Neighbours, Pixels, linked
from tuner.geo.labels.shapes import ShapeLabels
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


def _label_files(paths: Paths) -> list[Path]:
    """Without a Shapefile's other files, which a pattern such as `labels/*` matches too."""
    files = expand(paths)
    return [file for file in files if file.suffix.lower() not in SHAPEFILE_PARTS] or files


def any_lacks_crs(paths: Paths, label: str, decimal: str | None) -> bool:
    files = filter(holds_vectors, _label_files(paths))
    return any(read_vectors(file, label, decimal).lacks_crs for file in files)


def _read_vectors(files: Sequence[Path], grid: Grid, reading: Reading) -> Vectors:
    members = [read_vectors(file, reading.label, reading.decimal) for file in files]
    keep = reading.crs_only_if_lacking or any(member.lacks_crs for member in members)
    for place, member in enumerate(members):
        member.table.require(reading.label, "Name the labels' field with --label.")
        if reading.group:
            member.table.require(reading.group, "Name it with --group.")
        if reading.crs and (member.lacks_crs or not keep):
            members[place] = member.in_crs(reading.crs)
    if len(members) == 1:
        return members[0]
    members = [replace(member, crs=member.crs_on(grid)) for member in members]
    names = [file.name for file in files]
    return joined(members, names if len(set(names)) == len(names) else files, grid.crs)


def _open_vectors(files: Sequence[Path], grid: Grid, reading: Reading, strict: bool) -> Labels:
    vectors = _read_vectors(files, grid, reading)
    table = vectors.table
    texts = as_text(table.columns[label := table.require(reading.label, "")])
    places, distinct = pd.factorize(texts)
    labels = reading.classes(list(distinct), table.path, strict)[places]
    values = Tables([table], reading.decimal).quantities(label, texts, reading.continuous)
    if values is not None:
        labels = np.where(np.isnan(values) | (labels == ""), "", values.astype(str)).astype(object)
    elif (given := labels != "").any():  # before overlaps are judged
        labels[given] = unify([labels[given]], reading.label_case)[0].astype(str)
    groups = group_names(table, [table.require(reading.group, "")]) if reading.group else None
    manner = reading.shrink, reading.join_touching, values is not None
    return ShapeLabels(vectors, labels, groups, grid, *manner)


class JoinedLabels(Labels):
    """The labels of several files, of which at least one is a raster, as one set.

    A unit's number is its own file's times the number of files, plus the file's place.
    """

    noun, continuous = "field", False

    def __init__(self, members: Sequence[Labels], grid: Grid) -> None:
        self.members, self.crs = members, grid.crs
        self.path = joint_path([member.path for member in members])
        self.texts = list(dict.fromkeys(text for member in members for text in member.texts))
        self._codes = [np.array(list(map(self.texts.index, member.texts))) for member in members]
        self._neighbours = Neighbours(grid.width, len(self.texts))
        self._links: list[Ints] = []
        self._disputed = 0

    def covered(self, strip: Window) -> Ints:
        return np.concatenate([member.covered(strip) for member in self.members])

    def pixels(self, strip: Window) -> Pixels:
        count, parts = len(self.members), []
        for place, member in enumerate(self.members):
            positions, codes, units = member.pixels(strip)
            codes = self._codes[place][codes].astype(np.int64)
            parts.append(Pixels(positions, codes, units * count + place))
        pixels = Pixels.join(parts)
        self._links.append(self._neighbours(pixels))
        _, first, same = np.unique(pixels.positions, return_index=True, return_inverse=True)
        agreed = np.bincount(same, pixels.codes != pixels.codes[first[same]], len(first)) == 0
        self._disputed += int((~agreed).sum())
        return pixels.take(first[agreed])

    def _places(self, units: Ints) -> list[Ints]:
        files = units % len(self.members)
        return [np.flatnonzero(files == place) for place in range(len(self.members))]

    def settle(self, pixels: Pixels) -> tuple[Pixels, Array]:
        count, drawn = len(self.members), len(pixels.units)
        # The linked units are settled too, since one that was not drawn may join two that were.
        units = np.concatenate([pixels.units, np.hstack(self._links).ravel()])
        final, names = units.copy(), np.empty(len(units), object)
        for place, chosen in enumerate(self._places(units)):
            member = self.members[place]
            nowhere = np.zeros(len(chosen), np.int64)
            settled, groups = member.settle(Pixels(nowhere, nowhere, units[chosen] // count))
            final[chosen], names[chosen] = settled.units * count + place, f"{place + 1}:" + groups
        codes, distinct = pd.factorize(names)
        joint = linked(len(distinct), [codes[drawn:].reshape(2, -1)])
        return pixels._replace(units=final[:drawn]), distinct[joint[codes[:drawn]]]

    def shapes(self, pixels: Pixels) -> tuple[Array, Array]:
        units = np.unique(pixels.units)
        ids, shapes = np.empty((2, len(units)), object)
        places = zip(self.members, self._places(pixels.units), self._places(units), strict=True)
        for member, chosen, slots in places:
            if len(chosen):
                part = pixels.take(chosen)
                found = member.shapes(part._replace(units=part.units // len(self.members)))
                ids[slots] = [
                    n if isinstance(n, str) else f"{member.path.name}:{n}" for n in found[0]
                ]
                shapes[slots] = moved(found[1], member.crs, self.crs)
        return ids, shapes

    @property
    def notes(self) -> list[str]:
        note = f"{self.path.name}: pixels of different classes are left out: {self._disputed:,}."
        notes = [note for member in self.members for note in member.notes]
        return notes + [note] * bool(self._disputed)


def open_labels(
    paths: Paths, grid: Grid, owner: Path, reading: Reading, strict: bool = True
) -> Labels:
    """Labels on the grid of the file `owner`. If `strict`, the legend must list them all."""
    files = _label_files(paths)
    shaped = list(filter(holds_vectors, files))
    if reading.group and not shaped:
        raise InputError(f"{files[0]} is a raster, whose groups are its fields. Leave out --group.")
    members = [_open_vectors(shaped, grid, reading, strict)] if shaped else []
    members += [_open_raster(f, grid, owner, reading, strict) for f in files if f not in shaped]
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
