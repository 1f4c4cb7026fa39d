"""A kernel family's setting, fitted cell by cell."""

from functools import partial
from itertools import batched

import numpy as np

from tuner._common.arrays import Array, Floats, is_quantity
from tuner.models.family import Family, Trainer
from tuner.models.svm.cells import Cell, Cells, divided
from tuner.models.svm.classifier import KernelClassifier, KernelModel, KernelRegressor
from tuner.models.svm.machine import Compact
from tuner.parallel.workers import Runner, Workers
from tuner.search.parameters import Setting

AHEAD = 32  # cells for each thread


def _cell(family: Family, setting: Setting, seed: int, x: Floats, y: Array) -> tuple[Cell, bool]:
    codes, local = (np.arange(2), y) if is_quantity(y) else np.unique(y, return_inverse=True)
    if len(codes) == 1:
        return Cell(codes, None), True
    family.load()
    model, converged = family.trainer(x, local, seed).fit(setting, None)
    assert isinstance(model, KernelModel) and not isinstance(model.machine, Cells)
    return Cell(codes, Compact.of(model.machine)), converged


class _LocalTrainer(Trainer):
    """The cells are found once, for any number of settings."""

    def __init__(self, family: Family, x: Floats, y: Array, seed: int, runner: Runner) -> None:
        self._family, self._x, self._y, self._seed, self._runner = family, x, y, seed, runner
        self._centres, self._members = divided(x, seed)

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelModel, bool]:
        y, runner, found = self._y, self._runner, []
        # A few at a time, since each task has its own copy of its samples.
        for some in batched(self._members, AHEAD * runner.count, strict=False):
            given = self._family, setting, self._seed
            tasks = ((None, partial(_cell, *given, self._x[rows], y[rows])) for rows in some)
            found += [future.result() for future in runner.submit_all(tasks)]
        classes = 2 if is_quantity(y) else int(y.max()) + 1
        cells = Cells(self._centres, [cell for cell, _ in found], classes)
        kind = KernelRegressor if is_quantity(y) else KernelClassifier
        return kind(cells), all(converged for _, converged in found)


class Local(Family):
    """Only for fitting, and not on one of the `runner`'s threads. `family` restores its models."""

    def __init__(self, family: Family, runner: Runner) -> None:
        self._family, self._runner = family, runner

    def trainer(self, x: Floats, y: Array, seed: int) -> Trainer:
        return _LocalTrainer(self._family, x, y, seed, self._runner)
