"""The record of labelled samples."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError, listed
from tuner.data.categories import Categories
from tuner.data.fills import LARGEST_VALUE
from tuner.data.quantities import strata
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
    x: Floats  # (sample, feature), with NaN for a gap in a table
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
    categories: Categories = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)  # of a data frame's columns
    continuous: bool = False  # whether the labels are a quantity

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
        if self.categories:
            digest.update(repr(self.categories).encode())
        if self.weights is not None:
            digest.update(self.weights.data)
        return digest.hexdigest()[:32]

    def capped(self, most: int, seed: int) -> "Samples":
        """At most so many, with a few of each class and otherwise in the classes' proportions."""
        if len(self) <= most:
            return self
        codes = pd.factorize(self.strata)[0]
        counts, keys = np.bincount(codes), np.random.default_rng(seed).random(len(self))
        quotas = apportion(counts, most, FEWEST_ROWS, counts)
        chosen = lowest_keys(keys, codes, quotas)
        drawn = replace(self.take(chosen), weights=sampling_weights(counts, codes[chosen]))
        note = f"drew {len(drawn):,} of {len(self):,} rows with seed {seed}"
        return drawn.noted(note + ("." if self.continuous else ", in the classes' proportions."))

    @property
    def strata(self) -> Array:
        """Its classes, or what stands for them."""
        return strata([self.labels])[0] if self.continuous else self.labels

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.x).any())

    @property
    def filled(self) -> Floats:
        """Without gaps, for the checks that compare rows. No model trains on this."""
        return np.where(np.isnan(self.x), typical_row(self.x), self.x) if self.has_gaps else self.x

    def with_gaps_marked(self, training: bool) -> "Samples":
        """NaN for all that is no measurement, and without the rows that have nothing else."""
        gaps = ~usable(self.x)
        if not gaps.any():
            return self
        names, lacking = np.array(self.features, object), self.x[gaps]
        kinds = {
            "empty cells": np.isnan(lacking),
            "infinite values": np.isinf(lacking),
            "nodata values (such as -9999)": np.isfinite(lacking),
        }
        causes = " and ".join(kind for kind, cells in kinds.items() if cells.any())
        if gaps.all(axis=0).any() if training else gaps.all():
            raise InputError(
                f"{self.source}: every row lacks a value, for {causes} in "
                f"{listed(names[gaps.all(axis=0)])}. Fill them, or choose other features."
            )
        keep = np.asarray(~gaps.all(axis=1))
        found = replace(self, x=np.where(gaps, np.nan, self.x)).take(keep)
        if not keep.all():
            lost = "" if self.continuous else f" ({losses(self.labels, keep)})"
            note = f"left out {(~keep).sum():,} of {len(self):,} rows that have no value at all"
            found = found.noted(f"{note}{lost}.")
        if (gaps := gaps[keep]).any():
            found = found.noted(
                f"{gaps.any(axis=1).sum():,} of {len(found):,} rows have {causes} in "
                f"{listed(names[gaps.any(axis=0)])}. They stay, and models fill the gaps."
            )
        return found


def typical_row(x: Floats) -> Floats:
    """The mean of each column, gaps aside."""
    if np.isfinite(means := x.mean(axis=0)).all():
        return np.asarray(means)
    return np.asarray(np.nansum(x, axis=0) / np.isfinite(x).sum(axis=0).clip(1))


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
