"""Columns of text as categories. Samples hold each cell's place among its column's values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats
from tuner._common.errors import listed
from tuner.data.labels import spelling_key

Categories = Mapping[str, Sequence[str]]  # by feature, its values from the commonest down
UNSEEN, NEW = -1.0, "(a value that training had not)"
GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "-"}  # "none" is often an answer
GAP_KEYS = set(map(spelling_key, GAPS))
FEWEST_ROWS, MOST_VALUES = 3, 1000  # of each value on average, and values in a column
LONGEST, GLANCE = 60, 200  # characters of a typical value, and the values that show that
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
WORDED_DATE = rf"\b\d\d?\W+{MONTH}\W+\d\d|\b{MONTH}\W+\d\d?\W+\d{{4}}"
DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d( |$)|" + WORDED_DATE
)


def values_of(texts: Array) -> list[str]:
    """Spellings that differ only in case, accents or stray marks count as their commonest."""
    counts = (
        pd.Series(texts).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    keys = np.array([spelling_key(text) for text in counts.index], object)
    values = counts.rename_axis("text").reset_index(name="rows").groupby(keys, sort=False)
    found = values.agg(text=("text", "first"), rows=("rows", "sum")).drop(
        [*GAP_KEYS], errors="ignore"
    )
    return list(found.sort_values("rows", ascending=False, kind="stable")["text"])


def coded(texts: Array, values: Sequence[str]) -> Floats:
    """Each cell's place in `values`, NaN if it is empty, or else UNSEEN."""
    places = dict.fromkeys(GAP_KEYS, np.nan) | {
        spelling_key(text): n for n, text in enumerate(values)
    }
    numbers, distinct = pd.factorize(texts)
    return np.array([places.get(spelling_key(text), UNSEEN) for text in distinct], float)[numbers]


def decoded(x: Floats, features: Sequence[str], categories: Categories) -> pd.DataFrame:
    table = pd.DataFrame(x, columns=list(features))
    for name, values in categories.items():
        unseen = table[name] == UNSEEN
        codes = table[name].mask(unseen, len(values)).fillna(-1).to_numpy(np.int64)
        table[name] = pd.Categorical.from_codes(
            codes, pd.Index([*values, *[NEW] * int(unseen.any())])
        )
    return table


def why_not(texts: Array) -> str | None:
    """Why a column of text holds no categories."""
    given = pd.Series(texts[:: 1 + len(texts) // 10**5]).astype(str)
    given = given[~given.str.casefold().isin(GAPS)]
    if given.empty:
        return "empty"
    some = given[:: 1 + len(given) // GLANCE]
    if some.str.match(DATE).mean() > 0.5:
        return "a date"
    if some.str.len().median() > LONGEST:
        return "free text"
    many = given.nunique() > min(MOST_VALUES, max(2, len(given) / FEWEST_ROWS))
    return "ids or free text" if many else None


def unseen_note(name: str, unseen: Counter[str]) -> list[str]:
    note = (
        f"{unseen.total():,} rows have values of {name!r} that training had not "
        f"({listed(unseen, 3)}). They count as none of its categories."
    )
    return [note] * bool(unseen)
