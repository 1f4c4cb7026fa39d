"""Columns whose values show them to be no features: counters, and those that tell the label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner._common.arrays import Floats, Ints
from tuner.data.copies import class_scaled

COUNTER, LABEL, FINER, PER_AREA = (
    "a row counter",
    "gives the label away",
    "a finer code of the label",
    "one value for each polygon",
)
FEWEST_ROWS = 3  # of each value of a code, on average
MOST_SUBCLASSES = 4  # of each class, on average. More values stand for polygons.
FEWEST_TO_BLUR = 30  # rows, under which a measurement may look like a code by chance
SPARE_CODES = 2  # of a recoded label, for "unknown" and the like


def counts_rows(values: Floats) -> bool:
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
