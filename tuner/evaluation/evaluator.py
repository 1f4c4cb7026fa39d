"""A job's cross-validation: scale inside each fold, and score the pooled predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.arrays import Floats, Ints
from tuner.data.samples import Components
from tuner.evaluation.splits import Fold
from tuner.evaluation.trial import Trial
from tuner.evaluation.units import Outcome, run_units
from tuner.models.family import Family, Trainer
from tuner.models.parameters import Setting
from tuner.models.scaling import Scaler
from tuner.stats.accuracy import METRICS, error_matrix
from tuner.workers import Workers


@dataclass(frozen=True)
class _PreparedFold:
    trainer: Trainer
    x: Floats
    reference: Ints
    classes: int

    def error_matrices(self, settings: list[Setting]) -> list[Ints | None]:
        return [
            None if predicted is None else error_matrix(self.reference, predicted, self.classes)
            for predicted in self.trainer.predict_path(settings, self.x)
        ]


class Evaluator:
    def __init__(
        self,
        family: Family,
        x: Floats,
        codes: Ints,
        folds: Sequence[Fold],
        metric: str,
        workers: Workers,
        components: Components | None = None,
    ) -> None:
        def prepare(fold: Fold) -> _PreparedFold:
            train = x[fold.train]
            scale = Scaler.fit(train, components)
            trainer = family.trainer(scale(train), codes[fold.train])
            return _PreparedFold(trainer, scale(x[fold.test]), codes[fold.test], codes.max() + 1)

        self._family, self._metric, self._workers = family, METRICS[metric], workers
        self._folds = list(workers.map(prepare, folds))

    def evaluate(
        self, settings: Sequence[Setting], advance: Callable[[float], None] = lambda _: None
    ) -> list[Trial]:
        work, path = _PreparedFold.error_matrices, self._family.path
        outcomes = run_units(self._workers, work, self._folds, settings, path, advance)
        return [self._trial(*pair) for pair in zip(settings, outcomes, strict=True)]

    def _trial(self, setting: Setting, outcomes: list[Outcome[Ints | None]]) -> Trial:
        values = [outcome.value for outcome in outcomes]
        seconds = sum(outcome.seconds for outcome in outcomes)
        scores = tuple(self._metric(v) if isinstance(v, np.ndarray) else None for v in values)
        matrices = [value for value in values if isinstance(value, np.ndarray)]
        if len(matrices) == len(values):
            return Trial(setting, self._metric(np.sum(matrices, axis=0)), scores, seconds)
        for value in values:
            if isinstance(value, Exception):
                return Trial(setting, None, scores, seconds, "failed", str(value) or repr(value))
        return Trial(setting, None, scores, seconds, "unconverged", "The solver did not converge.")
