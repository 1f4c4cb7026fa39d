"""Which columns of a table are features, which one holds groups, and which to leave out."""

import re

import numpy as np
import pandas as pd

from tuner.arrays import Array, Floats
from tuner.data.labels import as_text
from tuner.data.table import Table

# Names are compared in lower case, without spaces and punctuation. docs/tables.md lists them.
AREAS = ("polygon", "poly", "field", "parcel", "plot", "segment", "stand", "roi", "site", "group")
NUMBERED_AREAS = tuple(
    area + word for area in AREAS for word in ("id", "no", "nr", "num", "number")
) + tuple(f"id{area}" for area in AREAS)
AREA_IDS = NUMBERED_AREAS + AREAS
FEATURE_IDS = ("id", "fid", "objectid", "oid", "gid", "origfid", "featureid")
ROW_IDS = ("index", "systemindex", "indexlevel0", "row", "rowid", "uid", "sampleid", "pointid")
ID_ENDING = re.compile(r"(?i:[ _.]id)$|[a-z]I[dD]$")
DEGREES = (("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"))
PLACES = (
    *DEGREES,
    ("x", "y"),
    ("xcoord", "ycoord"),
    ("pointx", "pointy"),
    ("easting", "northing"),
    ("col", "row"),
    ("geo",),
    ("geometry",),
    ("wkt",),
)


def bare_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def named_reason(name: str) -> str | None:
    """Why a column's name rules it out as a feature."""
    bare = bare_name(name)
    if bare in (*AREA_IDS, *FEATURE_IDS, *ROW_IDS) or ID_ENDING.search(name) or bare == "unnamed0":
        return "an id"
    return "a coordinate" if any(bare in place for place in PLACES) else None


def _mirrors(values: Array, labels: Array) -> bool:
    """Whether each label has one value, and each value one label."""
    return all(
        np.array_equal(pd.factorize(values[rows])[0], pd.factorize(labels[rows])[0])
        for rows in (slice(1000), slice(None))  # the first rows nearly always settle it
    )


def _counts_rows(values: Floats) -> bool:
    """Whether these are row numbers, even if rows were since removed, shuffled or joined."""
    n, steps = len(values), np.diff(values)
    if n < 5 or (values % 1 != 0).any():
        return False
    if np.mean(steps == 1) > 0.75:
        return True
    # A measurement with so few possible values would repeat one.
    room = 1 if n < 30 else 10 if (steps > 0).all() else 2
    return bool(np.ptp(values) < room * n and len(np.unique(values)) == n)


def value_reason(values: Floats, labels: Array) -> str | None:
    """Why a column's values rule it out as a feature."""
    given = np.isfinite(values)
    if not given.any():
        return "empty"
    values = values[given]
    if _counts_rows(values):
        return "a row counter"
    return "one-to-one with the label" if _mirrors(values, labels[given]) else None


def group_names(table: Table, names: list[str]) -> Array:
    """Each row's group from one or more columns, or None where a cell is empty."""
    groups, *others = (as_text(table.columns[name]) for name in names)
    missing = groups == ""
    for other in others:
        groups, missing = groups + " " + other, missing | (other == "")
    groups[missing] = None
    return groups


def find_groups(table: Table, label: str, labels: Array) -> list[str]:
    """The columns that tell which rows belong together: a repeating id, or a repeating place."""
    spelt = {bare_name(name): name for name in table.columns if name != label}
    classes = len(pd.unique(labels))
    for wanted in (*((name,) for name in (*AREA_IDS, *FEATURE_IDS)), *PLACES):
        if all(bare in spelt for bare in wanted):
            names = [spelt[bare] for bare in wanted]
            groups = pd.Series(group_names(table, names)).dropna()
            # With no more values than classes it is a class code or a placeholder, unless its
            # name says otherwise.
            fewest = classes if wanted[0] in NUMBERED_AREAS else classes + 1
            if fewest <= groups.nunique() < len(groups):
                return names
    # An id of any other name may be a date's or a scene's. An area's keeps to one class.
    for name in filter(ID_ENDING.search, spelt.values()):
        rows = pd.DataFrame({"id": group_names(table, [name]), "label": labels}).dropna()
        count = rows["id"].nunique()
        if 2 * classes <= count < len(rows) and len(rows.drop_duplicates()) <= 1.1 * count:
            return [name]
    return []
