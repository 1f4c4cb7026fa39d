"""The second stage: which samples each round of searches sees, and which assess its finalists."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError
from tuner.data.places import block_names
from tuner.data.samples import Samples
from tuner.evaluation.folds import Subset
from tuner.job.config.schema import LEAVE_ONE_OUT, Job
from tuner.job.data import Data
from tuner.stats.labels import group_codes
from tuner.tasks.splits import Design, Fold, buffered, kept_share

if TYPE_CHECKING:
    from tuner.geo.labels.reach import Reach

ENOUGH = 0.5  # of the samples, that a buffer must leave
BUFFERS_ACROSS, FEWEST_BLOCKS, HOLDOUT_BLOCKS = 4, 8, 40


class Round(NamedTuple):
    seen: Subset
    test: Samples | None
    outer_fold: int | None = None


class Splits(NamedTuple):
    design: Design
    rounds: list[Round]  # the last one chooses the saved models' settings
    folds: list[Fold]  # of all the samples, each held out once
    remarks: list[str]
    reach: "Reach | None"  # the spatial context that they keep a buffer for

    def whole(self, data: Data) -> Subset:
        """All the samples, in `folds`."""
        rows, samples = np.arange(len(data.y)), data.samples
        return Subset(rows, data.y, samples.weights, samples.group_codes(), self.folds)

    @property
    def fold_count(self) -> int:
        """In the searches that chose the saved models."""
        return len(self.rounds[-1].seen.folds)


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

    rounds = [Round(subset(job, data, train, margin), held_out(test)) for train, test in folds]
    if design == "holdout":
        rows = rounds[0].seen.rows
        folds[:0] = [Fold(rows[train], rows[test]) for train, test in rounds[0].seen.folds]
    else:
        rounds = [one._replace(outer_fold=number) for number, one in enumerate(rounds)]
        rounds.append(Round(whole := subset(job, data, None, margin), data.test))
        folds = folds or whole.folds
    count = len(rounds[-1].seen.folds)
    too_few = count < job.fold_count and job.folds != LEAVE_ONE_OUT
    remark = f"There are samples or groups for only {count} folds."
    return Splits(design, rounds, folds, [*remarks, *[remark] * too_few], reach)
