"""The third stage: which samples each round of searches sees, and which assess its finalists."""

from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Ints
from tuner.data.samples import Samples
from tuner.evaluation.folds import Subset
from tuner.job.config.schema import LEAVE_ONE_OUT, Job
from tuner.job.data import Data
from tuner.tasks.splits import Design, Fold
from tuner.tasks.task import TASKS


class Round(NamedTuple):
    seen: Subset
    test: Samples | None
    outer_fold: int | None = None


class Splits(NamedTuple):
    design: Design
    rounds: list[Round]  # the last one chooses the saved models' settings
    folds: list[Fold]  # of all the samples, each held out once
    remarks: list[str]

    @property
    def fold_count(self) -> int:
        """In the searches that chose the saved models."""
        return len(self.rounds[-1].seen.folds)


def subset(job: Job, data: Data, rows: Ints | None = None) -> Subset:
    """These rows, or all of them, in the job's folds."""
    rows = np.arange(len(data.y)) if rows is None else rows
    y, groups, weights = data.y[rows], data.samples.group_codes()[rows], data.samples.weights
    folds = TASKS[job.task]().folds(y, groups, job.fold_count, job.seed)
    return Subset(rows, y, None if weights is None else weights[rows], groups, folds)


def split(job: Job, data: Data) -> Splits:
    design: Design = "test"
    rounds = [Round(whole := subset(job, data), data.test)]
    folds = whole.folds
    if data.test is None:
        design, folds = TASKS[job.task]().outer_folds(data.y, whole.groups, job.seed)
        outer = [Round(subset(job, data, train), data.held_out(test)) for train, test in folds]
        if design == "holdout":
            rounds, rows = outer, outer[0].seen.rows
            folds[:0] = [Fold(rows[train], rows[test]) for train, test in outer[0].seen.folds]
        else:
            rounds[:0] = [one._replace(outer_fold=number) for number, one in enumerate(outer)]
    count = len(rounds[-1].seen.folds)
    too_few = count < job.fold_count and job.folds != LEAVE_ONE_OUT
    remark = f"There are samples or groups for only {count} folds."
    return Splits(design, rounds, folds, [remark] * too_few)
