"""The relevance vector machine, one-vs-one.

Each pair is trained by Tipping and Faul's (2003) fast maximisation of the marginal likelihood.
The log odds are Φ w, with a kernel function in Φ for each sample, and a constant. Each weight has a
normal prior of variance v = 1/α, and v = 0 keeps its function out of the model. Around the
posterior's mode the problem is a regression on targets t with noise precisions B. With
C = B⁻¹ + Φ diag(v) Φᵀ, the sparsity S = Φᵀ C⁻¹ Φ and the quality Q = Φᵀ C⁻¹ t give the best v for
any one function in closed form.

Looking at every function costs most. So a look picks a few candidates, and the steps between two
looks choose among those and the model's own.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.special import expit

from tuner._common.arrays import Floats, Ints
from tuner._common.compiled import announced_compiling, compiled, inlined
from tuner.models.calibration import Calibration, HeldOut
from tuner.models.pairwise import Pair, Pairs, kernel_matrix, prepare_gram
from tuner.models.svm.classifier import KernelClassifier, KernelFamily, kernel_of
from tuner.models.svm.kernels import Kernel
from tuner.parallel.workers import Workers, current_worker
from tuner.search.parameters import Branch, Setting, octaves

# Kernel values of some samples (rows) for some functions (columns).
Basis = Callable[[Ints, Ints], Floats]

CANDIDATES, LOOKS, ROUNDS, NEWTON_STEPS = 48, 200, 4, 30
LEAST_GAIN = 1e-2  # in the log of the marginal likelihood
SETTLED = 1e-4  # a sample that is missed by less has no say in a look
LOOK_CELLS = 2**18  # kernel values that stay in cache
FIRST_LOOK = 256
INTERCEPT_VARIANCE = 100.0
ROUNDING = 1e-9  # of a function's length; less sparsity than this is noise


@inlined
def _best_change(sparsity: float, quality: float, variance: float) -> tuple[float, float]:
    """The change in one function's variance that gains most, and the gain."""
    change = max((quality**2 - sparsity) / sparsity**2, -variance)
    growth = 1 + change * sparsity
    if not growth > 0:
        return 0.0, 0.0
    return change, (quality**2 * change / growth - np.log(growth)) / 2


@inlined
def _apply(sparsity: Floats, quality: Floats, row: Floats, i: int, change: float) -> None:
    scale, quality_i = change / (1 + change * sparsity[i, i]), quality[i]
    for j in range(len(row)):
        row[j] = sparsity[i, j]
    for j in range(len(row)):
        quality[j] -= scale * row[j] * quality_i
        for k in range(len(row)):
            sparsity[j, k] -= scale * row[j] * row[k]


@compiled
def _steps(sparsity: Floats, quality: Floats, variances: Floats, spare: Floats, most: int) -> float:
    """Add, delete and re-estimate functions, in place, from Φᵀ B Φ and Φᵀ B t. Returns the gain.

    The first function is the constant, whose variance is fixed.
    """
    row, floor, total = spare[0], spare[1], 0.0
    for i in range(len(row)):
        floor[i] = ROUNDING * sparsity[i, i] * (variances[i] == 0)
    for i in range(len(row)):
        if variances[i] > 0:
            _apply(sparsity, quality, row, i, variances[i])
    for _ in range(most):
        best, best_change, best_gain = 0, 0.0, LEAST_GAIN / 10
        for i in range(1, len(row)):
            if sparsity[i, i] > floor[i]:
                change, gain = _best_change(sparsity[i, i], quality[i], variances[i])
                if variances[i] > 0 and change == -variances[i]:
                    gain = max(gain, LEAST_GAIN / 5)  # a function that is of no use goes at last
                if gain > best_gain:
                    best, best_change, best_gain = i, change, gain
        if best == 0:
            break
        _apply(sparsity, quality, row, best, best_change)
        variances[best] += best_change
        total += best_gain
    return total


