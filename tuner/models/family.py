"""What the rest of tuner needs from a kind of model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import ClassVar, Protocol, runtime_checkable

from tuner._common.arrays import Array, Floats, Ints
from tuner.parallel.workers import Workers
from tuner.search.parameters import Branch, Setting

# From scaled samples to their class codes for each setting, or None if its fit did not converge.
PathModels = Callable[[Floats], Sequence[Ints | None]]


class Classifier(Protocol):
    @property
    def vectors(self) -> int | None:
        """The training samples that it predicts with, if it is a kernel model."""

    def predict(self, x: Floats) -> Ints:
        """Class codes for scaled, finite samples."""

    def decide(self, x: Floats) -> Floats:
        """(sample, pair of classes): the higher, the more a sample is like the pair's first."""

    def arrays(self) -> dict[str, Array]:
        """All that `Family.restore` needs, as plain numeric arrays."""


class Trainer(Protocol):
    """One training set, prepared once for any number of settings."""

    def fit_path(self, settings: Sequence[Setting]) -> PathModels:
        """Train on the settings of one path, on this thread."""

    def fit(self, setting: Setting, workers: Workers) -> tuple[Classifier, bool]:
        """Train from nothing. Also tells whether the fit converged."""


@runtime_checkable
class LeavesOut(Protocol):
    """A trainer that knows, without training again, what it would say of a group left out."""

    def leave_out(self, settings: Sequence[Setting], groups: Ints) -> Ints:
        """(setting, training sample): class codes, for settings of one path."""


class Family(Protocol):
    title: ClassVar[str]  # for a methods section
    parameters: ClassVar[tuple[str, ...]]
    leaves_out: ClassVar[bool] = False  # whether its trainers do
    posterior: ClassVar[bool] = False  # whether its decisions are log odds as they stand

    def load(self) -> None:
        """Do the one-off set-up, so that no search is charged for it."""

    def baseline(self, features: int) -> Setting:
        """What a user gets without tuning."""

    def branches(self, given: Branch, features: int) -> list[Branch]:
        """The user's values for its `parameters`, checked, and completed with default ranges."""

    def memory(self, codes: Ints) -> int:
        """The bytes that one thread cannot train without, beyond the samples' own."""
        return 0

    def path(self, setting: Setting) -> Hashable:
        """Settings with the same path share work when they are trained together."""
        return tuple(setting.items())

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        """Of two settings with one score, the less complex wins."""

    def trainer(self, x: Floats, codes: Ints, seed: int) -> Trainer:
        """`codes` are 0 … k−1, and each occurs."""

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Classifier:
        """Rebuild a saved classifier. Raises ValueError if the arrays do not fit together."""
