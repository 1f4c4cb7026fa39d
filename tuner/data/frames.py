"""Arrays and data frames as samples, or as rows to predict."""

import logging
import numbers
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError, listed
from tuner.data.categories import Categories, why_not
from tuner.data.columns import named_reasons
from tuner.data.fills import marked_fills
from tuner.data.joined import Tables
from tuner.data.quantities import as_quantities
from tuner.data.samples import Samples, usable
from tuner.data.table import Table

logger = logging.getLogger(__name__)


def column_names(data: Any) -> list[str] | None:
    """A data frame's column names, unless they are only positions."""
    names = list(getattr(data, "columns", []))
    return [str(name) for name in names] if any(isinstance(n, str) for n in names) else None


def _ordered(data: Any, features: list[str] | None, named: bool) -> tuple[Any, list[str]]:
    """With its columns matched to `features`, if those are given; and their names."""
    names = column_names(data)
    if names and len(set(names)) < len(names):
        raise InputError(f"X has two columns named {Counter(names).most_common(1)[0][0]!r}.")
    if features and named and names:
        if missing := [name for name in features if name not in names]:
            raise InputError(f"X lacks the columns {listed(missing)}. It has {listed(names)}.")
        data = data[[data.columns[names.index(name)] for name in features]]
    elif isinstance(data, pd.DataFrame) and not names and set(data) == set(range(data.shape[1])):
        data = data.sort_index(axis=1)  # numbered columns match by number
    if hasattr(data, "toarray"):
        raise InputError("X must be a dense table. TunerSearchCV and tuner.SVC take sparse ones.")
    try:
        data = data if hasattr(data, "shape") else np.array(data, object)
    except ValueError as error:
        raise InputError(f"X must be a dense table: {error}.") from error
    if len(data.shape) != 2 or data.shape[1] == 0:
        raise InputError(f"X must have the shape (samples, features), not {data.shape}.")
    if features and data.shape[1] != len(features):
        raise InputError(f"X has {data.shape[1]} features, but training had {len(features)}.")
    return data, features or names or [f"x{column}" for column in range(data.shape[1])]


def _numbers(data: Any) -> Floats | None:
    try:
        if isinstance(data, pd.DataFrame):
            data = data.astype(np.float64)
        elif isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        return np.ascontiguousarray(data, np.float64)
    except (TypeError, ValueError):
        return None


def _tables(data: Any, names: list[str], categories: Collection[str], source: str) -> Tables:
    """So that its text is read as a file's is. Those `categories` are text, whatever they hold."""
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(np.asarray(data, object))
    columns = {}
    for name, (_, cells) in zip(names, frame.items(), strict=True):
        if name not in categories and (values := _numbers(cells.to_frame())) is not None:
            columns[name] = pa.array(values[:, 0])
        else:
            texts = cells.astype(object).map(str).where(cells.notna(), "").str.strip()
            column = pa.array(texts.to_numpy(object), pa.string())
            columns[name] = column.dictionary_encode() if name in categories else column
    return Tables([Table(Path(source), columns, np.arange(len(frame)))])


def feature_matrix(
    data: Any,
    features: list[str],
    named: bool = True,
    categories: Categories | None = None,
    source: str = "X",
) -> Floats:
    """An array or data frame as float64, with the columns that training had."""
    data, names = _ordered(data, features, named)
    if categories or (x := _numbers(data)) is None:
        x, notes = _tables(data, names, known := categories or {}, source).coded(names, known)
        for note in notes:
            logger.warning(f"{source}: {note}")
    return marked_fills(x)


def _training(data: Any, source: str) -> Samples:
    """Without labels. Text is categories, unless it is ids or free text."""
    named = column_names(data) is not None
    data, names = _ordered(data, None, named)
    kinds = map(str, data.dtypes) if isinstance(data, pd.DataFrame) else ()
    dtypes, categories = dict(zip(names, kinds, strict=False)), dict[str, list[str]]()
    declared, reasons = [name for name in dtypes if dtypes[name] == "category"], {}
    if declared or (x := _numbers(data)) is None:
        tables = _tables(data, names, declared, source)
        categories = tables.categories(names)
        x = tables.coded(names, categories)[0]
        reasons = {name: why_not(tables.text(name)) for name in categories}
    empty = ~usable(x := marked_fills(x)).any(axis=0) & bool(len(x))
    reasons |= dict.fromkeys(np.array(names, object)[empty], "empty")
    left_out = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items() if reason)
    features = [name for name in names if not reasons.get(name)]
    if left_out and not (named and features):
        raise InputError(f"{source} has columns that can be no features: {left_out}. Drop them.")
    notes = [f"Not used as features: {left_out}."] * bool(left_out)
    if ids := [n for n, why in named_reasons(features, True).items() if why == "an id"]:
        notes.append(f"{listed(ids)}: named as ids, yet features. An id flatters, so drop it.")
    x = np.ascontiguousarray(x[:, np.isin(names, features)]) if left_out else x
    return replace(
        Samples(x, np.empty(0), None, np.empty(0, int), features, named, source, tuple(notes)),
        categories={name: categories[name] for name in features if name in categories},
        dtypes={name: dtypes[name] for name in features if name in dtypes},
    )


def _labels(labels: Any, groups: Any, rows: int, source: str) -> Array:
    if np.ma.is_masked(labels):
        raise InputError(f"{source}: some labels are masked. Leave those rows out.")
    labels = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if labels.shape == (rows, 1):
        labels = labels[:, 0]
    for name, values in ("labels", labels), ("groups", groups):
        if values is not None and np.shape(values) != (rows,):
            raise InputError(
                f"{source} has {rows} rows, but its {name} have the shape {np.shape(values)}."
            )
    if pd.isna(labels).any():
        raise InputError(f"{source}: row {pd.isna(labels).argmax()} has no label. Leave it out.")
    if labels.dtype.kind == "S":
        return np.char.decode(labels)
    if not isinstance(labels[0], str | numbers.Real | np.bool_):  # such as pandas.cut's bins
        return np.array([str(label) for label in labels], object)
    return np.asarray(labels)


def from_arrays(
    data: Any,
    labels: Any,
    groups: Any = None,
    source: str = "X",
    like: Samples | None = None,
    continuous: bool | None = False,
) -> Samples:
    """Samples with the features of `like`, or else of every column that can be one.

    `continuous` says whether the labels are a quantity. None leaves that to them.
    """
    if like:
        x = feature_matrix(data, like.features, like.named, like.categories, source)
        found, continuous = replace(like, x=x, source=source, notes=()), like.continuous
    else:
        found = _training(data, source)
    if (rows := len(found.x)) == 0:
        raise InputError(f"{source} has no rows.")
    labels = _labels(labels, groups, rows, source)
    values = as_quantities(labels, continuous, source)
    found = replace(
        found,
        labels=labels if values is None else values,
        groups=None if groups is None else np.asarray(groups, object),
        rows=np.arange(rows),
        continuous=values is not None,
    )
    if values is not None and not (given := usable(marked_fills(values[:, None])[:, 0])).all():
        note = f"left out {(~given).sum():,} rows whose label is a nodata value."
        found = found.take(given).noted(note)
    return found.with_gaps_marked(training=like is None)
