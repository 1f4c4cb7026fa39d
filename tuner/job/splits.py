"""The second stage: which samples each round of searches sees, and which assess its finalists."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, in_turns
from tuner._common.errors import InputError
from tuner.data.places import block_names
from tuner.data.samples import Samples
from tuner.evaluation.folds import Subset
from tuner.job.config.schema import LEAVE_ONE_OUT, METRIC, Job
from tuner.job.data import Data
from tuner.records.job import Cuts
from tuner.stats.allocation import apportion, lowest_keys, sampling_weights
from tuner.stats.labels import checked_weights, group_codes
from tuner.tasks.splits import Design, Fold, buffered, kept_share

if TYPE_CHECKING:
    from tuner.geo.labels.reach import Reach

ENOUGH = 0.5  # of the samples, that a buffer must leave
# Samples: that one kernel model trains on; that a search sees, below that number and above it.
MOST_EXACT, MOST_SEARCHED, SEARCHED_FOR_CELLS = 40_000, 20_000, 6000
MOST_CALIBRATING, FEWEST_OF_A_CLASS = 20_000, 30
BUFFERS_ACROSS, FEWEST_BLOCKS, HOLDOUT_BLOCKS = 4, 8, 40


class Round(NamedTuple):
    rows: Ints  # that its finalists train on
    seen: Subset  # by its searches: those rows, or a sample of them
    test: Samples | None
    outer_fold: int | None = None


class _Outer(NamedTuple):
    design: Design
    folds: list[Fold]
    reach: "Reach | None"
    blocks: Array | None = None  # that were held out, in place of the samples' own groups
    remarks: Sequence[str] = ()


class Splits(NamedTuple):
    design: Design
    rounds: list[Round]  # the last one chooses the saved models' settings
    folds: list[Fold]  # of all the samples, each held out once, unless there is only `one_fold`
    remarks: list[str]
    reach: "Reach | None"  # the spatial context that they keep a buffer for
    outer: _Outer  # that they were made from
    cuts: Cuts
    sampled: bool  # whether the last round's searches saw only some of its samples
    one_fold: bool
    thinned: bool = False  # whether the saved models train on that fold's samples alone

    @property
    def widest(self) -> Fold:
        """The fold that stands for all, if there is time for only one."""
        return self.folds[-1]

    def calibrating(self, data: Data) -> tuple[Subset, list[Ints]]:
        """The samples from which the saved models are calibrated, and what trains for each fold."""
        rows, folds = np.arange(len(data.y)), self.folds
        if self.one_fold:  # those of its one fold, and a few of any class that this lacks
            codes, (_, test) = data.strata, folds[0]
            lacking = np.flatnonzero(~np.isin(codes, codes[test]))
            rows = np.concatenate(
                [test, lacking[in_turns(codes[lacking], 0)[: MOST_CALIBRATING // 20]]]
            )
            folds = [Fold(rows[:0], np.arange(len(test)))]
        weights, groups = data.samples.weights, data.samples.group_codes()[rows]
        seen = Subset(rows, data.y[rows], None if weights is None else weights[rows], groups, folds)
        return seen, [fold.train for fold in self.folds]

    @property
    def fold_count(self) -> int:
        """In the searches that chose the saved models."""
        return len(self.rounds[-1].seen.folds)


def is_local(job: Job, data: Data) -> bool:
    """Whether kernel models are fitted in cells."""
    return not job.exact and len(data.y) > MOST_EXACT


def drawn(rows: Ints, codes: Ints, most: int, seed: int) -> tuple[Ints, Floats | None]:
    """At most so many of the rows, with some of every class; and what each then stands for."""
    if len(rows) <= most:
        return rows, None
    codes = np.unique(codes[rows], return_inverse=True)[1]
    counts, keys = np.bincount(codes), np.random.default_rng(seed).random(len(rows))
    chosen = lowest_keys(keys, codes, apportion(counts, most, FEWEST_OF_A_CLASS, counts))
    return rows[chosen], sampling_weights(counts, codes[chosen])


def one_fold(train: Ints, test: Ints, most: int, seed: int) -> Fold:
    return Fold(train, np.sort(np.random.default_rng(seed).permutation(test)[:most]))


def _round(job: Job, data: Data, rows: Ints, test: Samples | None, margin: int, most: int) -> Round:
    if len(rows) <= most:
        return Round(rows, subset(job, data, rows, margin), test)
    some, shares = drawn(rows, data.strata, most, job.seed)
    seen = subset(job, data, some, margin)
    if shares is not None and METRIC not in job.from_python:  # a function may take no weights
        seen = seen._replace(weights=shares * checked_weights(seen.weights, len(some)))
    return Round(rows, seen, test)


def _without_their_years(folds: list[Fold], data: Data, rows: Ints) -> list[Fold]:
    """A class of a held-out year alone would teach a model that year's look as its own.

    So only one of its samples stays, as each fold must know every class.
    """
    years = data.survey.train.years if data.survey and data.survey.by_year else None
    if years is None or data.task.continuous:
        return folds
    found, years, codes = [], years[rows], data.y[rows]
    for train, test in folds:
        kept = ~np.isin(years[train], years[test])
        for code in np.setdiff1d(codes[train], codes[train[kept]]):
            kept[np.argmax(codes[train] == code)] = True
        found.append(Fold(train[kept], test))
    return found


def subset(job: Job, data: Data, rows: Ints | None = None, margin: int = 0) -> Subset:
    """These rows, or all of them, in the job's folds. `margin` is that of the widest window."""
    rows = np.arange(len(data.y)) if rows is None else rows
    y, groups, weights = data.y[rows], data.samples.group_codes()[rows], data.samples.weights
    folds = data.task.folds(y, groups, job.fold_count, job.seed)
    folds = _without_their_years(folds, data, rows)
    seen = Subset(rows, y, None if weights is None else weights[rows], groups, folds)
    # Scattered points are as near to each other as the map's pixels are to them, and need none.
    if margin and data.survey and not seen.is_scattered:
        apart = buffered(folds, data.strata[rows], data.survey.places[rows], margin)
        if kept_share(folds, apart) >= ENOUGH:
            return seen._replace(folds=apart)
    return seen


