"""From the settings of a path to their error matrices on samples that were held out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner.evaluation.splits import ALWAYS_TRAINS, Fold, fold_numbers
from tuner.evaluation.training import Learner, Training
from tuner.models.family import LeavesOut
from tuner.search.parameters import Setting
from tuner.stats.accuracy import error_matrix

# The error matrix of each setting of a path, or None where a fit did not converge.
Judge = Callable[[list[Setting]], list[Array | None]]


def _matrix(codes: Ints, weights: Floats | None, rows: Array, predicted: Ints) -> Array:
    """Of the `rows` among all the samples, which `predicted` is for."""
    shares = None if weights is None else weights[rows]
    return error_matrix(codes[rows], predicted, codes.max() + 1, shares)


@dataclass(frozen=True)
class _HeldOut:
    training: Training
    x: Floats  # scaled
    matrix: Callable[[Ints], Array]

    def __call__(self, settings: list[Setting]) -> list[Array | None]:
        scaler, trainer = self.training.prepared(settings[0])
        own = list(map(self.training.learner.own, settings))
        return [
            None if predicted is None else self.matrix(predicted)
            for predicted in trainer.fit_path(own)(scaler.chosen(self.x))
        ]


@dataclass(frozen=True)
class _LeftOut:
    training: Training
    groups: Ints
    assessed: Mask
    matrix: Callable[[Ints], Array]

    def __call__(self, settings: list[Setting]) -> list[Array | None]:
        trainer = self.training.prepared(settings[0])[1]
        assert isinstance(trainer, LeavesOut)
        found = trainer.leave_out(list(map(self.training.learner.own, settings)), self.groups)
        return [self.matrix(predicted[self.assessed]) for predicted in found]


@dataclass(frozen=True)
class Judges:
    """One for each fold, each prepared where it is first needed, from a job's samples `x`."""

    learner: Learner
    rows: Ints  # of `x`, which the codes and the folds speak of
    codes: Ints
    folds: list[Fold]
    groups: Ints | None = None  # if given, each that the folds hold out is left out alone
    weights: Floats | None = None
    _prepared: dict[int, Judge] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.folds) if self.groups is None else 1

    def _prepare(self, x: Floats, number: int) -> Judge:
        self.learner.family.load()
        rows, codes = self.rows, self.codes
        matrix = partial(_matrix, codes, self.weights)
        if self.groups is not None:
            assessed = fold_numbers(self.folds, len(rows)) != ALWAYS_TRAINS
            training = Training(self.learner, x[rows], codes)
            return _LeftOut(training, self.groups, assessed, partial(matrix, assessed))
        train, test = self.folds[number]
        training = Training(self.learner, x[rows[train]], codes[train])
        return _HeldOut(training, training.scaler(x[rows[test]]), partial(matrix, test))

    def judge(self, x: Floats, number: int, settings: list[Setting]) -> list[Array | None]:
        if number not in self._prepared:
            self._prepared.setdefault(number, self._prepare(x, number))
        return self._prepared[number](settings)