class _Posterior:
    """The Laplace approximation for one set of functions and variances."""

    def __init__(self, phi: Floats, signs: Floats, variances: Floats, start: Floats) -> None:
        def loss(w: Floats) -> tuple[float, Floats]:
            odds = phi @ w
            return np.logaddexp(0, -signs * odds).sum() + w**2 @ (0.5 / variances), odds

        self.phi, self.variances, self.weights = phi, variances, start
        cost, self.odds = loss(start)
        for _ in range(NEWTON_STEPS):
            miss = expit(-signs * self.odds)
            self.misses, self.precisions = signs * miss, miss * (1 - miss)
            self.hessian = phi.T * self.precisions @ phi + np.diag(1 / variances)
            slope = self.misses @ phi - self.weights / variances
            step = np.linalg.solve(self.hessian, slope)
            while step @ slope > LEAST_GAIN / 10 and (tried := loss(self.weights + step))[0] > cost:
                step /= 2
            if step @ slope <= LEAST_GAIN / 10:
                break
            self.weights, (cost, self.odds) = self.weights + step, tried
        self.evidence = -cost - (np.linalg.slogdet(self.hessian)[1] + np.log(variances).sum()) / 2

    def look(self, basis: Basis, functions: Ints) -> Floats:
        """How much each function would gain if it joined the model."""
        rows = np.flatnonzero(np.abs(self.misses) > SETTLED)
        precisions = self.precisions[rows]
        whitened = np.linalg.solve(np.linalg.cholesky(self.hessian), self.phi[rows].T * precisions)
        sides, gains = np.vstack([self.misses[rows], whitened]), []
        for part in np.array_split(functions, 1 + len(rows) * len(functions) // LOOK_CELLS):
            current_worker().check()
            values = basis(rows, part)
            products = sides @ values
            length = precisions @ np.square(values, out=values) + 1e-300
            sparsity = np.maximum(length - np.square(products[1:]).sum(axis=0), ROUNDING * length)
            ratio = np.maximum(products[0] ** 2 / sparsity, 1)
            gains.append((ratio - 1 - np.log(ratio)) / 2)
        return np.concatenate(gains)

    def improved(
        self, extra: Floats, signs: Floats, steps: int
    ) -> tuple["_Posterior", Ints] | None:
        """After some steps among its own and `extra` functions, and which of those it then has."""
        phi = np.hstack([self.phi, extra])
        variances = np.pad(self.variances, (0, extra.shape[1]))
        weighted = phi.T * self.precisions
        sparsity, quality = weighted @ phi, weighted @ self.odds + self.misses @ phi
        if _steps(sparsity, quality, variances, np.empty((2, len(quality))), steps) < LEAST_GAIN:
            return None
        kept = np.flatnonzero(variances > 0)
        return _Posterior(phi[:, kept], signs, variances[kept], (variances * quality)[kept]), kept


def _maximise_evidence(basis: Basis, signs: Floats) -> tuple[Floats, bool]:
    """Each sample's weight and then the intercept, and whether the search converged."""
    samples = np.arange(len(signs))
    model = _Posterior(np.ones((len(signs), 1)), signs, np.array([INTERCEPT_VARIANCE]), np.zeros(1))
    members, converged = samples[:0], False
    for look in range(LOOKS):
        others = np.setdiff1d(samples[:: 1 if look else 1 + len(signs) // FIRST_LOOK], members)
        gains, before = model.look(basis, others), model.evidence
        pool = others[np.argsort(-gains, kind="stable")[:CANDIDATES]]
        values = basis(samples, pool)
        steps = CANDIDATES + len(members)
        for _ in range(ROUNDS):
            free = ~np.isin(pool, members)
            # The approximation holds only nearby, so steps that lose are tried again, fewer.
            while steps and (new := model.improved(values[:, free], signs, steps)):
                if new[0].evidence > model.evidence:
                    break
                steps //= 4
            if not (steps and new):
                break
            model, members = new[0], np.concatenate([members, pool[free]])[new[1][1:] - 1]
        if converged := look > 0 and model.evidence < before + LEAST_GAIN:
            break
    solution = np.zeros(len(signs) + 1)
    solution[[-1, *members]] = model.weights
    return solution, converged


class RvmTrainer(Pairs):
    def _solve(self, kernel: Kernel, pair: Pair) -> tuple[Floats, bool]:
        x = self.x[pair.rows]
        kernel.check(float(np.einsum("ij,ij->i", x, x).max()))
        return _maximise_evidence(lambda a, b: kernel_matrix(kernel, x[a], x[b]), pair.signs)

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[KernelClassifier, bool]:
        solve = partial(self._solve, kernel := kernel_of(setting))
        found = list(workers.map(solve, self.pairs) if workers else map(solve, self.pairs))
        machine = self.machine(kernel, 1, (solution[None] for solution, _ in found))
        return KernelClassifier(machine), all(converged for _, converged in found)


@cache
def _prepare() -> None:
    with announced_compiling("the RVM"):
        _maximise_evidence(lambda a, b: np.eye(2)[a][:, b], np.array([1.0, -1.0]))


class RvmFamily(KernelFamily):
    title = "relevance vector machine (Tipping and Faul's fast method, one-vs-one)"
    parameters = ("kernel", "gamma", "degree", "coef0")

    def load(self) -> None:
        super().load()
        prepare_gram()
        _prepare()

    def baseline(self, features: int) -> Setting:
        return {"kernel": "rbf", "gamma": 1 / features}

    def ranges(self, d: int) -> dict[str, Branch]:
        without_c: dict[str, Branch] = {
            kernel: {name: values for name, values in branch.items() if name != "C"}
            for kernel, branch in super().ranges(d).items()
        }
        return without_c | {"rbf": {"gamma": octaves(-5, 3, d)}}

    def branches(self, given: Branch, features: int) -> list[Branch]:
        return super().branches({"kernel": ("rbf",), **given}, features)

    def calibrate(self, held: HeldOut) -> Calibration:
        """Its decisions are log odds already, so each pair has the slope 1 and the offset 0."""
        pairs = held.classes * (held.classes - 1) // 2
        return held.sharpened(Calibration(np.repeat([[1.0], [0.0]], pairs, axis=1)))

    def trainer(self, x: Floats, y: Ints, seed: int) -> RvmTrainer:
        return RvmTrainer(x, y)
