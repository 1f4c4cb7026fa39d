"""The choice of a table's features, when the job does not name them.

A column's values may show it to be no feature: it counts the rows, or it tells the label.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.data import columns
from tuner.data.categories import coded, values_of, why_not
from tuner.data.copies import GLANCE, class_scaled, first_rows, richest, row_codes
from tuner.data.fills import SURE_FILLS, marked_fills
from tuner.data.groups import class_codes, fields_of, names_areas
from tuner.data.joined import Tables
from tuner.data.samples import Samples, usable
from tuner.stats.labels import group_codes

COUNTER = "a row counter"
LABEL = "gives the label away"
FINER = "a finer code of the label"
PER_AREA = "one value for each polygon"
FEWEST_ROWS = 3  # of each value of a code, on average
MOST_SUBCLASSES = 4  # of each class, on average. More values stand for polygons.
FEWEST_TO_BLUR = 30  # rows, under which a measurement may look like a code by chance
SPARE_CODES = 2  # of a recoded label, for "unknown" and the like
SAME_ORDER = 0.9995  # the rank correlation of a quantity with itself, after rounding
MAP_COORDINATE = 10_000  # metres, from the origin of a projection


def _counts_rows(values: Floats) -> bool:
    """Whether these are row numbers, even if rows were since removed, shuffled or joined."""
    values = values[np.isfinite(values)]
    n, steps = len(values), np.diff(values)
    if n < 5 or (values % 1 != 0).any():
        return False
    if np.mean(steps == 1) > 0.75:
        return True
    # A measurement with so few possible values would repeat one.
    room = 1 if n < 30 else 10 if (steps > 0).all() else 2
    return bool(np.ptp(values) < room * n and len(pd.unique(values)) == n)


def _exceptions(keys: Ints, answers: Ints) -> int:
    """The rows whose answer is not the commonest one of their key. Both are codes from 0."""
    width = int(answers.max()) + 1
    cells, counts = np.unique(keys * width + answers, return_counts=True)
    starts = np.flatnonzero(np.diff(cells // width, prepend=-1))
    return len(keys) - int(np.maximum.reduceat(counts, starts).sum())


def _settles(keys: Ints, answers: Ints, slack: float) -> bool:
    """Whether the key tells the answer, but for the share `slack` of the rows."""
    repeats = len(keys) - np.count_nonzero(np.bincount(keys))  # only these can show an exception
    uncommon = len(keys) - np.bincount(answers).max()
    if 2 * repeats < len(keys) or uncommon < 2:
        return False
    # Where one answer is nearly all, any key would tell it.
    return bool(_exceptions(keys, answers) <= slack * repeats * min(1, 2.5 * uncommon / len(keys)))


@dataclass(frozen=True)
class Evidence:
    """Distinct rows in the table's order, and what is known of them apart from one column."""

    classes: Ints
    areas: Callable[[], Ints | None]  # each row's polygon, if the table tells. It is slow to find.
    measurements: Floats  # a few columns that vary the most

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    def _share_more_than_the_value(self, values: Floats) -> bool:
        """Whether rows of one value are far more alike than rows of two values that are close."""
        others = self.measurements[:, (self.measurements != values[:, None]).any(axis=0)]
        ties = np.random.default_rng(0).random(len(values))
        order = np.lexsort((ties, values, self.classes))
        within = np.diff(self.classes[order]) == 0
        same = np.diff(values[order]) == 0
        if others.size == 0 or min((within & same).sum(), (within & ~same).sum()) < 5:
            return False
        steps = np.abs(np.diff(class_scaled(others, self.classes)[order], axis=0)).mean(axis=1)
        return bool(2 * np.median(steps[within & same]) < np.median(steps[within & ~same]))

    def marks_areas(self, codes: Ints) -> bool:
        """Whether each of the many values in a column stands for a polygon of one class."""
        count = len(np.unique(codes))
        return (
            MOST_SUBCLASSES * self.class_count < count <= len(codes) / FEWEST_ROWS
            and _settles(codes, self.classes, 0.02)
            and (_in_runs(codes) or self._share_more_than_the_value(codes.astype(np.float64)))
        )

    def reason(self, values: Floats, measured: bool) -> str | None:
        """Why a column is no feature. `measured` says that it has the name of a measurement."""
        given = np.isfinite(values)
        distinct = np.unique(values[given])
        if len(distinct) == 1:  # a tick in some rows, and nothing in the others
            return LABEL if _settles(self.classes, given.astype(np.int64), 0.05) else None
        classes = self.classes[given]
        if not measured and _blurs_label(values[given], classes):
            return LABEL
        if len(distinct) == 0 or 2 * len(distinct) > len(classes):
            return None
        codes = pd.factorize(values[given], sort=True)[0]
        few = len(distinct) <= self.class_count + SPARE_CODES
        if _settles(classes, codes, 0.1) or (few and _settles(codes, classes, 0.1)):
            return LABEL
        if measured or FEWEST_ROWS * len(distinct) > len(codes):
            return None
        if not _settles(codes, classes, 0.05):
            return None
        if len(distinct) <= MOST_SUBCLASSES * self.class_count:
            return FINER
        if (areas := self.areas()) is not None and _settles(areas[given], codes, 0.02):
            return PER_AREA
        # A band that separates the classes gives each one range of values, in no order of rows.
        ranges = np.count_nonzero(np.diff(pd.Series(classes).groupby(codes).first())) + 1
        scattered = areas is None and ranges > max(2 * self.class_count, len(distinct) / 4)
        coded = scattered or _in_runs(codes) or _starts_with_label(distinct[codes], classes)
        known = Evidence(classes, self.areas, self.measurements[given])
        return PER_AREA if coded or known._share_more_than_the_value(values[given]) else None

    def category_reason(self, codes: Floats, like_a_label: bool) -> str | None:
        """As `reason`. A category may well tell much of the class, but only a label tells all."""
        given = np.isfinite(codes)
        keys, classes = pd.factorize(codes[given])[0], self.classes[given]
        if (count := int(keys.max()) + 1) == 1:
            return self.reason(codes, measured=False)
        slack = 0.1 if like_a_label or count == self.class_count else 0.005
        if _settles(classes, keys, slack):
            return LABEL
        if count > MOST_SUBCLASSES * self.class_count:
            return PER_AREA if _settles(keys, classes, 0.05 if _in_runs(keys) else slack) else None
        return FINER if _settles(keys, classes, slack) else None


