"""What the kernel families share: a space, the engine's predictor, a stored form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import unknown
from tuner.models.family import Classifier, Family, Predictor
from tuner.models.svm.cells import Cell, Cells
from tuner.models.svm.kernels import NAMES, Kernel
from tuner.models.svm.machine import Compact, Machine
from tuner.models.weights import class_weight
from tuner.search import parameters
from tuner.search.parameters import Branch, Range, Setting, Values, octaves

CLASSIC = ("linear", "rbf", "poly", "sigmoid")  # libsvm's, for a space that names no kernel
LARGEST_DEGREE = 20
CENTRES = "centres"  # of a model in cells
ARRAYS = ("vectors", "sizes", "coefficients", "intercepts")


def kernel_of(setting: Setting) -> Kernel:
    full: Setting = {"gamma": 1, "degree": 1, "coef0": 0} | setting
    return Kernel.named(full["kernel"], full["gamma"], full["degree"], full["coef0"])


@dataclass(frozen=True)
class KernelModel(Predictor):
    machine: Machine | Cells

    @property
    def _machines(self) -> list[Machine]:
        if isinstance(self.machine, Machine):
            return [self.machine]
        return [cell.machine for cell in self.machine.cells if cell.machine]

    @property
    def vectors(self) -> int:
        return sum(len(machine.vectors) for machine in self._machines)

    def arrays(self) -> dict[str, Array]:
        if isinstance(self.machine, Machine):
            return {name: getattr(self.machine, name) for name in ARRAYS}
        found: dict[str, Array] = {CENTRES: self.machine.centres}
        for number, (codes, machine) in enumerate(self.machine.cells):
            parts = {name: getattr(machine, name) for name in ARRAYS} if machine else {}
            found |= {
                f"cell{number}-{name}": one for name, one in (parts | {"codes": codes}).items()
            }
        return found


class KernelClassifier(KernelModel, Classifier):
    def predict(self, x: Floats) -> Ints:
        codes: Ints = self.machine.predict(x)[0]
        return codes

    def decide(self, x: Floats) -> Floats:
        return self.machine.decide(x)


class KernelRegressor(KernelModel):
    """Its machine has one pair, whose decision is the quantity."""

    def predict(self, x: Floats) -> Floats:
        return self.machine.decide(x)[:, 0]


class Target:
    """Quantities in standard units, so that C and epsilon mean the same for any label."""

    def __init__(self, y: Floats) -> None:
        self._mean, self._spread = y.mean(), y.std() if np.ptp(y) else 1.0
        self.scaled = (y - self._mean) / self._spread

    def restored(self, scaled: Floats) -> Floats:
        return np.asarray(scaled * self._spread + self._mean)

    def regressor(self, machine: Machine) -> KernelRegressor:
        """From a machine for the scaled quantities."""
        weights, intercepts = machine.coefficients * self._spread, self.restored(machine.intercepts)
        return KernelRegressor(replace(machine, coefficients=weights, intercepts=intercepts))


def _value(name: str, value: Any, features: int) -> Any:
    if name == "kernel":
        kernel = str(value).casefold()
        if kernel not in NAMES:
            raise unknown("kernel", value, NAMES)
        return kernel
    if name == "class_weight":
        return class_weight(value)
    if name == "gamma" and value in ("scale", "auto"):
        return 1 / features  # the same on standardised data
    if name == "epsilon" and value == 0:
        return 0.0
    if name == "degree":
        return parameters.whole(name, value, LARGEST_DEGREE)
    return (parameters.finite if name == "coef0" else parameters.positive)(name, value)


def _values(name: str, given: Values, features: int) -> Values:
    values = parameters.checked(given, partial(_value, name, features=features))
    if name == "degree" and isinstance(values, Range):
        return tuple(range(int(values.low), int(values.high) + 1))
    return values


class KernelFamily(Family):
    by_distance = True
    signed: ClassVar[bool] = False  # as `Machine.signed`

    def baseline(self, features: int) -> Setting:
        return {"kernel": "rbf", "C": 1.0, "gamma": 1 / features}

    def ranges(self, d: int) -> dict[str, Branch]:
        """Each kernel's, for d standardised features. They held the best setting on real tables."""
        return {
            "linear": {"C": octaves(-7, 3)},
            "rbf": {"C": octaves(-1, 11), "gamma": octaves(-6, 4, d)},
            "poly": {
                "C": octaves(-3, 7),
                "gamma": octaves(-4, 0, d),
                "degree": (2, 3),
                "coef0": (1.0,),
            },
            "sigmoid": {"C": octaves(1, 11), "gamma": octaves(-6, -2, d), "coef0": (-1.0,)},
            "exponential": {"C": octaves(1, 9), "gamma": octaves(-3, 2, d**0.5)},
            "laplacian": {"C": octaves(0, 8), "gamma": octaves(-2, 3, d)},
        }

    def branches(self, given: Branch, features: int) -> list[Branch]:
        """A branch for each kernel of `ranges`, with only the parameters that the kernel has."""
        checked = {name: _values(name, values, features) for name, values in given.items()}
        defaults = self.ranges(features)
        kernels = checked.pop("kernel", CLASSIC)
        assert not isinstance(kernels, Range)
        weights = {"class_weight": checked["class_weight"]} if "class_weight" in checked else {}
        return [
            {"kernel": (kernel,)}
            | {name: checked.get(name, values) for name, values in defaults[kernel].items()}
            | weights
            for kernel in kernels
            if kernel in defaults
        ]

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        return setting.get("C", 0.0), setting.get("gamma", 0.0)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> KernelModel:
        kind, classes = (KernelClassifier, classes) if classes else (KernelRegressor, 2)
        if CENTRES not in arrays:
            return kind(
                self._machine(setting, [arrays[name] for name in ARRAYS], features, classes)
            )
        centres, cells = arrays[CENTRES].reshape(-1, features), []
        for prefix in (f"cell{number}-" for number in range(len(centres))):
            codes, machine = np.arange(classes)[arrays[prefix + "codes"]], None
            if len(codes) > 1:
                parts = (arrays[prefix + name] for name in ARRAYS)
                machine = Compact.of(self._machine(setting, parts, features, len(codes)))
            cells.append(Cell(codes, machine))
        return kind(Cells(centres, cells, classes))

    def _machine(
        self, setting: Setting, parts: Iterable[Array], features: int, classes: int
    ) -> Machine:
        vectors, sizes, coefficients, intercepts = (np.asarray(part, float) for part in parts)
        sizes = sizes.astype(np.int64)
        count, pairs = sum(sizes.tolist()), classes * (classes - 1) // 2
        # Compiled code trusts these shapes.
        shapes = vectors.shape, sizes.shape, coefficients.shape, intercepts.shape
        expected = (count, features), (classes,), (1, classes - 1, count), (1, pairs)
        if shapes != expected or sizes.min() < 0:
            raise ValueError("its arrays do not fit together")
        return Machine(kernel_of(setting), vectors, sizes, coefficients, intercepts, self.signed)
