"""Stratified folds that never divide a group, and the choice of how a job is assessed."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError

ALWAYS_TRAINS = -1
DOMINANT = 0.9  # of a class; a model trained without such a group would hardly know the class
OUTER_FOLDS = 5
NESTED_DESIGN_EFFECT = 1.75  # by simulation
HOLDOUT_GROUPS = 100
HOLDOUT_SHARE = 0.15, 0.35

Design = Literal["test", "holdout", "nested"]


class Fold(NamedTuple):
    train: Ints
    test: Ints


def _deal_groups(codes: Ints, groups: Ints, count: int, seed: int) -> Ints:
    """Each group's fold: the one that so far has least of the group's rarest class."""
    k, total = codes.max() + 1, groups.max() + 1
    cells, sizes = np.unique(groups * k + codes, return_counts=True)
    owner, kind = np.divmod(cells, k)
    spread = np.bincount(kind, minlength=k)  # groups that have each class
    rarity = np.full(total, np.iinfo(np.int64).max)
    np.minimum.at(rarity, owner, spread[kind] * k + kind)
    fold = np.full(total, ALWAYS_TRAINS)
    # Large groups go first, for even folds; the jitter lets the seed matter.
    weight = np.bincount(groups) * np.random.default_rng(seed).uniform(0.5, 1, total)
    starts = np.searchsorted(owner, np.arange(total + 1)).tolist()
    held, load = np.zeros((k, count), int).tolist(), [0] * count
    needed = set(owner[sizes > DOMINANT * np.bincount(codes)[kind]].tolist())
    for group in np.lexsort((-weight, rarity)):
        if group not in needed:
            rarest = rarity[group] % k
            fold[group] = chosen = min(zip(held[rarest], load, range(count), strict=True))[2]
            for cell in range(starts[group], starts[group + 1]):
                held[kind[cell]][chosen] += int(sizes[cell])
                load[chosen] += int(sizes[cell])
    # Groups of mixed classes can still bring all of a class into one fold.
    for code in np.flatnonzero(spread > 1):
        members = owner[kind == code]
        if np.ptp(fold[members]) == 0:
            fold[members[np.argmin(weight[members])]] = ALWAYS_TRAINS
    return fold


def make_folds(codes: Ints, groups: Ints, count: int, seed: int) -> list[Fold]:
    """At most `count` folds. None is empty, and each one trains on every class.

    A group that is all or nearly all of a class always trains. Without groups or rare classes,
    the folds are those of scikit-learn's shuffled StratifiedKFold.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    if groups.max() + 1 == len(codes) and np.bincount(codes).min() >= count:
        from sklearn.model_selection import StratifiedKFold  # which predicting need not wait for

        splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
        return [Fold(*split) for split in splitter.split(codes, codes)]
    fold = _deal_groups(codes, groups, count, seed)[groups]
    used = np.unique(fold[fold != ALWAYS_TRAINS])
    if len(used) == 0:
        raise InputError(
            "There is too little to validate on: no class has enough samples, or enough groups, "
            "to hold one out. Label at least three of each class."
        )
    return [Fold(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in used]


def fold_numbers(folds: Sequence[Fold], samples: int) -> Ints:
    """The fold in which each sample is held out, or ALWAYS_TRAINS."""
    numbers = np.full(samples, ALWAYS_TRAINS)
    for number, fold in enumerate(folds):
        numbers[fold.test] = number
    return numbers


def design_effect(design: Design) -> float:
    """On the variance. Outer folds' models share most of their samples, so they err together."""
    return NESTED_DESIGN_EFFECT if design == "nested" else 1.0


def outer_folds(codes: Ints, groups: Ints, seed: int) -> tuple[Design, list[Fold]]:
    """Without a test set: one held-out quarter if it is large enough to trust, else nested CV."""
    quarters = make_folds(codes, groups, 4, seed)
    held = quarters[0].test
    assessable = np.unique(codes[np.concatenate([quarter.test for quarter in quarters])])
    if (
        len(np.unique(groups[held])) >= HOLDOUT_GROUPS
        and HOLDOUT_SHARE[0] <= len(held) / len(codes) <= HOLDOUT_SHARE[1]
        and np.isin(assessable, codes[held]).all()
    ):
        return "holdout", quarters[:1]
    return "nested", make_folds(codes, groups, OUTER_FOLDS, seed)


def buffered(folds: Sequence[Fold], codes: Ints, places: Floats, pixels: int) -> list[Fold]:
    """The folds without the training samples that lie within so many pixels of a held-out one.

    A class that this would wipe out keeps its farthest sample, and the held-out ones give way.
    """
    from scipy.spatial import KDTree

    def distances(rows: Ints, others: Ints) -> Floats:
        return np.asarray(KDTree(places[others]).query(places[rows], p=np.inf)[0])

    found = []
    for train, test in folds:
        gaps = distances(train, test)
        kept = gaps > pixels
        for code in np.setdiff1d(codes[train], codes[train[kept]]):
            kept[np.argmax(np.where(codes[train] == code, gaps, -1))] = True
        found.append(Fold(train[kept], test[distances(test, train[kept]) > pixels]))
    return [fold for fold in found if len(fold.test)]


def kept_share(before: Sequence[Fold], after: Sequence[Fold]) -> float:
    """Of the training or of the held-out samples, whichever has lost more."""
    sizes = [np.sum([(0, 0), *(tuple(map(len, f)) for f in one)], 0) for one in (after, before)]
    return float((sizes[0] / sizes[1]).min())
