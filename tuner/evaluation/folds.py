"""A job's folds: preprocess and train inside each, and score the pooled predictions."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.evaluation.crossvalidation import Outcome
from tuner.evaluation.training import Learner, Training
from tuner.models.family import LeavesOut
from tuner.search.parameters import Setting
from tuner.search.trial import Trial
from tuner.tasks.splits import Fold
from tuner.tasks.task import Task

ROOM = 2**27  # bytes for all folds, since strategies go back and forth between steps' values


class Subset(NamedTuple):
    """The samples that a search sees."""

    rows: Ints  # of all the job's
    y: Ints
    weights: Floats | None
    groups: Ints
    folds: list[Fold]  # of these rows

    @property
    def is_scattered(self) -> bool:
        """Whether the samples are single points, by and large, and not parts of polygons."""
        return len(self.rows) <= 2 * len(np.unique(self.groups))


@dataclass(frozen=True)
class ModelFolds:
    """Each fold is prepared where it is first needed."""

    learner: Learner
    task: Task
    metric: str
    subset: Subset
    leave_one_out: bool = False  # each group that the folds hold out, all in one unit
    _trainings: dict[int, Training] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1 if self.leave_one_out else len(self.subset.folds)

    def path(self, setting: Setting) -> Hashable:
        return self.learner.path(setting)

    def score_path(self, x: Floats, fold: int, settings: list[Setting]) -> list[Array | None]:
        """Each setting's tally, or None where a fit did not converge."""
        rows, y, weights, groups, folds = self.subset
        train, test = folds[fold]
        if self.leave_one_out:
            train, test = np.arange(len(rows)), np.concatenate([held for _, held in folds])
        if fold not in self._trainings:
            self.learner.family.load()
            samples = x[rows[train]], y[train], x[rows[test]]
            self._trainings.setdefault(fold, Training(self.learner, *samples, ROOM // len(self)))
        _, trainer, held_out = self._trainings[fold].prepared(settings[0])
        settings = list(map(self.learner.for_family, settings))
        if self.leave_one_out:
            assert isinstance(trainer, LeavesOut)
            found = [*trainer.leave_out(settings, groups)[:, test]]
        else:
            found = [*trainer.fit_path(settings)(held_out)]
        return [None if one is None else self.task.tally(y, weights, test, one) for one in found]

    def trial(self, setting: Setting, outcomes: list[Outcome]) -> Trial:
        values, score = [outcome.value for outcome in outcomes], self.task.metrics[self.metric]
        seconds = sum(outcome.seconds for outcome in outcomes)
        scores = tuple(score(v) if isinstance(v, np.ndarray) else None for v in values)
        if None not in scores:
            return Trial(setting, score(np.sum(values, axis=0)), scores, seconds)
        for value in values:
            if isinstance(value, Exception):
                return Trial(setting, None, scores, seconds, "failed", str(value) or repr(value))
        return Trial(setting, None, scores, seconds, "unconverged", "The solver did not converge.")
