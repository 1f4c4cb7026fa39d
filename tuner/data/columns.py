"""Which columns of a table are features, which one holds groups, and which to leave out."""

import re

import numpy as np
import pandas as pd

from tuner.arrays import Array, Floats
from tuner.data.labels import as_text
from tuner.data.table import Table

# Names are compared in lower case, without spaces and punctuation. docs/tables.md lists them.
AREAS = ("polygon", "poly", "field", "parcel", "plot", "segment", "roi", "site", "group")
AREA_IDS = (*(f"{area}id" for area in AREAS), *(f"id{area}" for area in AREAS), *AREAS)
FEATURE_IDS = ("id", "fid", "objectid", "oid", "gid", "origfid", "featureid")
ROW_IDS = ("index", "systemindex", "indexlevel0", "row", "rowid", "uid", "sampleid", "pointid")
PLACES = (
    ("longitude", "latitude"),
    ("lon", "lat"),
    ("long", "lat"),
    ("lng", "lat"),
    ("x", "y"),
    ("xcoord", "ycoord"),
    ("pointx", "pointy"),
    ("easting", "northing"),
    ("col", "row"),
    ("geo",),
    ("geometry",),
    ("wkt",),
)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def named_reason(name: str) -> str | None:
    """Why a column's name rules it out as a feature."""
    bare = _bare(name)
    if bare in (*AREA_IDS, *FEATURE_IDS, *ROW_IDS) or re.search(r"(?i)[ _.]id$|^unnamed: 0$", name):
        return "an id"
    return "a coordinate" if any(bare in place for place in PLACES) else None


def _mirrors(values: Array, labels: Array) -> bool:
    """Whether each label has one value, and each value one label."""
    return bool(np.array_equal(pd.factorize(values)[0], pd.factorize(labels)[0]))


def value_reason(values: Floats, labels: Array) -> str | None:
    """Why a column's values rule it out as a feature."""
    given = np.isfinite(values)
    if not given.any():
        return "empty"
    values = values[given]
    if len(values) >= 5 and (values % 1 == 0).all():
        counts_up = np.mean(np.diff(values) == 1) > 0.75
        if counts_up or np.ptp(values) + 1 == len(values) == len(np.unique(values)):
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
    spelt = {_bare(name): name for name in table.columns if name != label}
    classes = len(pd.unique(labels))
    for wanted in (*((name,) for name in (*AREA_IDS, *FEATURE_IDS)), *PLACES):
        if all(bare in spelt for bare in wanted):
            names = [spelt[bare] for bare in wanted]
            groups = pd.Series(group_names(table, names)).dropna()
            # With no more values than classes it is a class code or a placeholder, unless its
            # name says otherwise.
            fewest = classes if wanted[0] in AREA_IDS and "id" in wanted[0] else classes + 1
            if fewest <= groups.nunique() < len(groups):
                return names
    return []
