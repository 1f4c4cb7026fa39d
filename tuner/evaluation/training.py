"""From samples and a setting to a model: fit the preprocessing steps, and train."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tuner._common.arrays import Array, Floats
from tuner.models.family import Family, Predictor, Trainer
from tuner.parallel.workers import Workers
from tuner.preprocessing.step import Preprocessing, Step, Transform, for_models
from tuner.search.parameters import Setting

COPIES, OVERHEAD = 4, 2**16  # of its samples, and further bytes, that a trainer holds


@dataclass(frozen=True)
class Learner:
    """A family, and all else that is the same for each of its fits in a job."""

    family: Family
    steps: Mapping[str, Step]  # in their order
    seed: int = 0

    @cached_property
    def step_parameters(self) -> list[str]:
        return [name for step in self.steps.values() for name in step.parameters]

    def baseline(self, features: int) -> Setting:
        parts = self.family, *self.steps.values()
        return {name: value for part in parts for name, value in part.baseline(features).items()}

    def for_family(self, setting: Setting) -> Setting:
        others = self.step_parameters
        return {name: value for name, value in setting.items() if name not in others}

    def for_steps(self, setting: Setting) -> tuple[Hashable, ...]:
        """Each step's path. Settings with the same ones train on the same numbers."""
        return tuple(step.path(setting) for step in self.steps.values())

    def path(self, setting: Setting) -> Hashable:
        return self.for_steps(setting), self.family.path(self.for_family(setting))


class Fit(NamedTuple):
    preprocessing: Preprocessing
    predictor: Predictor
    converged: bool


class Prepared(NamedTuple):
    preprocessing: Preprocessing
    trainer: Trainer
    held_out: Floats  # as the model takes them


class Training:
    """One training set, for any setting."""

    def __init__(
        self, learner: Learner, x: Floats, y: Array, held_out: Floats | None = None, room: int = 0
    ) -> None:
        """`room` is the bytes in which it may keep what it has prepared, beside the latest."""
        self.learner, self._x, self._y = learner, x, y
        self._held_out, self._room = x[:0] if held_out is None else held_out, room
        self._kept: dict[Hashable, Prepared] = {}
        self._latest: tuple[tuple[Hashable, ...], list[tuple[Transform, Floats]], Prepared] | None
        self._latest = None

    def prepared(self, setting: Setting) -> Prepared:
        """The steps are fitted again from the first one whose values have changed."""
        learner, latest, values = self.learner, self._latest, self.learner.for_steps(setting)
        if found := latest[2] if latest and latest[0] == values else self._kept.get(values):
            return found
        stages, x = [], self._x  # each step's transform, and what that gives
        for count, step in enumerate(learner.steps.values(), start=1):
            if latest and latest[0][:count] == values[:count]:
                stages.append(latest[1][count - 1])
            else:
                stages.append((transform := step.fit(setting, x, self._y), transform(x)))
            x = stages[-1][1]
        transforms = {name: stage[0] for name, stage in zip(learner.steps, stages, strict=True)}
        preprocessing = Preprocessing(transforms, self._x.shape[1])
        trainer = learner.family.trainer(for_models(x), self._y, learner.seed)
        held_out = preprocessing(self._held_out) if len(self._held_out) else self._held_out
        self._latest = values, stages, (found := Prepared(preprocessing, trainer, held_out))
        if (len(self._kept) + 1) * (COPIES * x.nbytes + OVERHEAD) <= self._room:
            self._kept[values] = found
        return found

    def fit(self, setting: Setting, workers: Workers | None) -> Fit:
        preprocessing, trainer, _ = self.prepared(setting)
        return Fit(preprocessing, *trainer.fit(self.learner.for_family(setting), workers))
