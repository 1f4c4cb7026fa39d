"""The SVM as a model family."""

from collections.abc import Hashable, Sequence

from tuner._common.arrays import Floats, Ints
from tuner.models.family import PathModels, Trainer
from tuner.models.svm.classifier import KernelClassifier, KernelFamily, kernel_of
from tuner.models.svm.training import Problem, path_of
from tuner.models.weights import class_weights
from tuner.parallel.workers import Workers
from tuner.search.parameters import Setting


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
        path, places = path_of([s["C"] for s in settings])
        fitted = self._problem(settings[0]).fit_path(kernel_of(settings[0]), path)

        def predict(x: Floats) -> list[Ints | None]:
            labels = fitted.machine.predict(x)
            return [labels[fitted.models[c]] if fitted.converged[c] else None for c in places]

        return predict

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelClassifier, bool]:
        fitted = self._problem(setting).fit(kernel_of(setting), setting["C"], workers)
        return KernelClassifier(fitted.machine), bool(fitted.converged[0])


class SvmFamily(KernelFamily):
    title = "support vector machine (C-SVC, one-vs-one)"
    parameters = ("kernel", "C", "gamma", "degree", "coef0", "class_weight")
    signed = True

    def path(self, setting: Setting) -> Hashable:
        return kernel_of(setting), setting.get("class_weight")

    def trainer(self, x: Floats, y: Ints, seed: int) -> SvmTrainer:
        return SvmTrainer(x, y)
