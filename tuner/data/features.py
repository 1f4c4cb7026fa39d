"""The choice of a table's features, when the job does not name them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.data import columns
from tuner.data.copies import first_rows, richest, row_codes
from tuner.data.fills import SURE_FILLS, marked_fills
from tuner.data.giveaways import COUNTER, PER_AREA, Evidence, counts_rows
from tuner.data.groups import class_codes, fields_of, names_areas
from tuner.data.joined import Tables
from tuner.data.samples import usable
from tuner.stats.labels import group_codes

MAP_COORDINATE = 10_000  # metres, from the origin of a projection


@dataclass(frozen=True)
class Choice:
    features: list[str]
    x: Floats
    notes: list[str]
    area_id: str | None  # a column that marks polygons, though its name does not say so


def measured_xy(tables: Tables, label: str, features: list[str] | None) -> bool:
    """Whether columns called x and y hold measurements, and not the samples' places."""
    spelt = {columns.bare_name(name): name for name in tables.names if name != tables.find(label)}
    if not set(spelt).issuperset(columns.PLAIN_PAIR):
        return False
    axes = tables.numbers([spelt[bare] for bare in "xyz" if bare in spelt])
    values = [axis[usable(axis)] for axis in axes.values()]
    if not (spelt["x"] in axes and spelt["y"] in axes and all(map(len, values))):
        return False
    if max(np.abs(np.median(axis)) for axis in values[:2]) > MAP_COORDINATE:
        return False
    if features and {spelt["x"], spelt["y"]} <= set(map(tables.find, features)):
        return True
    reasons = columns.named_reasons(spelt.values(), False)
    alone = all(reason or name in axes for name, reason in reasons.items())
    spreads = [axis.std() for axis in values]
    in_space = len(values) == 3 and max(spreads) < 5 * min(spreads)
    about_zero = all(-20 < axis.min() < 0 < axis.max() < 20 for axis in values[:2])
    return bool((alone and len(values) == 2) or in_space or about_zero)


def _evidence(
    x: Floats, labels: Array, groups: Array | None, places: Floats | None
) -> tuple[Array, Evidence]:
    """The rows that are different samples, and what is known of them.

    Any column has one value in all the copies of a row, and a terrain model has at all the dates of
    a place. So these count once.
    """
    rows = first_rows(row_codes(x))
    places = places if places is not None and np.isfinite(places).all() else None
    if places is not None:
        spots = first_rows(row_codes(places))
        rows = spots if 2 * len(pd.unique(labels)) < len(spots) < len(rows) else rows

    @cache
    def areas() -> Ints | None:
        if places is None or names_areas(groups, places).any():
            return None if groups is None else group_codes(groups, len(labels))[rows]
        fields = fields_of(groups, places, labels, np.nan_to_num(x))
        return None if fields is None else class_codes(fields.numbers)[rows]

    measurements = np.nan_to_num(richest(x)[rows])
    return rows, Evidence(class_codes(labels[rows]), areas, measurements)


def choose_features(
    tables: Tables,
    reasons: dict[str, str | None],
    labels: Array,
    groups: Array | None,
    places: Floats | None,
) -> Choice:
    """`reasons` has the columns to choose from, each with what its name says against it."""
    reasons = dict(reasons)
    doubtful = [name for name in reasons if columns.bare_name(name) in columns.WHOLE_IF_KEPT]
    reasons |= {name: None for name, v in tables.numbers(doubtful).items() if (v % 1 > 0).any()}
    values = tables.numbers([name for name in reasons if not reasons[name]])
    for name in (name for name in reasons if not reasons[name]):
        if name not in values:
            reasons[name] = "text"
        elif (np.isnan(values[name]) | np.isin(values[name], SURE_FILLS)).all():
            reasons[name] = "empty"
        elif counts_rows(values[name]):
            reasons[name] = COUNTER
    names, area_id = [name for name in reasons if not reasons[name]], None
    x = np.empty((len(labels), 0))
    if names:
        x = marked_fills(np.array([values.pop(name) for name in names]).T)
        known = np.where(usable(x), x, np.nan)
        rows, evidence = _evidence(known, labels, groups, places)
        for name, column in zip(names, known.T, strict=True):
            measured = bool(columns.MEASUREMENT.fullmatch(columns.bare_name(name)))
            counter = len(rows) < len(labels) and not measured and counts_rows(column[rows])
            reasons[name] = COUNTER if counter else evidence.reason(column[rows], measured)
        no_ids = None, "empty", COUNTER, columns.COORDINATE
        suspects = [name for name in reasons if reasons[name] not in no_ids]
        if groups is None:
            area_id = _area_id(tables, suspects, rows, evidence)
        # If most features are those of the polygon, the table describes polygons.
        constants = [name for name in names if reasons[name] == PER_AREA]
        if len(constants) > 3 * sum(not reasons[name] for name in names):
            reasons |= dict.fromkeys(constants)
    features = [name for name in names if not reasons[name]]
    left_out = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items() if reason)
    if not features:
        raise InputError(
            f"{tables.parts[0].path} has no feature columns. Left out: {left_out or 'none'}. "
            "Name the features with --features (data.features in a job file)."
        )
    for name in features:
        tables.require(name, "The other tables have it. Add it, or choose with --features.")
    notes = [f"Not used as features: {left_out}. --features overrides this."] if left_out else []
    chosen = np.ascontiguousarray(x[:, [not reasons[name] for name in names]])
    return Choice(features, chosen, notes, area_id)


def _area_id(tables: Tables, suspects: list[str], rows: Array, evidence: Evidence) -> str | None:
    """Of the columns that have one value for each polygon, the one that tells most apart."""
    counts = {}
    for name in suspects:
        codes = class_codes(tables.text(name)[rows])
        if evidence.marks_areas(codes):
            counts[name] = int(codes.max())
    return max(counts, key=counts.__getitem__, default=None)
