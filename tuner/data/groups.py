"""The groups that no split divides: ids, joined by neighbouring pixels and by repeated rows.

Scattered points are independent samples. Pixels of polygons differ from them in two ways: a
pixel's nearest neighbour has its class, and they lie on a grid, in clusters, or are near copies.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError
from tuner.data.copies import GLANCE, class_scaled, copy_pairs, first_rows, richest, row_codes
from tuner.data.places import block_cells, block_names
from tuner.data.samples import Samples
from tuner.stats.labels import group_codes

NEIGHBOURS = 8
FEWEST_PIXELS = 12
REACH = 3.05  # spacings, over which a polygon holds together though some of its pixels are missing
BLOCKS = 25  # to the whole table, when a field is cut
TEST = "test "  # before the names that are made up for a test set's groups


def components(count: int, pairs: Array) -> Ints:
    """The same number for all of `count` items that the (2, pair) `pairs` connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


@dataclass(frozen=True)
class Fields:
    """For each row, with a number of its own for a row that has no neighbour."""

    numbers: Ints
    cut: Mask  # whether it is in a block of a field that was too large to keep whole
    pairs: Array  # (2, pair): the rows that are neighbours of one class


@dataclass(frozen=True)
class _Points:
    """Different places, each with its nearest others."""

    places: Floats
    classes: Ints
    values: Floats
    distances: Floats  # (point, neighbour)
    nearest: Ints

    def differences(self, ours: Array, theirs: Array) -> Floats:
        total = np.zeros(len(ours))
        for column in self.values.T:
            total += np.abs(column[ours] - column[theirs])
        return total

    def _are_near_copies(self, chosen: Ints) -> bool:
        shuffled = np.random.default_rng(0).permutation(chosen)
        shuffled = shuffled[np.argsort(self.classes[shuffled], kind="stable")]
        usual = np.median(self.differences(shuffled[1:], shuffled[:-1]))
        return bool(np.median(self.differences(chosen, self.nearest[chosen, 0])) < 0.6 * usual)

    def _are_pixels(self, chosen: Ints, rest: Ints) -> bool:
        """`chosen` are the closest of `rest`, in the order of their distance to a neighbour."""
        count, distances = len(chosen), self.distances[chosen, 0]
        chance = np.mean((np.bincount(self.classes) / len(self.classes))[self.classes[chosen]])
        agreement = np.mean(self.classes[chosen] == self.classes[self.nearest[chosen, 0]])
        kappa = (agreement - chance) / (1 - chance) if chance < 1 else 0
        offsets = self.places[self.nearest[chosen[:GLANCE]]] - self.places[chosen[:GLANCE], None]
        lengths = np.linalg.svd(offsets, compute_uv=False)
        if np.median(lengths[:, 1] / lengths[:, 0]) < 0.01:  # stations along a transect
            return bool(kappa > 0.75 and self._are_near_copies(chosen))
        # Of scattered points, at most 13% have nearly the same distance to their neighbour.
        equal = (np.searchsorted(distances, 1.2 * distances) - np.arange(count)).max() / count
        if equal > 0.3 + count**-0.5 and kappa > max(0.2, min(0.75, 4 * count**-0.5)):
            return True
        area = np.ptp(np.quantile(self.places[rest], [0.02, 0.98], axis=0), axis=0).prod()
        scattered = -np.expm1(-np.pi * distances[-1] ** 2 * len(rest) / area) if area else 1
        clustered = 2 * scattered < count / len(rest)
        return bool(kappa > 0.75 and (clustered or self._are_near_copies(chosen)))

    def spacing(self) -> float:
        """How far a pixel may be from its nearest neighbour, or 0 if there are no pixels.

        A table may hold pixels of two sizes, and scattered points besides. So the distances are
        taken in runs, each up to where few follow.
        """
        rest, spacing = np.argsort(self.distances[:, 0], kind="stable"), 0.0
        fewest = max(FEWEST_PIXELS, len(rest) // 20)
        while len(rest) >= fewest:
            distances, counts = self.distances[rest, 0], np.arange(1, len(rest) + 1)
            following = np.searchsorted(distances, 2.1 * distances, "right") - counts
            count = int(counts[(counts >= fewest) & (10 * following <= counts)][0])
            count = int(np.searchsorted(distances, 1.05 * distances[count - 1], "right"))
            if not self._are_pixels(rest[:count], rest):
                break
            rest, spacing = rest[count:], float(distances[count - 1])
        return spacing


def _too_large(points: _Points, fields: Ints, bordering: Ints) -> Mask:
    """The points of fields that would leave too little of a class or the table to validate on."""
    sizes, total = np.bincount(fields)[fields], len(fields)
    shares = sizes / np.bincount(points.classes)[points.classes]
    # A field that borders on other classes is part of a map, not a polygon that someone drew.
    mapped = np.isin(fields, fields[bordering])
    large = mapped & ((shares > 0.5) | (5 * sizes > total)) & (BLOCKS * sizes > total)
    return np.asarray(large | (shares > 0.9))


def _find_fields(places: Floats, classes: Ints, x: Floats) -> Fields | None:
    """None if the rows are scattered. `places` are NaN for a row that has none."""
    from scipy.spatial import KDTree

    placed = np.flatnonzero(np.isfinite(places).all(axis=1))
    spots = row_codes(places[placed])
    rows = placed[first_rows(spots)]
    if len(rows) < FEWEST_PIXELS:
        return None
    tree = KDTree(places[rows], balanced_tree=False)
    distances, nearest = (found[:, 1:] for found in tree.query(places[rows], NEIGHBOURS + 1))
    values = class_scaled(richest(x)[rows], classes[rows])
    points = _Points(places[rows], classes[rows], np.asfortranarray(values), distances, nearest)
    if not (spacing := points.spacing()):
        return None

    within = distances <= REACH * spacing
    pairs = np.array([np.nonzero(within)[0], nearest[within]])
    agree = points.classes[pairs[0]] == points.classes[pairs[1]]
    bordering, pairs = pairs[0, ~agree], pairs[:, agree]
    fields = components(len(rows), pairs)
    if (cut := _too_large(points, fields, bordering)).any():
        # Near copies stay in one block where they can: they are likely a parcel of the field.
        inner = pairs[:, cut[pairs[0]]]
        differences = points.differences(*inner)
        parcels = components(len(rows), inner[:, differences <= 2 * np.median(differences)])
        by_field = pd.DataFrame(points.places[cut]).groupby(fields[cut])
        corner, far = (by_field.transform(end).to_numpy() for end in ("min", "max"))
        across = max(4, np.sqrt(len(rows) / BLOCKS))
        # A cluster that fits in a block may have points far closer than the table's are.
        steps = pd.Series(distances[cut, 0]).groupby(fields[cut]).transform("median").to_numpy()
        fits = (far - corner).max(axis=1) < across * spacing
        side = across * np.where(fits, np.minimum(steps, spacing), spacing)[:, None]
        cells = block_cells((points.places[cut] - corner) / side, parcels[cut], whole=False)
        blocks = row_codes(np.column_stack([cells, fields[cut]]).astype(float))
        divided = pd.Series(blocks).groupby(fields[cut]).transform("nunique").to_numpy() > 1
        fields[cut] = len(rows) + blocks
        cut[cut] = divided

    numbers, in_blocks = 2 * len(rows) + np.arange(len(places)), np.zeros(len(places), bool)
    numbers[placed], in_blocks[placed] = fields[spots], cut[spots]
    repeats = np.array([placed, rows[spots]])
    return Fields(numbers, in_blocks, np.hstack([rows[pairs], repeats]))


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
    pairs = copy_pairs(samples.filled, class_codes(samples.strata), samples.group_codes())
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
    return _find_fields(unknown, class_codes(labels), x)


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
    fields = _find_fields(np.vstack(places), classes, np.vstack([train.filled, test.filled]))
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
