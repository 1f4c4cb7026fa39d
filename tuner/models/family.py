"""What the rest of tuner needs from a kind of model.

Samples `x` are (sample, feature), finite and preprocessed. Class codes `y` are 0 … k−1, and each
occurs; for regression, `y` holds the quantities. No method may change the arrays that it is given,
and any may be called on several threads.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, cast, runtime_checkable

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner._common.plugins import Registry
from tuner.models.calibration import Calibration, HeldOut
from tuner.models.svm.training import prepare_engine
from tuner.parallel.workers import Workers
from tuner.search.parameters import Setting, Tunable

# From samples to what each setting says of them, or None if its fit did not converge.
PathModels = Callable[[Floats], Sequence[Array | None]]
SUREST = 0.01  # added to each probability before the log of two is taken


class Predictor:
    """A trained model."""

    def arrays(self) -> Mapping[str, Array]:
        """All that `Family.restore` needs, as plain numeric arrays."""
        raise NotImplementedError

    def predict(self, x: Floats) -> Array:
        """Each sample's class code, or its quantity."""
        raise NotImplementedError

    @property
    def vectors(self) -> int | None:
        """The training samples that it predicts with, if it is a kernel model."""
        return None


class Classifier(Predictor):
    """It defines `arrays` and `probabilities`, or `predict` and `decide`."""

    def probabilities(self, x: Floats) -> Floats:
        """(sample, class)"""
        raise NotImplementedError

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.probabilities(x).argmax(axis=1))

    def decide(self, x: Floats) -> Floats:
        """(sample, pair of classes): the higher, the more a sample is like the pair's first."""
        logs = np.log(self.probabilities(x) + SUREST)
        first, second = np.triu_indices(logs.shape[1], 1)
        return logs[:, first] - logs[:, second]


def undecided(decisions: Floats, classes: int) -> Floats:
    """The probabilities from which `Classifier.decide` gave these. Ties stay ties."""
    ratios = np.exp(-np.column_stack([np.zeros(len(decisions)), decisions[:, : classes - 1]]))
    shifted = ratios * (1 + classes * SUREST) / ratios.sum(axis=1, keepdims=True)
    return np.asarray((shifted - SUREST).round(14).clip(0, 1))


class Trainer:
    """One training set, prepared once for any number of settings."""

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Predictor, bool]:
        """Train from nothing. Also tells whether the fit converged."""
        raise NotImplementedError

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        """Train on the settings of one path, on this thread."""
        fits = [self.fit(setting, None) for setting in settings]
        return lambda x: [model.predict(x) if converged else None for model, converged in fits]

    def decide_path(self, settings: Sequence[Setting], x: Floats) -> Sequence[Floats | None]:
        """As `fit_path`, for the classifiers' decisions on `x`."""
        fits = (self.fit(setting, None) for setting in settings)
        return [cast(Classifier, model).decide(x) if ended else None for model, ended in fits]


@runtime_checkable
class LeavesOut(Protocol):
    """A trainer that knows, without training again, what it would say of a group left out."""

    def leave_out(self, settings: Sequence[Setting], groups: Ints) -> Array:
        """(setting, training sample): the predictions, for settings of one path."""


class Family(Tunable):
    """A kind of model. It defines `space`, `baseline`, `restore`, and `fit` or `trainer`."""

    title: str = "model from a plug-in"  # for a methods section
    by_distance: ClassVar[bool] = False  # whether features' weights can change what it learns
    leaves_out: ClassVar[bool] = False  # whether its trainers do

    def fit(self, setting: Setting, x: Floats, y: Array, seed: int) -> Predictor:
        raise NotImplementedError

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Predictor:
        """Rebuild a saved model. Raises ValueError if the arrays do not fit together."""
        raise NotImplementedError

    def regression(self) -> "Family | None":
        """The family that takes this one's place where the labels are a quantity."""
        return None

    def calibrate(self, held: HeldOut) -> Calibration | None:
        """How decisions become probabilities. None takes the classifier's own as they are."""
        return held.sharpened(held.sigmoids())

    def trainer(self, x: Floats, y: Array, seed: int) -> Trainer:
        """Takes the place of `fit`, if settings can share work."""
        return _OneByOne(self, x, y, seed)

    def path(self, setting: Setting) -> Hashable:
        """Settings with the same path are trained together."""
        return tuple(setting.items())

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        """Of two settings with one score, the less complex wins."""
        return ()

    def memory(self, y: Array) -> int:
        """The bytes that one thread cannot train without, beyond the samples' own."""
        return 0

    def load(self) -> None:
        """Do the one-off set-up, so that no search is charged for it."""
        prepare_engine()  # which measures every model's novelty


@dataclass(frozen=True)
class _OneByOne(Trainer):
    family: Family
    x: Floats
    y: Array
    seed: int

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Predictor, bool]:
        return self.family.fit(setting, self.x, self.y, self.seed), True


FAMILIES: Registry[Family] = Registry("tuner.models", "model")
register_model = FAMILIES.register


def is_import_path(name: object) -> bool:
    """Whether it names an estimator's class, and not a family."""
    return isinstance(name, str) and "." in name and all(map(str.isidentifier, name.split(".")))


def get_family(name: str, continuous: bool = False) -> Family:
    """An import path is not imported: its family can only restore what was saved."""
    if is_import_path(name):
        from tuner.models.outside.family import OutsideFamily  # which loads scikit-learn

        return OutsideFamily()
    family = FAMILIES[name]()
    if not (found := family.regression() if continuous else family):
        raise InputError(f"{name} only classifies. Choose another model for a regression.")
    return found
