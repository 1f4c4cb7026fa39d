"""What every one-vs-one kernel model shares: the engine predicts, and stores it as an SVM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.family import Classifier, Family
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.machine import Machine
from tuner.search.parameters import Setting

ARRAYS = ("vectors", "sizes", "coefficients", "intercepts")


def kernel_of(setting: Setting) -> Kernel:
    full: Setting = {"gamma": 1, "degree": 1, "coef0": 0} | setting
    return Kernel.named(full["kernel"], full["gamma"], full["degree"], full["coef0"])


@dataclass(frozen=True)
class KernelClassifier(Classifier):
    machine: Machine

    @property
    def vectors(self) -> int:
        return len(self.machine.vectors)

    def predict(self, x: Floats) -> Ints:
        codes: Ints = self.machine.predict(x)[0]
        return codes

    def decide(self, x: Floats) -> Floats:
        return self.machine.decide(x)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self.machine, name) for name in ARRAYS}


class KernelFamily(Family):
    signed: ClassVar[bool] = False  # as `Machine.signed`

    def baseline(self, features: int) -> Setting:
        return {"kernel": "rbf", "C": 1.0, "gamma": 1 / features}

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        return setting.get("C", 0.0), setting.get("gamma", 0.0)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> KernelClassifier:
        vectors, sizes, coefficients, intercepts = (arrays[name].astype(float) for name in ARRAYS)
        sizes = sizes.astype(np.int64)
        count, pairs = sum(sizes.tolist()), classes * (classes - 1) // 2
        # Compiled code trusts these shapes.
        shapes = vectors.shape, sizes.shape, coefficients.shape, intercepts.shape
        expected = (count, features), (classes,), (1, classes - 1, count), (1, pairs)
        if shapes != expected or sizes.min() < 0:
            raise ValueError("its arrays do not fit together")
        kernel = kernel_of(setting)
        return KernelClassifier(
            Machine(kernel, vectors, sizes, coefficients, intercepts, self.signed)
        )
