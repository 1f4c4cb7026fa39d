"""A job's folds: preprocess and train inside each, and score the pooled predictions."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, is_quantity
from tuner.evaluation.crossvalidation import Outcome
from tuner.evaluation.training import Learner, Training
from tuner.models.calibration import HeldOut, winners
from tuner.models.family import LeavesOut, undecided
from tuner.parallel.workers import Claim, current_worker
from tuner.search.parameters import Setting
from tuner.search.trial import Trial
from tuner.stats.labels import checked_weights
from tuner.tasks.metrics import Metric
from tuner.tasks.splits import ALWAYS_TRAINS, Fold, fold_numbers

ROOM = 2**27  # bytes for all folds, since strategies go back and forth between steps' values
COPIES = 5  # of a fold's samples: as they are, after each step, and in the trainer's forms


class Subset(NamedTuple):
    """The samples that a search sees."""

    rows: Ints  # of all the job's
    y: Array
    weights: Floats | None
    groups: Ints
    folds: list[Fold]  # of these rows

    @property
    def is_scattered(self) -> bool:
        """Whether the samples are single points, by and large, and not parts of polygons."""
        return len(self.rows) <= 2 * len(np.unique(self.groups))

    @property
    def held(self) -> Ints:
        """Those of its rows that some fold holds out."""
        return np.flatnonzero(fold_numbers(self.folds, len(self.rows)) != ALWAYS_TRAINS)

    @property
    def calibrating(self) -> list[Ints]:
        """Each fold's test rows. Those that are never held out make do with the first's model."""
        first, *rest = (test for _, test in self.folds)
        return [np.append(first, np.setdiff1d(np.arange(len(self.rows)), self.held)), *rest]

    @property
    def trains(self) -> list[Ints]:
        """The job's rows that each fold trains on."""
        return [self.rows[fold.train] for fold in self.folds]

    def held_out(self, seed: int) -> HeldOut:
        return HeldOut(self.y, checked_weights(self.weights, len(self.y)), self.held, seed)

    def score(self, function: Callable[..., float], rows: Ints, answers: Array) -> float:
        return function(self.y[rows], answers, None if self.weights is None else self.weights[rows])


def pooled_chances(learner: Learner, seen: Subset, decisions: Sequence[Floats]) -> Floats:
    """(row, class) from each fold's decisions, calibrated on them all as a saved model is."""
    held, order = seen.held_out(learner.seed), np.argsort(np.concatenate(seen.calibrating))
    pooled = np.concatenate(decisions)[order]
    held.add(np.arange(len(pooled)), pooled, winners(pooled, held.classes))
    if calibration := learner.family.calibrate(held):
        return calibration.of(np.asarray, pooled, held.classes)
    return undecided(pooled, held.classes)


class _Ready(NamedTuple):
    fold: int
    training: Training
    claim: Claim


@dataclass(frozen=True)
class ModelFolds:
    """Each fold is prepared where it is first needed, and stays so if the budget has room."""

    learner: Learner
    metric: Metric
    subset: Subset
    leave_one_out: bool = False  # each group that the folds hold out, all in one unit
    heat: Fold | None = None  # a small one to race on, which has the number after the last fold's
    _kept: dict[int, _Ready] = field(default_factory=dict)  # by fold
    _passing: dict[int, _Ready] = field(default_factory=dict)  # each thread's latest other one

    def __len__(self) -> int:
        return 1 if self.leave_one_out else len(self.subset.folds)

    def path(self, setting: Setting) -> Hashable:
        return self.learner.path(setting)

    @cached_property
    def _asked(self) -> list[Ints]:
        tests = [test for _, test in self.subset.folds]
        if self.leave_one_out:
            return [np.concatenate(tests)]
        return self.subset.calibrating if self.metric.chances else tests

    def _rows(self, fold: int) -> Fold:
        """Those that train, and those that it answers for."""
        if self.leave_one_out:
            return Fold(np.arange(len(self.subset.rows)), self._asked[fold])
        if self.heat and fold == len(self):
            return self.heat
        return Fold(self.subset.folds[fold].train, self._asked[fold])

    def fold_score(self, fold: int, answers: Array) -> float:
        """NaN if the fold has none."""
        return self.subset.score(self.metric.score_if_any, self._rows(fold).test, answers)

    def _training(self, x: Floats, fold: int) -> Training:
        thread = threading.get_ident()
        if (ready := self._kept.get(fold) or self._passing.get(thread)) and ready.fold == fold:
            return ready.training
        self._passing.pop(thread, None)
        del ready  # before the next takes its place
        self.learner.family.load()
        (rows, y, *_), (train, test) = self.subset, self._rows(fold)
        size, room = COPIES * (len(train) + len(test)) * x[0].nbytes, current_worker().room
        spare = min(ROOM, room // 4) // len(self)
        claim = Claim(size + spare)
        training = Training(self.learner, x[rows[train]], y[train], x[rows[test]], spare)
        if size + spare <= room:
            return self._kept.setdefault(fold, _Ready(fold, training, claim)).training
        self._passing[thread] = _Ready(fold, training, claim)
        return training

    def score_path(self, x: Floats, fold: int, settings: list[Setting]) -> Sequence[Array | None]:
        """What each setting says of the fold's rows, or None where a fit did not converge."""
        (_, y, _, groups, _), (_, test) = self.subset, self._rows(fold)
        _, trainer, held_out = self._training(x, fold).prepared(settings[0])
        settings = list(map(self.learner.for_family, settings))
        if self.leave_one_out:
            assert isinstance(trainer, LeavesOut)
            return [*trainer.leave_out(settings, groups)[:, test]]
        if self.metric.chances:
            return trainer.decide_path(settings, held_out)
        found = trainer.fit_path(settings)(held_out)
        return [one if one is None or is_quantity(y) else one.astype(np.uint8) for one in found]

    def trial(self, setting: Setting, outcomes: list[Outcome]) -> Trial:
        values = [outcome.value for outcome in outcomes]
        seconds, blank = sum(outcome.seconds for outcome in outcomes), (None,) * len(outcomes)
        try:
            for error in (value for value in values if isinstance(value, Exception)):
                raise error
            if any(value is None for value in values):
                cause = "The solver did not converge."
                return Trial(setting, None, blank, seconds, "unconverged", cause)
            return Trial(setting, *self._scores(values), seconds)
        except MemoryError:
            raise
        except Exception as error:  # of a fit, or of the user's metric
            return Trial(setting, None, blank, seconds, "failed", str(error) or repr(error))

    def _scores(self, answers: list[Array]) -> tuple[float, tuple[float | None, ...]]:
        """Of the pooled answers, and of each fold's."""
        seen, metric, tests = self.subset, self.metric, self._asked
        if metric.chances:
            tests = [test for _, test in seen.folds]
            chances = pooled_chances(self.learner, seen, answers)
            answers = [chances[test] for test in tests]
        if not math.isfinite(
            score := seen.score(metric.score, *map(np.concatenate, (tests, answers)))
        ):
            raise ValueError(f"Its {metric.title} is {score}.")
        scores = (
            seen.score(metric.score_if_any, *pair) for pair in zip(tests, answers, strict=True)
        )
        return score, tuple(one if math.isfinite(one) else None for one in scores)
