"""What the rest of tuner needs from a kind of model.

Samples `x` are (sample, feature), finite and preprocessed. Class codes `y` are 0 … k−1, and each
occurs. No method may change the arrays that it is given, and any may be called on several threads.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.plugins import Registry
from tuner.models.calibration import Calibration, HeldOut
from tuner.models.svm.training import prepare_engine
from tuner.parallel.workers import Workers
from tuner.search.parameters import Setting, Tunable

# From samples to their class codes for each setting, or None if its fit did not converge.
PathModels = Callable[[Floats], Sequence[Ints | None]]
SUREST = 0.01  # added to each probability before the log of two is taken


class Classifier:
    """A trained model. It defines `arrays` and `probabilities`, or `predict` and `decide`."""

    def arrays(self) -> Mapping[str, Array]:
        """All that `Family.restore` needs, as plain numeric arrays."""
        raise NotImplementedError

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

    @property
    def vectors(self) -> int | None:
        """The training samples that it predicts with, if it is a kernel model."""
        return None


class Trainer:
    """One training set, prepared once for any number of settings."""

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Classifier, bool]:
        """Train from nothing. Also tells whether the fit converged."""
        raise NotImplementedError

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        """Train on the settings of one path, on this thread."""
        fits = [self.fit(setting, None) for setting in settings]
        return lambda x: [model.predict(x) if converged else None for model, converged in fits]


@runtime_checkable
class LeavesOut(Protocol):
    """A trainer that knows, without training again, what it would say of a group left out."""

    def leave_out(self, settings: Sequence[Setting], groups: Ints) -> Ints:
        """(setting, training sample): class codes, for settings of one path."""


class Family(Tunable):
    """A kind of model. It defines `space`, `baseline`, `restore`, and `fit` or `trainer`."""

    title: ClassVar[str] = "model from a plug-in"  # for a methods section
    by_distance: ClassVar[bool] = False  # whether features' weights can change what it learns
    leaves_out: ClassVar[bool] = False  # whether its trainers do

    def fit(self, setting: Setting, x: Floats, y: Ints, seed: int) -> Classifier:
        raise NotImplementedError

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Classifier:
        """Rebuild a saved classifier. Raises ValueError if the arrays do not fit together."""
        raise NotImplementedError

    def calibrate(self, held: HeldOut) -> Calibration | None:
        """How decisions become probabilities. None takes the classifier's own as they are."""
        return held.sharpened(held.sigmoids())

    def trainer(self, x: Floats, y: Ints, seed: int) -> Trainer:
        """Takes the place of `fit`, if settings can share work."""
        return _OneByOne(self, x, y, seed)

    def path(self, setting: Setting) -> Hashable:
        """Settings with the same path are trained together."""
        return tuple(setting.items())

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        """Of two settings with one score, the less complex wins."""
        return ()

    def memory(self, y: Ints) -> int:
        """The bytes that one thread cannot train without, beyond the samples' own."""
        return 0

    def load(self) -> None:
        """Do the one-off set-up, so that no search is charged for it."""
        prepare_engine()  # which measures every model's novelty


@dataclass(frozen=True)
class _OneByOne(Trainer):
    family: Family
    x: Floats
    y: Ints
    seed: int

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Classifier, bool]:
        return self.family.fit(setting, self.x, self.y, self.seed), True


FAMILIES: Registry[Family] = Registry("tuner.models", "model")
register_model = FAMILIES.register


def get_family(name: str) -> Family:
    return FAMILIES[name]()
