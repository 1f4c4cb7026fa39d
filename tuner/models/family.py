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
    """A trained model, as a family returns it. Define `predict` and `arrays`."""

    def arrays(self) -> Mapping[str, Array]:
        """Return all that `Family.restore` needs, as numeric arrays by name."""
        raise NotImplementedError

    def predict(self, x: Floats) -> Array:
        """Return the class code, or the quantity, for each row of `x`."""
        raise NotImplementedError

    @property
    def vectors(self) -> int | None:
        """The number of training samples that a kernel model keeps, or else None."""
        return None


class Classifier(Predictor):
    """A trained model of classes.

    Define `arrays`, and either `probabilities` or both `predict` and `decide`.
    """

    def probabilities(self, x: Floats) -> Floats:
        """Return a row for each row of `x`, with the probability of each class."""
        raise NotImplementedError

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.probabilities(x).argmax(axis=1))

    def decide(self, x: Floats) -> Floats:
        """Return a row for each row of `x`, with a value for each pair of classes.

        The higher the value, the more the sample is like the first class of the pair.
        """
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
    """A kind of model that jobs can tune.

    Define `space`, `baseline`, `restore`, and either `fit` or `trainer`. In these methods, `x` has
    a row of finite, preprocessed features for each sample, and `y` has the classes as 0 to k − 1,
    or the quantities. They may be called on several threads, and must not change those arrays.
    """

    title: str = "model from a plug-in"  # for a methods section
    by_distance: ClassVar[bool] = False  # whether features' weights can change what it learns
    leaves_out: ClassVar[bool] = False  # whether its trainers do

    def fit(self, setting: Setting, x: Floats, y: Array, seed: int) -> Predictor:
        """Train a `Predictor` with `setting` on `x` and `y`. Use no randomness but `seed`."""
        raise NotImplementedError

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Predictor:
        """Rebuild a model from its `setting` and saved `arrays`, or raise ValueError.

        `features` and `classes` are the numbers of each that it was trained on.
        """
        raise NotImplementedError

    def regression(self) -> "Family | None":
        """Return the family that takes this one's place for a quantity, if there is one."""
        return None

    def calibrate(self, held: HeldOut) -> Calibration | None:
        """Learn probabilities from `held`, the decisions on held-out samples.

        Return None to keep the classifier's own probabilities as they are.
        """
        return held.sharpened(held.sigmoids())

    def trainer(self, x: Floats, y: Array, seed: int) -> Trainer:
        """Prepare `x`, `y` and `seed` once, in place of `fit`, if settings can share work."""
        return _OneByOne(self, x, y, seed)

    def path(self, setting: Setting) -> Hashable:
        """Return a key for `setting`. Settings with the same key are trained together."""
        return tuple(setting.items())

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        """Rank `setting` for ties: of two with one score, the smaller tuple wins."""
        return ()

    def memory(self, y: Array) -> int:
        """Return the bytes that one thread needs to train on the labels `y`, samples aside."""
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
