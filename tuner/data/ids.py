"""The columns that say which rows of a table belong together."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from tuner._common.arrays import Array
from tuner.data import columns
from tuner.data.joined import Tables
from tuner.data.table import Table

Members = set[tuple[object, object]]  # the pairs of an id and a class that a table has
# Earth Engine numbers POLYGON_PIXEL, after the image's id if a collection of them was sampled.
IMAGE_ID = re.compile(r"^.*(?<![^_])((19|20)\d{6}(T\d+)?|T\d\d[A-Z]{3}|\d{4}_\d\d_\d\d)_")


def members_of(ids: Array, labels: Array) -> Members:
    return {member for member in zip(ids, labels, strict=True) if member[0] is not None}


def shared_ids(ours: Members, theirs: Members) -> set[object]:
    """The ids that mean the same in two tables.

    Files that are numbered separately share ids too, but then the classes disagree.
    """
    shared = {name for name, _ in ours} & {name for name, _ in theirs}
    agreeing = {name for name, _ in ours & theirs}
    return shared if 3 * len(agreeing) > 2 * len(shared) else set()


def is_earth_engines(names: list[str]) -> bool:
    return list(map(columns.bare_name, names)) == [columns.EARTH_ENGINE_INDEX]


def _polygon_of(index: str | None) -> str | None:
    return index and (IMAGE_ID.sub("", index).rpartition("_")[0] or None)


def _part_ids(part: Table, names: list[str]) -> Array:
    spelt = [found for found in map(part.find, names) if found]
    if len(spelt) < len(names):
        return np.full(len(part.lines), None, object)
    ids = columns.group_names(part, spelt)
    if is_earth_engines(names):
        polygons = np.array([_polygon_of(index) for index in ids], object)
        return polygons if any(polygons) else ids
    return ids


def read_ids(sides: Sequence[Tables], names: list[str], labels: Sequence[Array]) -> list[Array]:
    """Each row's id, or None, for the training tables and perhaps the test tables.

    Files whose ids start anew get their name before them, so that an id means one thing throughout.
    """
    single = all(len(side.parts) == 1 for side in sides)
    if single and not (len(sides) > 1 and is_earth_engines(names)):
        return [_part_ids(side.parts[0], names) for side in sides]
    numberings: dict[str, tuple[Members, set[object]]] = {}  # by what goes before their ids
    found = []
    for side, side_labels in zip(sides, labels, strict=True):
        ids, owners = [], side.owners
        for number, part in enumerate(side.parts):
            part_ids = _part_ids(part, names)
            members = members_of(part_ids, side_labels[owners == number])
            known = {name for name, _ in members}
            # Two exports from Earth Engine both have a pixel 0_0. Two halves of one export do not.
            anew = is_earth_engines(names) and side is not sides[0] and part.find(names[0])
            pixels = set(Tables([part]).text(names[0])) if is_earth_engines(names) else set()
            fitting = (
                prefix
                for prefix, (earlier, earlier_pixels) in numberings.items()
                if not (anew and pixels & earlier_pixels) and shared_ids(earlier, members)
            )
            unused = (
                prefix
                for prefix, (earlier, _) in numberings.items()
                if known.isdisjoint(name for name, _ in earlier)
            )
            fresh = f"{part.path.stem} ({len(numberings) + 1}) " if numberings else ""
            prefix = next(fitting, next(unused, fresh))
            earlier, earlier_pixels = numberings.setdefault(prefix, (set(), set()))
            earlier |= members
            earlier_pixels |= pixels
            ids.append(np.array([name and prefix + name for name in part_ids], object))
        found.append(np.concatenate(ids))
    return found


def find_groups(
    tables: Tables, label: str, labels: Array, pairs: columns.Pairs = columns.PAIRS
) -> list[str]:
    """The columns that tell which rows belong together: a repeating id, or a repeating place."""
    spelt = {columns.bare_name(name): name for name in tables.names if name != tables.find(label)}
    classes = len(pd.unique(labels))

    def rows_of(names: list[str]) -> pd.DataFrame:
        ids = read_ids([tables], names, [labels])[0]
        return pd.DataFrame({"id": ids, "label": labels}).dropna()

    def first_repeating(candidates: Iterable[tuple[str, ...]]) -> list[str]:
        for wanted in filter(set(spelt).issuperset, candidates):
            ids = rows_of(names := [spelt[bare] for bare in wanted])["id"]
            # With no more values than classes it is a class code or a placeholder, unless its
            # name says otherwise.
            fewest = classes if wanted[0] in columns.NUMBERED_AREAS else classes + 1
            if fewest <= ids.nunique() < len(ids):
                return names
        return []

    def first_of_one_class() -> list[str]:
        """An id of any other name may be a date's or a scene's. An area's keeps to one class."""
        for name in spelt.values():
            if (indexed := is_earth_engines([name])) or columns.ID_ENDING.search(name):
                rows = rows_of([name])
                count, fewest = rows["id"].nunique(), classes + 1 if indexed else 2 * classes
                if fewest <= count < len(rows) and len(rows.drop_duplicates()) <= 1.1 * count:
                    return [name]
        return []

    return (
        first_repeating((name,) for name in (*columns.AREA_IDS, *columns.FEATURE_IDS))
        or first_of_one_class()
        or first_repeating([*pairs, *((name,) for name in columns.GEOMETRIES)])
    )
