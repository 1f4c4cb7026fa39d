"""The groups that no split divides: ids, joined by neighbouring pixels and by repeated rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError
from tuner.data.copies import copy_pairs, first_rows, row_codes
from tuner.data.neighbours import Fields, components, find_fields
from tuner.data.places import block_names
from tuner.data.samples import Samples
from tuner.stats.labels import group_codes

TEST = "test "  # before the names that are made up for a test set's groups


def class_codes(labels: Array) -> Ints:
    return pd.factorize(labels)[0].astype(np.int64)


def _joined(samples: Samples, pairs: Array, word: str) -> Samples:
    """With the groups that the (2, pair) rows connect as one, named `word` and a number."""
    codes = samples.group_codes()
    unions = components(int(codes.max()) + 1, codes[pairs])
    grown = (np.bincount(unions) > 1)[unions][codes]
    groups = np.full(len(samples), None, object)
    if samples.groups is not None:
        kept = ~grown & ~pd.isna(samples.groups)
        groups[kept] = list(map(str, samples.groups[kept]))
    numbers, distinct = pd.factorize(unions[codes[grown]])
    groups[grown] = np.array([f"{word} {n + 1}" for n in range(len(distinct))], object)[numbers]
    return replace(samples, groups=groups)


def with_copies_grouped(samples: Samples, prefix: str = "") -> Samples:
    pairs = copy_pairs(samples.x, class_codes(samples.labels), samples.group_codes())
    if pairs.size == 0:
        return samples
    note = f"{len(np.unique(pairs)):,} rows repeat each other. No split divides a row's copies."
    return _joined(samples, pairs, f"{prefix}copies").noted(note)


def names_areas(groups: Array | None, places: Floats) -> Mask:
    """The rows whose group is an area. Other groups are points, which may have neighbours."""
    if groups is None:
        return np.zeros(len(places), bool)
    codes, spots = group_codes(groups, len(places)), row_codes(places)
    spread = np.bincount(codes, spots != spots[np.unique(codes, return_index=True)[1]][codes]) > 0
    named = ~pd.isna(groups)
    return np.asarray(named & (2 * spread[codes].sum() > named.sum()))


def fields_of(groups: Array | None, places: Floats, labels: Array, x: Floats) -> Fields | None:
    """Those of the rows that no id puts in an area."""
    unknown = np.where(names_areas(groups, places)[:, None], np.nan, places)
    return find_fields(unknown, class_codes(labels), x)


def with_neighbours_grouped(samples: Samples, fields: Fields, prefix: str) -> Samples:
    numbers = class_codes(fields.numbers)
    pairs = np.array([np.arange(len(samples)), first_rows(numbers)[numbers]])
    count = np.count_nonzero(np.bincount(numbers) > 1)
    blocks = ", the largest cut into blocks" if fields.cut.any() else ""
    note = f"neighbouring pixels of one class form {count:,} groups{blocks}. No split divides one."
    return _joined(samples, pairs, f"{prefix}field").noted(note)


def with_blocks(samples: Samples, places: Floats, prefix: str, fields: Fields | None) -> Samples:
    """Grouped by squares. `places` are in their lengths. Groups stay whole, and fields that fit."""
    if fields is None or (samples.groups is not None and names_areas(samples.groups, places).any()):
        names = block_names(places, samples.group_codes(), whole=True)
    else:
        units = np.where(fields.cut, -1 - row_codes(places), fields.numbers)
        names = block_names(places, units, whole=False)
    note = f"{len(set(names)):,} blocks, which no split divides."
    return replace(samples, groups=prefix + names).noted(note)


def without_neighbours(
    train: Samples, test: Samples, places: list[Floats], labels: list[Array]
) -> Samples:
    """The test samples that lie in no field with training samples. Refuses a set with few such.

    `places` and `labels` are those of both, the latter in one legend.
    """
    classes = class_codes(np.concatenate(labels))
    fields = find_fields(np.vstack(places), classes, np.vstack([train.x, test.x]))
    if fields is None:
        return test
    ours = len(train)
    shared = np.isin(fields.numbers[ours:], fields.numbers[:ours]) & ~fields.cut[ours:]
    trains, tests = np.sort(fields.pairs, axis=0)
    shared[tests[(trains < ours) & (tests >= ours)] - ours] = True
    if 2 * shared.sum() > len(test):
        raise InputError(
            f"{shared.sum():,} of the {len(test):,} rows of {test.source} are pixels of fields "
            f"that are in both it and {train.source}, which would flatter the accuracy. Keep each "
            "field in one table, or give both as training tables and let tuner split them."
        )
    # Polygons that were drawn apart may touch.
    areas = [names_areas(s.groups, at) for s, at in zip((train, test), places, strict=True)]
    shared &= ~(areas[1] & areas[0].all())
    if not shared.any():
        return test
    note = f"left out {shared.sum():,} of {len(test):,} rows that neighbour training pixels."
    return test.take(~shared).noted(note)
