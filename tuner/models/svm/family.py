"""The SVM as a model family: default ranges for each kernel, checks on a user's own, and fits."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import unknown
from tuner.models.family import PathModels, Trainer
from tuner.models.svm.classifier import KernelClassifier, KernelFamily, kernel_of
from tuner.models.svm.training import Problem
from tuner.models.weights import class_weight, class_weights
from tuner.parallel.workers import Workers
from tuner.search import parameters
from tuner.search.parameters import Branch, Range, Setting, Values, octaves

LARGEST_DEGREE = 20


def default_ranges(d: int) -> dict[str, Branch]:
    """Ranges that held the best setting on real tables, for standardised data of d features."""
    return {
        "linear": {"C": octaves(-7, 3)},
        "rbf": {"C": octaves(-1, 11), "gamma": octaves(-6, 4, d)},
        "poly": {
            "C": octaves(-3, 7),
            "gamma": octaves(-4, 0, d),
            "degree": (2, 3),
            "coef0": (1.0,),
        },
        "sigmoid": {"C": octaves(1, 11), "gamma": octaves(-6, -2, d), "coef0": (-1.0,)},
    }


def _value(name: str, value: Any, features: int) -> Any:
    if name == "kernel":
        kernel = str(value).casefold()
        if kernel not in default_ranges(features):
            raise unknown("kernel", value, default_ranges(features))
        return kernel
    if name == "class_weight":
        return class_weight(value)
    if name == "gamma" and value in ("scale", "auto"):
        return 1 / features  # the same on standardised data
    if name == "degree":
        return parameters.whole(name, value, LARGEST_DEGREE)
    return (parameters.finite if name == "coef0" else parameters.positive)(name, value)


def _values(name: str, given: Values, features: int) -> Values:
    values = parameters.checked(given, partial(_value, name, features=features))
    if name == "degree" and isinstance(values, Range):
        return tuple(range(int(values.low), int(values.high) + 1))
    return values


def kernel_branches(given: Branch, features: int, defaults: dict[str, Branch]) -> list[Branch]:
    """A branch for each kernel of `defaults`, with only the parameters that the kernel has."""
    checked = {name: _values(name, values, features) for name, values in given.items()}
    kernels = checked.pop("kernel", tuple(defaults))
    assert not isinstance(kernels, Range)
    weights = {"class_weight": checked["class_weight"]} if "class_weight" in checked else {}
    return [
        {"kernel": (kernel,)}
        | {name: checked.get(name, values) for name, values in defaults[kernel].items()}
        | weights
        for kernel in kernels
        if kernel in defaults
    ]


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

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        path, places = np.unique([float(s["C"]) for s in settings], return_inverse=True)
        fitted = self._problem(settings[0]).fit_path(kernel_of(settings[0]), path)

        def predict(x: Floats) -> list[Ints | None]:
            labels = fitted.machine.predict(x)
            return [labels[fitted.models[c]] if fitted.converged[c] else None for c in places]

        return predict

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelClassifier, bool]:
        assert workers  # which only the inherited `fit_path` leaves out
        fitted = self._problem(setting).fit(kernel_of(setting), setting["C"], workers)
        return KernelClassifier(fitted.machine), bool(fitted.converged[0])


class SvmFamily(KernelFamily):
    title = "support vector machine (C-SVC, one-vs-one)"
    parameters = ("kernel", "C", "gamma", "degree", "coef0", "class_weight")
    signed = True

    def branches(self, given: Branch, features: int) -> list[Branch]:
        return kernel_branches(given, features, default_ranges(features))

    def path(self, setting: Setting) -> Hashable:
        return kernel_of(setting), setting.get("class_weight")

    def trainer(self, x: Floats, y: Ints, seed: int) -> SvmTrainer:
        return SvmTrainer(x, y)