def _with_buffer(job: Job, data: Data, usual: _Outer, reach: "Reach") -> _Outer | None:
    """None if the buffer would leave too little, even around large blocks."""
    assert data.survey
    task, y, places, pixels = data.task, data.y, data.survey.places, reach.pixels
    remark = f"Assessed models trained on nothing within {pixels} pixels of a held-out pixel"

    def tried(outer: _Outer, least: float, how: str = "") -> _Outer | None:
        apart = buffered(outer.folds, data.strata, places, pixels)
        if (share := kept_share(outer.folds, apart)) < least:
            return None
        cost = f", which took {1 - share:.0%} of their samples." if share < 0.995 else "."
        return outer._replace(folds=apart, reach=reach, remarks=[remark + how + cost])

    if job.source.blocks:  # the user's, which stay as they are
        return tried(usual, ENOUGH / 2)
    if found := tried(usual, ENOUGH):
        return found
    side = BUFFERS_ACROSS * pixels
    blocks = block_names(places / side, data.samples.group_codes(), whole=True)
    codes = group_codes(blocks, len(y))
    if (count := len(set(blocks))) < FEWEST_BLOCKS:
        return None
    with suppress(InputError):  # no block can be held out
        design, folds = task.outer_folds(y, codes, job.seed)
        # Nesting would take five times as long.
        if usual.design == "holdout" and count >= HOLDOUT_BLOCKS:
            design, folds = usual.design, task.folds(y, codes, 4, job.seed)[:1]
        return tried(_Outer(design, folds, reach, blocks), ENOUGH, f", in blocks of {side}px")
    return None


def _outer(job: Job, data: Data) -> _Outer:
    """With as much spatial context as there is room to keep a buffer for."""
    wanted = data.survey.reach if data.survey else None
    if data.test is not None:
        return _Outer("test", [], wanted)
    if data.survey and data.survey.by_year:  # a fold for each
        groups = data.samples.group_codes()
        folds = data.task.folds(data.y, groups, len(set(groups)), job.seed)
        return _Outer("nested", _without_their_years(folds, data, np.arange(len(groups))), wanted)
    usual = _Outer(*data.task.outer_folds(data.y, data.samples.group_codes(), job.seed), None)
    if wanted is None:
        return usual
    for reach in wanted.narrowing():
        if found := _with_buffer(job, data, usual, reach) if reach else usual._replace(reach=reach):
            break
    assert found
    lost = reach.note(wanted, "would leave too few samples to train on")
    return found._replace(remarks=[*found.remarks, *lost])


def _divided(job: Job, data: Data, outer: _Outer, cuts: Cuts) -> Splits:
    design, folds, reach, blocks, remarks = outer
    design, folds = ("holdout", folds[:1]) if cuts.holdout else (design, folds)
    margin = replace(reach, smoothing=False).pixels if reach else 0
    most = SEARCHED_FOR_CELLS if is_local(job, data) else MOST_SEARCHED
    most = cuts.searched or (len(data.y) if job.exact else most)
    inner = job.model_copy(update={"folds": cuts.folds}) if cuts.folds else job

    def held_out(rows: Ints) -> Samples:
        held = data.held_out(rows)
        return held if blocks is None else replace(held, groups=blocks[rows])

    rounds = [_round(inner, data, train, held_out(test), margin, most) for train, test in folds]
    if design != "holdout":
        rounds = [one._replace(outer_fold=number) for number, one in enumerate(rounds)]
        rounds.append(_round(inner, data, np.arange(len(data.y)), data.test, margin, most))
    rows, seen = rounds[-1][:2]
    if sampled := len(seen.rows) < len(rows):
        train, test = (folds or subset(job, data, rows, margin).folds)[0]
        folds = [one_fold(train, test, MOST_CALIBRATING, job.seed)]
    elif design != "nested":
        folds = [*(Fold(rows[train], rows[test]) for train, test in seen.folds), *folds]
    count = len(rounds[-1].seen.folds)
    too_few = count < inner.fold_count and job.folds != LEAVE_ONE_OUT
    remarks = [*remarks, *[f"There are samples or groups for only {count} folds."] * too_few]
    return Splits(design, rounds, folds, remarks, reach, outer, cuts, sampled, sampled)


def split(job: Job, data: Data) -> Splits:
    return _divided(job, data, _outer(job, data), Cuts())


def with_cuts(job: Job, data: Data, splits: Splits, cuts: Cuts) -> Splits:
    if cuts.searched or cuts.folds or cuts.holdout:
        return _divided(job, data, splits.outer, cuts)
    return splits._replace(cuts=cuts)


def short_cut(job: Job, data: Data, splits: Splits) -> list[str]:
    """A note on the sample that a large table is searched on, unless a timeout has changed that."""
    if not splits.sampled or splits.cuts.searched or splits.thinned:
        return []
    rows, seen = splits.rounds[-1][:2]
    fitted = ", kernel models in local cells" * is_local(job, data)
    return [
        f"The searches see {len(seen.rows):,} of {len(rows):,} samples. Their best settings "
        f"are then fitted on them all{fitted}. --exact takes no such short cut."
    ]
