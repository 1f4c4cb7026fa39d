"""The numeric columns that stand for a table with categories and gaps."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tuner._common.arrays import Floats
from tuner._common.limits import MOST_FEATURES, check_limit
from tuner.data.categories import Categories

NUMBER, GAP = -2, -3  # beside the places of a category's values
MOST_MARKS, FEWEST_ROWS = 100, 2  # for a category's values; and the rows that earn a mark


class Layout(NamedTuple):
    """For each column, its feature and what it shows of that. No label has a part in it."""

    sources: list[int]
    marks: list[int]
    names: list[str]

    @classmethod
    def of(cls, x: Floats, features: Sequence[str], categories: Categories) -> Self:
        columns = []
        for place, (name, values) in enumerate(zip(features, x.T, strict=True)):
            gaps = np.isnan(values)
            if name in categories:
                common = np.bincount(values[~gaps].astype(np.int64)) >= FEWEST_ROWS
                codes = np.flatnonzero(common)[:MOST_MARKS].tolist() or [0]
                columns += [(place, code, f"{name}={categories[name][code]}") for code in codes]
            else:
                columns.append((place, NUMBER, name))
            columns += [(place, GAP, f"{name} is missing")] * int(gaps.sum() >= FEWEST_ROWS)
        marks = sum(mark >= 0 for _, mark, _ in columns)
        remedy = "Choose fewer columns of text with --features."
        check_limit(marks, MOST_FEATURES, "The categories have {} common values in all", remedy)
        return cls(*map(list, zip(*columns, strict=True)))
