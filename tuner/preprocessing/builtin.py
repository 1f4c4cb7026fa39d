"""Principal components, standardisation, and the choices of a window and of groups of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError, listed
from tuner.data.samples import SIDES, Components
from tuner.preprocessing.step import Step, Transform
from tuner.search.parameters import Branch, Range, Setting

STANDARDISE = "standardise"
# A job's data and feature groups bring these, which change the columns.
ENCODE, WINDOW, PCA, SWITCHES = BROUGHT = "encode", "window", "pca", "switches"
NO_VARIANCE = 1e-12  # of the first component's


class OfArrays(Transform):
    def arrays(self) -> Mapping[str, Array]:
        return vars(self)


@dataclass(frozen=True)
class Projection(OfArrays):
    kept: Mask  # the columns that stay, before the components
    inputs: Ints
    centre: Floats
    axes: Floats  # (input, component)

    @classmethod
    def fit(cls, x: Floats, components: Components) -> "Projection":
        inputs = x[:, components.inputs]
        centre = inputs.mean(axis=0)
        inputs -= centre
        variances, axes = np.linalg.eigh(inputs.T @ inputs)
        axes = (axes * (variances > NO_VARIANCE * variances[-1]))[:, ::-1][:, : components.count]
        # An axis has no sign of its own, so its largest weight is made positive.
        signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=0)[None], 0))
        kept = np.isin(np.arange(x.shape[1]), components.kept)
        return cls(kept, np.array(components.inputs), centre, axes * signs)

    def __call__(self, x: Floats) -> Floats:
        return np.hstack([x[:, self.kept], (x[:, self.inputs] - self.centre) @ self.axes])

    def needs(self, wanted: Mask) -> Mask:
        needed = self.kept.copy()
        needed[self.kept] = wanted[: self.kept.sum()]
        needed[self.inputs] = True
        return needed


@dataclass(frozen=True)
class PrincipalComponents(Step):
    title = "projected on principal components"
    components: Components | None = None  # which only fitting needs

    def fit(self, setting: Setting, x: Floats, y: Array) -> Projection:
        assert self.components
        return Projection.fit(x, self.components)

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Projection:
        return Projection(**arrays)


@dataclass(frozen=True)
class Scaling(OfArrays):
    mean: Floats
    scale: Floats

    def __call__(self, x: Floats) -> Floats:
        scaled = np.subtract(x, self.mean, order="C")
        scaled /= self.scale
        return scaled

    def needs(self, wanted: Mask) -> Mask:
        return wanted


@dataclass(frozen=True)
class Standardise(Step):
    title = "standardised"
    marks: Sequence[int] = ()  # columns of 0 and 1, of which a rare one must not be blown up

    def fit(self, setting: Setting, x: Floats, y: Array) -> Scaling:
        # A constant column's deviation is rounding noise, which must not be blown up.
        scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        scale[list(self.marks)] = 1
        return Scaling(x.mean(axis=0), scale)

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Scaling:
        return Scaling(arrays["mean"].reshape(features), arrays["scale"].reshape(features))


@dataclass(frozen=True)
class Selection(OfArrays):
    kept: Mask

    def __call__(self, x: Floats) -> Floats:
        return x if self.kept.all() else x[:, self.kept]

    def needs(self, wanted: Mask) -> Mask:
        needed = self.kept.copy()
        needed[self.kept] = wanted
        return needed


@dataclass(frozen=True)
class Windows(Step):
    """Samples have their features once for each of SIDES. The parameter chooses one."""

    title = "taken from single pixels or as edge-keeping means, where those scored"
    present: int = 1  # of SIDES, in the samples
    allowed: int = 1

    def space(self, features: int) -> Branch:
        return {WINDOW: SIDES[: self.allowed]}

    def branches(self, given: Branch, features: int) -> list[Branch]:
        sides = given.get(WINDOW, SIDES)
        if isinstance(sides, Range) or not all(side in SIDES for side in sides):
            raise InputError(f"space.{WINDOW}: list some of {listed(SIDES)}.")
        if not (allowed := tuple(side for side in SIDES[: self.allowed] if side in sides)):
            raise InputError(f"space.{WINDOW}: these labels allow no neighbourhood means. Add 1.")
        return [{WINDOW: allowed}]

    def path(self, setting: Setting) -> int:
        return SIDES.index(setting.get(WINDOW, SIDES[0]))

    def fit(self, setting: Setting, x: Floats, y: Array) -> Selection:
        return Selection(np.arange(x.shape[1]) * self.present // x.shape[1] == self.path(setting))

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Selection:
        return Selection(arrays["kept"].reshape(features).astype(bool))


@dataclass(frozen=True)
class Switches(Step):
    """Each parameter turns a group of features on and off."""

    title = "chosen by group"
    groups: Mapping[str, frozenset[int]] = field(default_factory=dict)
    width: int = 0  # the columns that it takes

    def space(self, features: int) -> Branch:
        return dict.fromkeys(self.groups, (False, True))

    def baseline(self, features: int) -> Setting:
        return dict.fromkeys(self.groups, True)

    def branches(self, given: Branch, features: int) -> list[Branch]:
        positions: dict[str, Any] = {**self.space(features), **given}
        for name, values in positions.items():
            if isinstance(values, Range) or not all(value in (False, True) for value in values):
                raise InputError(f"space.{name}: {values!r} is not true, false or a list of both.")
            positions[name] = tuple(sorted(set(map(bool, values))))
        if self.needs_one and not any(map(any, positions.values())):
            raise InputError("The space turns every feature off. Let one group be on.")
        return [positions]

    @property
    def needs_one(self) -> list[str]:
        """The switches of which one must be on, since their groups are all the features."""
        return list(self.groups) * (len(set[int]().union(*self.groups.values())) == self.width)

    def path(self, setting: Setting) -> tuple[int, ...]:
        """The features that are left out: those in a group, but in none that is on."""
        on = (features for name, features in self.groups.items() if setting[name])
        return tuple(sorted(set[int]().union(*self.groups.values()).difference(*on)))

    def fit(self, setting: Setting, x: Floats, y: Array) -> Selection:
        return Selection(~np.isin(np.arange(x.shape[1]), self.path(setting)))

    def restore(self, setting: Setting, arrays: Mapping[str, Array], features: int) -> Selection:
        return Selection(arrays["kept"].reshape(features).astype(bool))
