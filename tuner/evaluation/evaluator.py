"""A job's cross-validation: scale inside each fold, and score the pooled predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import call
from typing import Self

import numpy as np

from tuner.arrays import Floats, Ints, Mask
from tuner.evaluation.splits import ALWAYS_TRAINS, Fold, fold_numbers
from tuner.evaluation.training import Learner, Training
from tuner.evaluation.trial import Trial
from tuner.evaluation.units import Outcome, run_units
from tuner.models.family import LeavesOut
from tuner.models.parameters import Setting
from tuner.stats.accuracy import METRICS, error_matrix
from tuner.workers import Workers

# The error matrix of each setting of a path, or None where a fit did not converge.
Judge = Callable[[list[Setting]], list[Ints | None]]


@dataclass(frozen=True)
class _HeldOut:
    training: Training
    x: Floats  # scaled
    reference: Ints
    classes: int

    def __call__(self, settings: list[Setting]) -> list[Ints | None]:
        scaler, trainer = self.training.prepared(settings[0])
        own = list(map(self.training.learner.own, settings))
        return [
            None if predicted is None else error_matrix(self.reference, predicted, self.classes)
            for predicted in trainer.predict_path(own, scaler.chosen(self.x))
        ]


@dataclass(frozen=True)
class _LeftOut:
    training: Training
    codes: Ints
    groups: Ints
    assessed: Mask

    def __call__(self, settings: list[Setting]) -> list[Ints | None]:
        trainer = self.training.prepared(settings[0])[1]
        assert isinstance(trainer, LeavesOut)
        found = trainer.leave_out(list(map(self.training.learner.own, settings)), self.groups)
        reference, classes = self.codes[self.assessed], self.codes.max() + 1
        return [error_matrix(reference, own[self.assessed], classes) for own in found]


@dataclass(frozen=True)
class Evaluator:
    learner: Learner
    judges: list[Judge]
    metric: str
    workers: Workers

    @classmethod
    def on_folds(
        cls,
        learner: Learner,
        x: Floats,
        codes: Ints,
        folds: Sequence[Fold],
        metric: str,
        workers: Workers,
    ) -> Self:
        def prepare(fold: Fold) -> Judge:
            training = Training(learner, x[fold.train], codes[fold.train])
            held = training.scaler(x[fold.test])
            return _HeldOut(training, held, codes[fold.test], codes.max() + 1)

        return cls(learner, list(workers.map(prepare, folds)), metric, workers)

    @classmethod
    def leaving_out(
        cls,
        learner: Learner,
        x: Floats,
        codes: Ints,
        folds: Sequence[Fold],
        metric: str,
        workers: Workers,
        groups: Ints,
    ) -> Self:
        """Each group that `folds` would hold out is left out alone."""
        assessed = fold_numbers(folds, len(x)) != ALWAYS_TRAINS
        judge = _LeftOut(Training(learner, x, codes), codes, groups, assessed)
        return cls(learner, [judge], metric, workers)

    def evaluate(
        self, settings: Sequence[Setting], advance: Callable[[float], None] = lambda _: None
    ) -> list[Trial]:
        outcomes = run_units(self.workers, call, self.judges, settings, self.learner.path, advance)
        return [self._trial(*pair) for pair in zip(settings, outcomes, strict=True)]

    def _trial(self, setting: Setting, outcomes: list[Outcome[Ints | None]]) -> Trial:
        values, score = [outcome.value for outcome in outcomes], METRICS[self.metric]
        seconds = sum(outcome.seconds for outcome in outcomes)
        scores = tuple(score(v) if isinstance(v, np.ndarray) else None for v in values)
        matrices = [value for value in values if isinstance(value, np.ndarray)]
        if len(matrices) == len(values):
            return Trial(setting, score(np.sum(matrices, axis=0)), scores, seconds)
        for value in values:
            if isinstance(value, Exception):
                return Trial(setting, None, scores, seconds, "failed", str(value) or repr(value))
        return Trial(setting, None, scores, seconds, "unconverged", "The solver did not converge.")
