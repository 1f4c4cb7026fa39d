"""Rows that repeat one sample, as after oversampling, or an export at another precision."""

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints, Mask

USUAL_COPIES, USUAL_COPIES_IN_CLASS = 0.02, 0.1  # shares that are not worth changing a split for
GLANCE = 2000  # rows that show what kind of values a column holds
SEARCHED_COLUMNS, PROBES, NEIGHBOURS, FEWEST_PAIRS = 12, 400, 16, 12
TOLERANCES = 0.25 / 2.0 ** np.arange(18)  # in a column's spread within the classes


def row_codes(x: Floats) -> Ints:
    """0, 1, 2 … in order of appearance, and the same for equal rows."""
    hashes = np.zeros(len(x), np.uint64)
    for column in x.T:
        hashes = pd.util.hash_array(hashes ^ (column + 0.0).view(np.uint64))  # −0.0 is 0.0
    return pd.factorize(hashes)[0].astype(np.int64)


def first_rows(codes: Ints) -> Ints:
    """Where each code first appears, for codes in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _glance(x: Array) -> Array:
    return x[:: max(1, len(x) // GLANCE)]


def _value_counts(x: Floats) -> Ints:
    """How many different values each column shows at a glance."""
    ordered = np.sort(_glance(x), axis=0)
    counts: Ints = (ordered[1:] > ordered[:-1]).sum(axis=0) + 1
    return counts


def richest(x: Floats, count: int = 8) -> Floats:
    """The columns that have the most different values."""
    return x[:, np.argsort(-_value_counts(x), kind="stable")[:count]]


def class_scaled(x: Floats, classes: Ints) -> Floats:
    """In units of each column's spread, which is its mean distance from its class's median."""
    frame = pd.DataFrame(_glance(x))
    medians = frame.groupby(_glance(classes)).transform("median")
    spreads = (frame - medians).abs().mean().to_numpy()
    return np.nan_to_num(x / np.where(spreads > 0, spreads, np.inf))


def _chance_of_a_copy(distinct: Floats) -> Floats:
    """For each of these different rows, about how likely chance is to repeat it.

    Few bands of whole numbers repeat by chance. Oversampling repeats rows too, but only chance
    leaves as many rows that differ by one step in one feature.
    """
    whole = distinct[:, ~(_glance(distinct) % 1).any(axis=0)]
    if 1 < whole.shape[1] < distinct.shape[1] and row_codes(whole).max() + 1 == len(distinct):
        distinct = whole  # the other features may be computed from these, and never differ alone
    column = int(_value_counts(distinct).argmax())
    ranks = np.unique(distinct[:, column], return_inverse=True)[1]
    places = row_codes(np.delete(distinct, column, axis=1)) * (len(distinct) + 2) + ranks
    return np.isin(places + 1, places) / 2 + np.isin(places - 1, places) / 2


def _exact_copies(x: Floats, classes: Ints, groups: Ints) -> Ints:
    """For each row the first one of its class that it repeats, unless chance explains that."""
    rows = np.arange(len(x))
    codes = row_codes(np.column_stack([x, classes]))
    first = first_rows(codes)
    if len(first) == len(x):
        return rows
    if _value_counts(x).max() <= 5 and 10 * len(first) < len(x):  # a few categories
        return rows
    # Copies within one group are together already, and say nothing of the others.
    repeated = np.bincount(codes, groups != groups[first][codes]) > 0
    values = row_codes(x[first])  # which two classes may share
    chances = _chance_of_a_copy(x[first[first_rows(values)]])[values]
    found, expected = (np.bincount(classes[first], weights) for weights in (repeated, chances))
    sizes = np.bincount(classes[first])
    beyond = found > expected + 3 * np.sqrt(expected * (1 - expected / sizes.clip(1)))
    beyond &= expected < sizes / 2
    return np.where(beyond[classes], first[codes], rows)


def _rounded_copies(x: Floats, classes: Ints) -> Array:
    """(2, pair): rows that are far closer to each other than chance leaves any.

    Among chance pairs, those within three times a distance are at least thrice as many. Copies
    that differ only in rounding have no such company.
    """
    none = np.empty((2, 0), np.int64)
    if x.shape[1] < 2 or not (_glance(x) % 1).any():
        return none
    from scipy.spatial import KDTree

    first = first_rows(codes := row_codes(x))
    scaled = class_scaled(x[first], classes[first])
    searched = richest(scaled, SEARCHED_COLUMNS)
    tree = KDTree(searched, balanced_tree=False)
    probes = np.random.default_rng(0).permutation(len(first))[: max(PROBES, len(first) // 200)]
    distances = tree.query(
        searched[probes], NEIGHBOURS + 1, p=np.inf, distance_upper_bound=3 * TOLERANCES[0]
    )[0][:, 1:]
    for tolerance in TOLERANCES:
        close, near = (distances <= tolerance), (distances <= 3 * tolerance)
        # A row whose last neighbour is near may have more company than was sought.
        paired = (close[:, 0] & ~near[:, -1] & (close.sum(axis=1) == near.sum(axis=1))).sum()
        if paired >= FEWEST_PAIRS and paired >= 0.9 * near[:, 0].sum():
            break
    else:
        return none
    found = tree.query(searched, 4, p=np.inf, distance_upper_bound=tolerance)[1]
    ours, places = np.nonzero(found < len(first))
    theirs = found[ours, places]
    alike = ours != theirs
    for column in scaled.T:
        alike &= np.abs(column[ours] - column[theirs]) <= 3 * tolerance
    ours, theirs = ours[alike], theirs[alike]
    twins = np.flatnonzero(np.isin(codes, [ours, theirs]))  # the exact copies of either
    return np.hstack([[first[ours], first[theirs]], [twins, first[codes[twins]]]])


def copy_pairs(x: Floats, classes: Ints, groups: Ints) -> Array:
    """(2, pair): rows of different groups that hold one sample, unless they are very few."""
    exact = [np.arange(len(x)), _exact_copies(x, classes, groups)]
    pairs = np.hstack([exact, _rounded_copies(x, classes)])
    pairs = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
    repeated = np.bincount(pairs.ravel(), minlength=len(x)) > 0
    by_class = np.bincount(classes, repeated) / np.bincount(classes)
    usual = repeated.mean() <= USUAL_COPIES and by_class.max() <= USUAL_COPIES_IN_CLASS
    return pairs[:, :0] if usual else pairs


def copies_among(train: Floats, classes: Ints, test: Floats) -> Mask:
    """The test rows that train too, if there are more than chance explains."""
    both = np.vstack([train, test])
    codes = row_codes(both)
    trained, copies = codes[: len(train)], codes[len(train) :] <= codes[: len(train)].max()
    if copies.any():
        repeated = np.mean(np.bincount(trained)[trained] > 1)
        chance = _chance_of_a_copy(train[first_rows(trained)])[trained].mean() if repeated else 0
        copies &= bool(copies.mean() > 2 * np.minimum(repeated, 2 * chance) + USUAL_COPIES)
    # The test labels may be of another legend, so its rows count as a class of their own.
    pairs = _rounded_copies(both, np.append(classes, np.full(len(test), classes.max() + 1)))
    pairs = np.sort(pairs, axis=0) - len(train)
    copies[pairs[1, (pairs[0] < 0) & (pairs[1] >= 0)]] = True
    return np.asarray(copies)
