"""The engine as a scikit-learn regressor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import assert_all_finite

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.models.svm.base import ENDLESS_C, BaseSVM
from tuner.models.svm.training import TOLERANCE
from tuner.parallel.memory import DEFAULT_MEMORY

LARGEST_TARGET = 1e12  # beyond it, the squares of residuals come near float32's end


class SVR(RegressorMixin, BaseSVM):  # type: ignore[misc]
    """Support vector regression, with the parameters and answers of scikit-learn's `SVR`.

    Args:
        C: The penalty on training errors. The larger it is, the closer the model follows the
            samples.
        kernel: `"rbf"`, `"linear"`, `"poly"`, `"sigmoid"`, `"precomputed"` or a function, as in
            scikit-learn; or `"exponential"` or `"laplacian"`, of Euclidean and of L1 distances.
        gamma: How quickly a sample's influence falls with distance: a number, `"scale"` or
            `"auto"`.
        degree: The degree of the polynomial kernel.
        coef0: The constant term of the polynomial and sigmoid kernels.
        epsilon: The size of error that costs nothing in training.
        tol: The tolerance at which the solver stops.
        max_iter: The most steps that the solver may take. With -1, it runs until it converges.
        memory: The memory for kernel values, in bytes or as in `"500MB"`. It changes no result.
        n_jobs: The number of threads, by default all cores. It changes no result.
        shrinking: Accepted as in scikit-learn, and has no effect.
        cache_size: Accepted as in scikit-learn, and has no effect.
        verbose: Accepted as in scikit-learn, and has no effect.
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        epsilon: float = 0.1,
        *,
        tol: float = TOLERANCE,
        max_iter: int = -1,
        memory: int | str = DEFAULT_MEMORY,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
    ) -> None:
        self._keep(locals())

    def _targets(self, y: Array, weights: Floats) -> tuple[Ints, Floats, Floats]:
        try:
            targets = y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"SVR needs numbers in y: {error}. For classes, use SVC.") from None
        assert_all_finite(targets, input_name="y")
        if np.ptp(targets) > LARGEST_TARGET:
            raise InputError(f"y spans more than {LARGEST_TARGET:g}. Scale it.")
        return np.zeros(len(y), np.int64), weights, targets

    def _stop(self) -> tuple[float, float]:
        return min(float(self.C), ENDLESS_C), float(self.epsilon)

    def _count(self, vectors: Ints, steps: Ints) -> None:
        self.n_support_, self.n_iter_ = np.array([len(vectors)]), int(steps[0])

    def predict(self, X: Any) -> Floats:
        """Return the predicted quantity for each row of `X`."""
        return self._decide(X)[:, 0]