def _restates(values: Floats, labels: Floats) -> bool:
    """Whether a column is the label in other units, or its logarithm or the like."""
    given = np.isfinite(values)
    if given.sum() < FEWEST_TO_BLUR or np.ptp(values[given]) == 0 or np.ptp(labels[given]) == 0:
        return False
    some = np.column_stack([values, labels])[given][:: 1 + given.sum() // GLANCE]
    return bool(abs(pd.DataFrame(some).corr("spearman").to_numpy()[0, 1]) > SAME_ORDER)


def _blurs_label(values: Floats, classes: Ints) -> bool:
    """Whether each class has a range of its own, in a way that no measurement has.

    A code with a little noise rounds to the classes' numbers, and a serial number or a time of
    entry rises from row to row.
    """
    by_class = pd.Series(values).groupby(classes)
    ranges = by_class.agg(["min", "max"]).sort_values("min").to_numpy()
    gaps = ranges[1:, 0] - ranges[:-1, 1]
    if len(values) < FEWEST_TO_BLUR or len(gaps) == 0 or gaps.min() <= 0:
        return False
    codes = max(0, np.round(ranges[0, 0])) + np.arange(len(ranges))
    # The two classes of an index or a fraction may well round to 0 and 1.
    rounded = np.abs(ranges.T - codes).max() < (0.5 if len(ranges) > 2 else 0.1)
    serial = not (values % 1).any() and by_class.is_monotonic_increasing.all()
    return bool(rounded or serial)


def _in_runs(codes: Ints) -> bool:
    """Whether the rows of each value follow each other, as the pixels of a polygon do."""
    return bool(np.count_nonzero(np.diff(codes)) < 1.2 * len(np.unique(codes)))


def _starts_with_label(values: Floats, classes: Ints) -> bool:
    """Whether these are 100 × class + polygon, or the like, with polygons numbered throughout."""
    count = len(pd.unique(values))
    return not (values % 1).any() and any(
        len(pd.unique(values % unit)) == count
        and len(pd.unique(values // unit)) == len(pd.unique(classes))
        and _exceptions(classes, pd.factorize(values // unit)[0]) == 0
        and (values % unit).max() < 2 * count
        for unit in 10 ** np.arange(2, 7)
    )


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
    samples: Samples,
    groups: Array | None,
    places: Floats | None,
    quantities: Floats | None,
) -> tuple[Samples, str | None]:
    """The samples with their features, and any column that marks polygons without saying so.

    `reasons` has the columns to choose from, each with what its name says against it.
    `quantities` are the labels of a regression, for which the samples have strata.
    """
    reasons, labels = dict(reasons), samples.labels
    doubtful = [name for name in reasons if columns.bare_name(name) in columns.WHOLE_IF_KEPT]
    reasons |= {name: None for name, v in tables.numbers(doubtful).items() if (v % 1 > 0).any()}
    values = tables.numbers([name for name in reasons if not reasons[name]])
    categories = {}
    for name in (name for name in reasons if not reasons[name]):
        if name not in values:
            texts, remark = tables.text(name), columns.REMARKS.fullmatch(columns.bare_name(name))
            reasons[name] = why_not(texts) or (columns.KEPT_BY_TOOLS if remark else None)
            if not reasons[name]:
                categories[name] = values_of(texts)
                values[name] = coded(texts, categories[name])
        elif (np.isnan(values[name]) | np.isin(values[name], SURE_FILLS)).all():
            reasons[name] = "empty"
        elif _counts_rows(values[name]):
            reasons[name] = COUNTER
    names, area_id = [name for name in reasons if not reasons[name]], None
    x = np.empty((len(labels), 0))
    if names:
        x = marked_fills(np.array([values.pop(name) for name in names]).T)
        known = np.where(usable(x), x, np.nan)
        rows, evidence = _evidence(known, labels, groups, places)
        for name, column in zip(names, known.T, strict=True):
            measured = bool(columns.MEASUREMENT.fullmatch(columns.bare_name(name)))
            counter = len(rows) < len(labels) and not measured and _counts_rows(column[rows])
            if counter and name not in categories:
                reasons[name] = COUNTER
            elif quantities is not None:
                reasons[name] = LABEL if len(names) > 1 and _restates(column, quantities) else None
            elif name in categories:
                alike = _is_like_a_label(name, categories[name], labels)
                reasons[name] = evidence.category_reason(column[rows], alike)
            else:
                reasons[name] = evidence.reason(column[rows], measured)
        no_ids = None, "empty", COUNTER, columns.COORDINATE
        suspects = [name for name in reasons if reasons[name] not in no_ids]
        if groups is None:
            area_id = _area_id(tables, suspects, rows, evidence)
        # If most features are those of the polygon, the table describes polygons.
        constants = [n for n in names if reasons[n] == PER_AREA and n not in categories]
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
    kept = {name: categories[name] for name in features if name in categories}
    found = replace(samples, x=chosen, features=features, categories=kept)
    return replace(found, notes=(*samples.notes, *notes)), area_id


def _is_like_a_label(name: str, values: list[str], labels: Array) -> bool:
    classes = {str(label).casefold() for label in pd.unique(labels)} - {"yes", "no"}
    return bool(
        columns.LABEL_WORDS.search(name.casefold()) or classes & {*map(str.casefold, values)}
    )


def _area_id(tables: Tables, suspects: list[str], rows: Array, evidence: Evidence) -> str | None:
    """Of the columns that have one value for each polygon, the one that tells most apart."""
    counts = {}
    for name in suspects:
        codes = class_codes(tables.text(name)[rows])
        if evidence.marks_areas(codes):
            counts[name] = int(codes.max())
    return max(counts, key=counts.__getitem__, default=None)
