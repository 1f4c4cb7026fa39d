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


class Splits(NamedTuple):
    design: Design
    rounds: list[Round]  # the last one chooses the saved models' settings
    folds: list[
        Fold
    ]  # of all the samples, each held out once; or one, if the searches saw a sample
    remarks: list[str]
    reach: "Reach | None"  # the spatial context that they keep a buffer for

    @property
    def sampled(self) -> bool:
        """Whether the searches that chose the saved models saw only some of their samples."""
        return len(self.rounds[-1].seen.rows) < len(self.rounds[-1].rows)

    def calibrating(self, data: Data) -> tuple[Subset, list[Ints]]:
        """The samples from which the saved models are calibrated, and what trains for each fold."""
        rows, folds = np.arange(len(data.y)), self.folds
        if self.sampled:  # those of its one fold, and a few of any class that this lacks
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


def _drawn(rows: Ints, codes: Ints, most: int, seed: int) -> tuple[Ints, Floats | None]:
    """At most so many of the rows, with some of every class; and what each then stands for."""
    if len(rows) <= most:
        return rows, None
    codes = np.unique(codes[rows], return_inverse=True)[1]
    counts, keys = np.bincount(codes), np.random.default_rng(seed).random(len(rows))
    chosen = lowest_keys(keys, codes, apportion(counts, most, FEWEST_OF_A_CLASS, counts))
    return rows[chosen], sampling_weights(counts, codes[chosen])


def _round(job: Job, data: Data, rows: Ints, test: Samples | None, margin: int) -> Round:
    most = SEARCHED_FOR_CELLS if is_local(job, data) else MOST_SEARCHED
    if job.exact or len(rows) <= most:
        return Round(rows, subset(job, data, rows, margin), test)
    drawn, shares = _drawn(rows, data.strata, most, job.seed)
    seen = subset(job, data, drawn, margin)
    if shares is not None and METRIC not in job.from_python:  # a function may take no weights
        seen = seen._replace(weights=shares * checked_weights(seen.weights, len(drawn)))
    return Round(rows, seen, test)


def subset(job: Job, data: Data, rows: Ints | None = None, margin: int = 0) -> Subset:
    """These rows, or all of them, in the job's folds. `margin` is that of the widest window."""
    rows = np.arange(len(data.y)) if rows is None else rows
    y, groups, weights = data.y[rows], data.samples.group_codes()[rows], data.samples.weights
    folds = data.task.folds(y, groups, job.fold_count, job.seed)
    seen = Subset(rows, y, None if weights is None else weights[rows], groups, folds)
    # Scattered points are as near to each other as the map's pixels are to them, and need none.
    if margin and data.survey and not seen.is_scattered:
        apart = buffered(folds, data.strata[rows], data.survey.train.places[rows], margin)
        if kept_share(folds, apart) >= ENOUGH:
            return seen._replace(folds=apart)
    return seen


class _Outer(NamedTuple):
    design: Design
    folds: list[Fold]
    reach: "Reach | None"
    blocks: Array | None = None  # that were held out, in place of the samples' own groups
    remarks: Sequence[str] = ()


def _with_buffer(job: Job, data: Data, usual: _Outer, reach: "Reach") -> _Outer | None:
    """None if the buffer would leave too little, even around large blocks."""
    assert data.survey
    task, y, places, pixels = data.task, data.y, data.survey.train.places, reach.pixels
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
    usual = _Outer(*data.task.outer_folds(data.y, data.samples.group_codes(), job.seed), None)
    if wanted is None:
        return usual
    for reach in wanted.narrowing():
        if found := _with_buffer(job, data, usual, reach) if reach else usual._replace(reach=reach):
            break
    assert found
    lost = reach.note(wanted, "would leave too few samples to train on")
    return found._replace(remarks=[*found.remarks, *lost])


def split(job: Job, data: Data) -> Splits:
    design, folds, reach, blocks, remarks = _outer(job, data)
    margin = replace(reach, smoothing=False).pixels if reach else 0

    def held_out(rows: Ints) -> Samples:
        held = data.held_out(rows)
        return held if blocks is None else replace(held, groups=blocks[rows])

    rounds = [_round(job, data, train, held_out(test), margin) for train, test in folds]
    if design != "holdout":
        rounds = [one._replace(outer_fold=number) for number, one in enumerate(rounds)]
        rounds.append(_round(job, data, np.arange(len(data.y)), data.test, margin))
    rows, seen = rounds[-1][:2]
    if len(seen.rows) < len(rows):
        train, test = (folds or subset(job, data, rows, margin).folds)[0]
        folds = [
            Fold(
                train, np.sort(np.random.default_rng(job.seed).permutation(test)[:MOST_CALIBRATING])
            )
        ]
    elif design != "nested":
        folds[:0] = [Fold(rows[train], rows[test]) for train, test in seen.folds]
    count = len(rounds[-1].seen.folds)
    too_few = count < job.fold_count and job.folds != LEAVE_ONE_OUT
    remark = f"There are samples or groups for only {count} folds."
    if len(seen.rows) < len(rows):
        fitted = ", kernel models in local cells" * is_local(job, data)
        remarks = [
            *remarks,
            f"The searches see {len(seen.rows):,} of {len(rows):,} samples. Their best settings "
            f"are then fitted on them all{fitted}. --exact takes no such short cut.",
        ]
    return Splits(design, rounds, folds, [*remarks, *[remark] * too_few], reach)
