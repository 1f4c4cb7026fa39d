"""The engine as a scikit-learn classifier."""

import warnings
from itertools import combinations
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import compute_class_weight
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from tuner.arrays import Array, Floats, Ints
from tuner.models.svm.kernels import NAMES, Kernel
from tuner.models.svm.training import TOLERANCE, Fitted, Problem, prepare_engine
from tuner.workers import DEFAULT_MEMORY, Workers, map_rows, parse_size


class SVC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """C-support vector classification, with the parameters and answers of scikit-learn's SVC.

    `memory` bounds the kernel values that a fit keeps, in bytes or as text such as "500MB".
    `n_jobs` is the number of threads, by default all cores. Neither changes the result.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [Interval(Real, 0, None, closed="neither")],
        "kernel": [StrOptions(set(NAMES))],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "memory": [str, Integral],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        *,
        tol: float = TOLERANCE,
        decision_function_shape: str = "ovr",
        memory: int | str = DEFAULT_MEMORY,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.tol = tol
        self.decision_function_shape = decision_function_shape
        self.memory = memory
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._validate_params()
        x, y = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)
        self.classes_, codes = np.unique(y[weights > 0], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The samples are of one class. A classifier needs at least two.")
        self.class_weight_ = compute_class_weight(self.class_weight, classes=np.unique(y), y=y)
        self.class_weight_ = self.class_weight_[np.isin(np.unique(y), self.classes_)]
        if self.class_weight_.min() <= 0:
            raise ValueError("Every class weight must be positive.")
        rows = np.flatnonzero(weights > 0)
        problem = Problem(x[rows], codes, weights[rows] * self.class_weight_[codes])
        prepare_engine()
        with Workers(self._threads(), parse_size(self.memory)) as workers:
            fitted = problem.fit(self._kernel(x), self.C, workers, self.tol)
        self._adopt(fitted._replace(support=rows[fitted.support]))
        return self

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _kernel(self, x: Floats) -> Kernel:
        gamma = self.gamma
        if isinstance(gamma, str):
            spread = x.shape[1] * (x.var() if gamma == "scale" else 1)
            gamma = 1 / spread if spread else 1.0
        return Kernel.named(self.kernel, gamma, self.degree, self.coef0)

    def _adopt(self, fitted: Fitted) -> None:
        machine = self._machine = fitted.machine
        # With two classes, scikit-learn's positive side is the second.
        sign = -1 if len(self.classes_) == 2 else 1
        self.support_ = fitted.support
        self.support_vectors_ = machine.vectors
        self.n_support_ = machine.sizes
        self.dual_coef_ = sign * machine.coefficients[0]
        self.intercept_ = sign * machine.intercepts[0]
        self.n_iter_ = fitted.steps[0]
        self.fit_status_ = int(not fitted.converged[0])
        if self.fit_status_:
            message = "The solver stopped before it converged. Scale the data, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    @property
    def coef_(self) -> Floats:
        """The weights of each pair of classes, for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available with the linear kernel.")
        weights: Floats = self._machine.weights[0] * (-1 if len(self.classes_) == 2 else 1)
        return weights

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self)
        prepare_engine()
        x: Floats = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return x

    def predict(self, X: Any) -> Array:
        """The class with most one-vs-one votes; a tie goes to the first."""
        x = self._checked(X)
        codes: Ints = map_rows(lambda block: self._machine.predict(block)[0], x, self._threads())
        labels: Array = self.classes_[codes]
        return labels

    def decision_function(self, X: Any) -> Floats:
        """Decision values, shaped and signed as scikit-learn's."""
        x = self._checked(X)
        values = map_rows(self._machine.decide, x, self._threads())
        k = len(self.classes_)
        if k == 2:
            return -values[:, 0]
        if self.decision_function_shape == "ovo":
            return values
        first, second = np.eye(k)[np.array(list(combinations(range(k), 2))).T]
        confidence = values @ (first - second)
        # Votes decide; confidence, squeezed under a third of a vote, orders the ties.
        votes = (values >= 0) @ first + (values < 0) @ second
        scores: Floats = votes + confidence / (3 * (np.abs(confidence) + 1))
        return scores
