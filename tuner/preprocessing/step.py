"""A step is fitted on training samples alone, and gives a transform that a model keeps."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.plugins import Registry
from tuner.search.parameters import Setting, Tunable


class Transform:
    """A fitted step, which is saved with the model. Define `__call__` and `arrays`."""

    def __call__(self, x: Floats) -> Floats:
        """Return new values for the samples `x`, in as many columns. Do not change `x`."""
        raise NotImplementedError

    def arrays(self) -> Mapping[str, Array]:
        """Return all that `Step.restore` needs, as numeric arrays by name."""
        raise NotImplementedError

    def needs(self, wanted: Mask) -> Mask:
        """The columns of its input on which the `wanted` ones of its output depend."""
        return np.ones_like(wanted)


class Step(Tunable):
    """A preprocessing step, which is fitted inside each fold. Define `fit` and `restore`.

    If it also defines `space` and `baseline`, its parameters are searched with the model's.
    """

    title: ClassVar[str] = "transformed by a plug-in"  # follows "Features were"

    def fit(self, setting: Setting, x: Floats, y: Array) -> Transform:
        """Return a `Transform` for `setting`, fitted on the samples `x` and their labels `y`."""
        raise NotImplementedError

    def path(self, setting: Setting) -> Hashable:
        """Return a key for `setting`. Settings with the same key share one fit.

        The keys also order the batches of a search.
        """
        return tuple(map(setting.get, self.parameters))

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Transform:
        """Rebuild a transform from its `setting` and saved `arrays`, or raise ValueError.

        `features` is the number of columns that it takes.
        """
        raise NotImplementedError


STEPS: Registry[Step] = Registry("tuner.steps", "step")
register_step = STEPS.register


def for_models(x: Floats) -> Floats:
    """The one kind of array that compiled code is compiled for."""
    return np.require(x, np.float64, ["C", "W"])


@dataclass(frozen=True)
class Preprocessing:
    """Transforms in their order, by the names of their steps."""

    transforms: Mapping[str, Transform]
    features: int  # that it takes

    def __call__(self, x: Floats) -> Floats:
        for transform in self.transforms.values():
            x = transform(x)
        return for_models(x)

    @cached_property
    def width(self) -> int:
        """The columns that it gives."""
        return int(self(np.zeros((1, self.features))).shape[1])

    @cached_property
    def idle(self) -> list[int]:
        """The columns of its input that nothing depends on."""
        wanted = np.ones(self.width, bool)
        for transform in reversed(list(self.transforms.values())):
            wanted = transform.needs(wanted)
        return [int(column) for column in np.flatnonzero(~wanted)]

    def arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{key}": values
            for name, transform in self.transforms.items()
            for key, values in transform.arrays().items()
        }

    @classmethod
    def restore(
        cls, steps: list[str], setting: Setting, arrays: Mapping[str, Array], features: int
    ) -> Self:
        transforms: dict[str, Transform] = {}
        for name in steps:
            keys = (key for key in arrays if key.startswith(f"{name}."))
            saved = {key.partition(".")[2]: arrays[key] for key in keys}
            width = cls(transforms, features).width
            transforms[name] = STEPS[name]().restore(setting, saved, width)
        return cls(transforms, features)
