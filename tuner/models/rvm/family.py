"""The relevance vector machine as a model family."""

from functools import cache, partial

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.compiled import announced_compiling
from tuner.models.calibration import Calibration, HeldOut
from tuner.models.pairwise import Pair, Pairs, kernel_matrix, prepare_gram
from tuner.models.rvm.evidence import maximise_evidence
from tuner.models.svm.classifier import KernelClassifier, KernelFamily, kernel_of
from tuner.models.svm.family import default_ranges, kernel_branches
from tuner.models.svm.kernels import Kernel
from tuner.parallel.workers import Workers
from tuner.search.parameters import Branch, Setting, octaves


class RvmTrainer(Pairs):
    def _solve(self, kernel: Kernel, pair: Pair) -> tuple[Floats, bool]:
        x = self.x[pair.rows]
        kernel.check(float(np.einsum("ij,ij->i", x, x).max()))
        return maximise_evidence(lambda a, b: kernel_matrix(kernel, x[a], x[b]), pair.signs)

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelClassifier, bool]:
        solve = partial(self._solve, kernel := kernel_of(setting))
        found = list(workers.map(solve, self.pairs) if workers else map(solve, self.pairs))
        machine = self.machine(kernel, 1, (solution[None] for solution, _ in found))
        return KernelClassifier(machine), all(converged for _, converged in found)


@cache
def _prepare() -> None:
    with announced_compiling("the RVM"):
        maximise_evidence(lambda a, b: np.eye(2)[a][:, b], np.array([1.0, -1.0]))


class RvmFamily(KernelFamily):
    title = "relevance vector machine (Tipping and Faul's fast method, one-vs-one)"
    parameters = ("kernel", "gamma", "degree", "coef0")

    def load(self) -> None:
        super().load()
        prepare_gram()
        _prepare()

    def baseline(self, features: int) -> Setting:
        return {"kernel": "rbf", "gamma": 1 / features}

    def branches(self, given: Branch, features: int) -> list[Branch]:
        ranges: dict[str, Branch] = {
            kernel: {name: values for name, values in branch.items() if name != "C"}
            for kernel, branch in default_ranges(features).items()
        }
        ranges["rbf"] = {"gamma": octaves(-5, 3, features)}
        return kernel_branches({"kernel": ("rbf",), **given}, features, ranges)

    def calibrate(self, held: HeldOut) -> Calibration:
        """Its decisions are log odds already, so each pair has the slope 1 and the offset 0."""
        pairs = held.classes * (held.classes - 1) // 2
        return held.sharpened(Calibration(np.repeat([[1.0], [0.0]], pairs, axis=1)))

    def trainer(self, x: Floats, y: Ints, seed: int) -> RvmTrainer:
        return RvmTrainer(x, y)
