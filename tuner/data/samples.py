"""The record of labelled samples, and how arrays and data frames become one."""

import hashlib
import numbers
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError, listed
from tuner.data.fills import LARGEST_VALUE, marked_fills
from tuner.stats.allocation import apportion, lowest_keys, sampling_weights
from tuner.stats.labels import group_codes

SIDES = 1, 3, 11  # of the windows in which a scene's samples may have their features
FEWEST_ROWS = 3  # of a class under a cap: one to assess, one to validate and one to train


@dataclass(frozen=True)
class Components:
    """Which columns a model takes as they are, and which through principal components."""

    kept: list[int]
    inputs: list[int]
    count: int

    def names(self, columns: list[str]) -> list[str]:
        return [columns[c] for c in self.kept] + [f"pc{n + 1}" for n in range(self.count)]


@dataclass(frozen=True)
class Samples:
    x: Floats  # (sample, feature), all finite
    labels: Array
    groups: Array | None  # each sample's group, or None for one without
    rows: Ints  # positions among the source's data rows, from 0
    features: list[str]
    named: bool  # False if the feature names are made up, so that columns match by position
    source: str
    notes: tuple[str, ...] = ()
    components: Components | None = None
    weights: Floats | None = None  # how many each stands for, if a cap favoured some classes
    windows: int = 1  # of SIDES; each has a run of the columns

    @property
    def model_features(self) -> list[str]:
        names = self.features[: len(self.features) // self.windows]
        return self.components.names(names) if self.components else names

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, chosen: Array) -> "Samples":
        by_sample: dict[str, Any] = {
            name: values[chosen]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        return replace(self, **by_sample)

    def noted(self, note: str) -> "Samples":
        return replace(self, notes=(*self.notes, f"{self.source}: {note}"))

    def group_codes(self) -> Ints:
        return group_codes(self.groups, len(self))

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.features, self.labels.tolist())).encode())
        digest.update(np.ascontiguousarray(self.x).data)
        digest.update(self.group_codes().data)
        if self.weights is not None:
            digest.update(self.weights.data)
        return digest.hexdigest()[:32]

    def capped(self, most: int, seed: int) -> "Samples":
        """At most so many, with a few of each class and otherwise in the classes' proportions."""
        if len(self) <= most:
            return self
        codes = pd.factorize(self.labels)[0]
        counts, keys = np.bincount(codes), np.random.default_rng(seed).random(len(self))
        quotas = apportion(counts, most, FEWEST_ROWS, counts)
        chosen = lowest_keys(keys, codes, quotas)
        drawn = replace(self.take(chosen), weights=sampling_weights(counts, codes[chosen]))
        note = f"drew {len(drawn):,} of {len(self):,} rows with seed {seed}"
        return drawn.noted(f"{note}, in the classes' proportions.")

    def without_gaps(self) -> "Samples":
        """Leave out the rows that lack a value, and say so."""
        gaps = ~usable(self.x)
        keep = np.asarray(~gaps.any(axis=1))
        if keep.all():
            return self
        columns = listed(np.array(self.features, object)[gaps.any(axis=0)])
        lacking = self.x[gaps]
        kinds = {
            "empty cells": np.isnan(lacking),
            "infinite values": np.isinf(lacking),
            "nodata values (such as -9999)": np.isfinite(lacking),
        }
        causes = " and ".join(kind for kind, cells in kinds.items() if cells.any())
        if not keep.any():
            raise InputError(
                f"{self.source}: every row lacks a value, for {causes} in {columns}. "
                "Fill them, or choose other features."
            )
        note = f"left out {(~keep).sum()} of {len(self)} rows for {causes} in {columns}"
        return self.take(keep).noted(f"{note} ({losses(self.labels, keep)}).")


def losses(labels: Array, keep: Array) -> str:
    """How many samples each class loses, for a note."""
    lost, left = Counter(labels[~keep].tolist()), set(labels[keep].tolist())
    return ", ".join(
        f"{label}: {count}" + ("" if label in left else " (the whole class)")
        for label, count in lost.items()
    )


def usable(x: Floats) -> Array:
    """Which cells hold a measurement."""
    return np.abs(x) < LARGEST_VALUE


def column_names(data: Any) -> list[str] | None:
    """A data frame's column names, unless they are only positions."""
    names = list(getattr(data, "columns", []))
    return [str(name) for name in names] if any(isinstance(n, str) for n in names) else None


def feature_matrix(data: Any, features: list[str] | None = None, named: bool = True) -> Floats:
    """An array or data frame as float64, with its columns matched to `features` if given."""
    names = column_names(data)
    if names and len(set(names)) < len(names):
        raise InputError(f"X has two columns named {Counter(names).most_common(1)[0][0]!r}.")
    if features and named and names:
        if missing := [name for name in features if name not in names]:
            raise InputError(f"X lacks the columns {listed(missing)}. It has {listed(names)}.")
        data = data[[data.columns[names.index(name)] for name in features]]
    try:
        if isinstance(data, pd.DataFrame):
            if names is None and data.columns.is_unique and set(data) == set(range(data.shape[1])):
                data = data.sort_index(axis=1)  # numbered columns match by number
            data = data.astype(np.float64)
        elif isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        x = np.ascontiguousarray(data, np.float64)
    except (TypeError, ValueError) as error:
        text = data.select_dtypes(exclude=["number", "bool"]) if hasattr(data, "iloc") else None
        cause = error if text is None else f"see the columns {listed(text.columns)}"
        raise InputError(f"X must be a dense table of numbers: {cause}.") from error
    if x.ndim != 2 or x.shape[1] == 0:
        raise InputError(f"X must have the shape (samples, features), not {x.shape}.")
    if features and x.shape[1] != len(features):
        raise InputError(f"X has {x.shape[1]} features, but training had {len(features)}.")
    return marked_fills(x)


def from_arrays(
    data: Any, labels: Any, groups: Any = None, source: str = "X", like: Samples | None = None
) -> Samples:
    """Samples from arrays or data frames. Every column is a feature, or those of `like` are."""
    x = feature_matrix(data, like.features, like.named) if like else feature_matrix(data)
    if len(x) == 0:
        raise InputError(f"{source} has no rows.")
    if np.ma.is_masked(labels):
        raise InputError(f"{source}: some labels are masked. Leave those rows out.")
    labels = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if labels.shape == (len(x), 1):
        labels = labels[:, 0]
    for name, values in ("labels", labels), ("groups", groups):
        if values is not None and np.shape(values) != (len(x),):
            raise InputError(
                f"{source} has {len(x)} rows, but its {name} have the shape {np.shape(values)}."
            )
    if pd.isna(labels).any():
        raise InputError(f"{source}: row {pd.isna(labels).argmax()} has no label. Leave it out.")
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels)
    elif not isinstance(labels[0], str | numbers.Real | np.bool_):  # such as pandas.cut's bins
        labels = np.array([str(label) for label in labels], object)
    names = like.features if like else column_names(data)
    return Samples(
        x,
        labels,
        None if groups is None else np.asarray(groups, object),
        np.arange(len(x)),
        names or [f"x{column}" for column in range(x.shape[1])],
        like.named if like else names is not None,
        source,
    ).without_gaps()
