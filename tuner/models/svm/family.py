"""The SVM as a model family."""

from collections.abc import Hashable, Sequence

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.family import PathModels, Trainer
from tuner.models.svm.classifier import (
    KernelClassifier,
    KernelFamily,
    KernelRegressor,
    Target,
    kernel_of,
)
from tuner.models.svm.machine import Machine
from tuner.models.svm.training import Fitted, Problem, path_of
from tuner.models.weights import class_weights
from tuner.parallel.workers import Workers
from tuner.search.parameters import Branch, Setting, octaves


def _models(fitted: Fitted, places: Ints) -> tuple[Machine, list[int | None]]:
    """With each setting's model in it, or None if that did not converge."""
    return fitted.machine, [fitted.models[p] if fitted.converged[p] else None for p in places]


def _picked(answers: Array, models: list[int | None]) -> list[Array | None]:
    return [None if model is None else answers[model] for model in models]


class SvmTrainer(Trainer):
    def __init__(self, x: Floats, codes: Ints) -> None:
        self._x, self._codes = x, codes
        self._problems: dict[str | None, Problem] = {}

    def _problem(self, setting: Setting) -> Problem:
        weighting = setting.get("class_weight")
        if weighting not in self._problems:
            weights = class_weights(weighting, self._codes)
            self._problems[weighting] = Problem(self._x, self._codes, weights[self._codes])
        return self._problems[weighting]

    def _path(self, settings: Sequence[Setting]) -> tuple[Machine, list[int | None]]:
        path, places = path_of([s["C"] for s in settings])
        return _models(self._problem(settings[0]).fit_path(kernel_of(settings[0]), path), places)

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        machine, models = self._path(settings)
        return lambda x: _picked(machine.predict(x), models)

    def decide_path(self, settings: Sequence[Setting], x: Floats) -> list[Floats | None]:
        machine, models = self._path(settings)
        return _picked(machine.decisions(x), models)

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelClassifier, bool]:
        fitted = self._problem(setting).fit(kernel_of(setting), setting["C"], workers)
        return KernelClassifier(fitted.machine), bool(fitted.converged[0])


class SvrTrainer(Trainer):
    def __init__(self, x: Floats, y: Floats) -> None:
        self._target = Target(y)
        self._problem = Problem.of_values(x, self._target.scaled, np.ones(len(y)))

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        path, places = path_of([s["C"] for s in settings], [s["epsilon"] for s in settings])
        machine, models = _models(self._problem.fit_path(kernel_of(settings[0]), path), places)
        return lambda x: _picked(self._target.restored(machine.decisions(x)[..., 0]), models)

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelRegressor, bool]:
        kernel, c, epsilon = kernel_of(setting), setting["C"], setting["epsilon"]
        fitted = self._problem.fit(kernel, c, workers, epsilon=epsilon)
        return self._target.regressor(fitted.machine), bool(fitted.converged[0])


class SvrFamily(KernelFamily):
    title = "support vector machine (ε-SVR, on the standardised label)"
    parameters = ("kernel", "C", "gamma", "degree", "coef0", "epsilon")

    def baseline(self, features: int) -> Setting:
        return super().baseline(features) | {"epsilon": 0.1}

    def ranges(self, d: int) -> dict[str, Branch]:
        """Noise leaves most samples at their bound, so a large C is slow and seldom wins."""
        lower = {"rbf": octaves(-2, 6), "poly": octaves(-5, 3), "sigmoid": octaves(-1, 7)}
        lower |= {"exponential": octaves(-1, 6), "laplacian": octaves(-2, 5)}
        return {
            kernel: {**branch, "C": lower.get(kernel, octaves(-7, 1)), "epsilon": octaves(-6, -1)}
            for kernel, branch in super().ranges(d).items()
        }

    def path(self, setting: Setting) -> Hashable:
        return kernel_of(setting)

    def trainer(self, x: Floats, y: Floats, seed: int) -> SvrTrainer:
        return SvrTrainer(x, y)


class SvmFamily(KernelFamily):
    title = "support vector machine (C-SVC, one-vs-one)"
    parameters = ("kernel", "C", "gamma", "degree", "coef0", "class_weight")
    signed = True

    def path(self, setting: Setting) -> Hashable:
        return kernel_of(setting), setting.get("class_weight")

    def trainer(self, x: Floats, y: Ints, seed: int) -> SvmTrainer:
        return SvmTrainer(x, y)

    def regression(self) -> SvrFamily:
        return SvrFamily()
