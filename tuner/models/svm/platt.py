"""Platt's sigmoids for an estimator's probabilities, from a cross-validation as in libsvm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tuner._common.arrays import Ints
from tuner.models.calibration import Calibration, pairs_of
from tuner.models.svm.training import Fitted, Problem

FOLDS = 5
DECISIONS_AT_ONCE = 2**22


def _folds(codes: Ints, seed: int) -> Ints:
    """Each class is dealt out evenly. One of a single sample cannot be held out, and gets -1."""
    order = np.lexsort((np.random.default_rng(seed).random(len(codes)), codes))
    folds = np.empty_like(order)
    folds[order] = np.arange(len(order)) % FOLDS
    return np.where(np.bincount(codes)[codes] > 1, folds, -1)


def _calibrate(
    problem: Problem, solve: Callable[[Problem], Fitted], seed: int
) -> list[Calibration]:
    places, copies = np.unique(problem.places, return_inverse=True)
    codes = np.searchsorted(problem.classes.starts, places, side="right") - 1
    folds, pairs = _folds(codes, seed), pairs_of(int(codes[-1]) + 1)[codes]
    found, members = [], []
    for fold in np.unique(folds):
        held = np.flatnonzero(folds == fold)
        fitted = solve(problem.without(places[held]) if fold >= 0 else problem)
        parts = 1 + len(held) * fitted.machine.intercepts.size // DECISIONS_AT_ONCE
        for part in np.array_split(held, min(parts, len(held))):
            decisions = fitted.machine.decisions(problem.samples(places[part]))
            found.append(np.take_along_axis(decisions, pairs[None, part], 2)[fitted.models])
        members.append(held)
    order = np.argsort(np.concatenate(members))[copies]
    return [Calibration.fit(values[order], codes[copies]) for values in np.hstack(found)]


class Calibrations:
    """One for each stop of the path that `solve` walks. They take five more solves, so they wait
    until one is read or they are pickled, and until then they hold the training samples.
    """

    def __init__(self, problem: Problem, solve: Callable[[Problem], Fitted], seed: int) -> None:
        self._pending: tuple[Problem, Callable[[Problem], Fitted], int] | None
        self._pending = problem, solve, seed
        self._found: list[Calibration] = []

    def finish(self) -> list[Calibration]:
        if pending := self._pending:
            self._found, self._pending = _calibrate(*pending), None
        return self._found

    def __getstate__(self) -> dict[str, Any]:
        self.finish()
        return vars(self)
