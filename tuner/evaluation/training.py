"""From samples and a setting to a model: scale, keep the chosen features, and train."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tuner._common.arrays import Floats, Ints
from tuner.data.samples import Components
from tuner.models.family import Classifier, Family, Trainer
from tuner.models.scaling import Scaler
from tuner.parallel.workers import Workers
from tuner.search.parameters import Setting


@dataclass(frozen=True)
class Learner:
    """A family, and all else that is the same for each of its fits in a job."""

    family: Family
    seed: int = 0
    components: Components | None = None
    # The parameters that turn a group of features on and off, each with the group's features.
    switches: Mapping[str, frozenset[int]] = field(default_factory=dict)
    scale: bool = True  # whether features are standardised

    def own(self, setting: Setting) -> Setting:
        """The family's part of a setting."""
        return {name: value for name, value in setting.items() if name not in self.switches}

    def dropped(self, setting: Setting) -> tuple[int, ...]:
        """The features that are in a group, but in none that is on."""
        on = (features for name, features in self.switches.items() if setting[name])
        return tuple(sorted(set[int]().union(*self.switches.values()).difference(*on)))

    def path(self, setting: Setting) -> Hashable:
        return self.dropped(setting), self.family.path(self.own(setting))


class Fit(NamedTuple):
    scaler: Scaler
    classifier: Classifier
    converged: bool


class Training:
    """One training set, for any setting."""

    def __init__(self, learner: Learner, x: Floats, codes: Ints) -> None:
        self.learner, self._codes = learner, codes
        self.scaler = Scaler.fit(x, learner.components) if learner.scale else Scaler.neutral(x)
        self._x = self.scaler(x)
        self._latest = self.scaler, learner.family.trainer(self._x, codes, learner.seed)

    def prepared(self, setting: Setting) -> tuple[Scaler, Trainer]:
        """Only the latest is kept, since there may be a thousand choices of features."""
        scaler, trainer = self._latest
        if scaler.dropped != (dropped := self.learner.dropped(setting)):
            scaler = replace(self.scaler, dropped=dropped)
            x = scaler.chosen(self._x)
            trainer = self.learner.family.trainer(x, self._codes, self.learner.seed)
            self._latest = scaler, trainer
        return scaler, trainer

    def fit(self, setting: Setting, workers: Workers) -> Fit:
        scaler, trainer = self.prepared(setting)
        return Fit(scaler, *trainer.fit(self.learner.own(setting), workers))
