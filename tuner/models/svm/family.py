"""The SVM as a model family."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.arrays import Array, Floats, Ints
from tuner.models.parameters import Branch, Setting
from tuner.models.svm import space
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.predictor import Machine
from tuner.models.svm.training import Problem, prepare_engine
from tuner.workers import Workers

ARRAYS = ("vectors", "sizes", "coefficients", "intercepts")


def _kernel(setting: Setting) -> Kernel:
    return Kernel.named(
        setting["kernel"],
        setting.get("gamma", 1),
        setting.get("degree", 1),
        setting.get("coef0", 0),
    )


@dataclass(frozen=True)
class SvmClassifier:
    machine: Machine

    def predict(self, x: Floats) -> Ints:
        codes: Ints = self.machine.predict(x)[0]
        return codes

    def decide(self, x: Floats) -> Floats:
        return self.machine.decide(x)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self.machine, name) for name in ARRAYS}


class SvmTrainer:
    def __init__(self, x: Floats, codes: Ints) -> None:
        self._x, self._codes = x, codes
        self._problems: dict[str | None, Problem] = {}

    def _problem(self, setting: Setting) -> Problem:
        weighting = setting.get("class_weight")
        if weighting not in self._problems:
            sizes = np.bincount(self._codes)
            weights = sizes.mean() / sizes if weighting == "balanced" else np.ones(len(sizes))
            self._problems[weighting] = Problem(self._x, self._codes, weights[self._codes])
        return self._problems[weighting]

    def predict_path(self, settings: Sequence[Setting], x: Floats) -> list[Ints | None]:
        path, places = np.unique([float(s["C"]) for s in settings], return_inverse=True)
        fitted = self._problem(settings[0]).fit_path(_kernel(settings[0]), path)
        labels = fitted.machine.predict(x)
        return [labels[fitted.models[c]] if fitted.converged[c] else None for c in places]

    def fit(self, setting: Setting, workers: Workers) -> tuple[SvmClassifier, bool]:
        fitted = self._problem(setting).fit(_kernel(setting), setting["C"], workers)
        return SvmClassifier(fitted.machine), bool(fitted.converged[0])


class SvmFamily:
    def load(self) -> None:
        prepare_engine()

    def baseline(self, features: int) -> Setting:
        return {"kernel": "rbf", "C": 1.0, "gamma": 1 / features}

    def branches(self, given: Branch, features: int) -> list[Branch]:
        return space.branches(given, features)

    def path(self, setting: Setting) -> Hashable:
        return _kernel(setting), setting.get("class_weight")

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        return setting["C"], setting.get("gamma", 0.0)

    def trainer(self, x: Floats, codes: Ints) -> SvmTrainer:
        return SvmTrainer(x, codes)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> SvmClassifier:
        vectors, sizes, coefficients, intercepts = (arrays[name] for name in ARRAYS)
        sizes = sizes.astype(np.int64)
        count, pairs = sum(sizes.tolist()), classes * (classes - 1) // 2
        # Compiled code trusts these shapes.
        shapes = vectors.shape, sizes.shape, coefficients.shape, intercepts.shape
        expected = (count, features), (classes,), (1, classes - 1, count), (1, pairs)
        if shapes != expected or sizes.min() < 0:
            raise ValueError("its arrays do not fit together")
        return SvmClassifier(Machine(_kernel(setting), vectors, sizes, coefficients, intercepts))
