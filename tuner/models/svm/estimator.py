"""The engine as a scikit-learn classifier."""

import warnings
from collections.abc import Callable
from itertools import combinations
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_array, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError
from tuner.models.svm.kernels import NAMES, Kernel
from tuner.models.svm.training import TOLERANCE, Fitted, Problem, prepare_engine
from tuner.parallel.memory import DEFAULT_MEMORY, parse_size
from tuner.parallel.workers import Workers, map_rows


def _is_number(value: Any, least: float = -np.inf) -> bool:
    return isinstance(value, Real) and least <= float(value) and abs(float(value)) < np.inf


def _is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "C": ("a positive number", lambda v: _is_number(v) and v > 0),
    "kernel": (f"one of {', '.join(NAMES)}", lambda v: _is_among(v, *NAMES)),
    "gamma": (
        "scale, auto or 0 or more",
        lambda v: _is_among(v, "scale", "auto") or _is_number(v, 0),
    ),
    "degree": ("a whole number", lambda v: isinstance(v, Integral) and _is_number(v, 0)),
    "coef0": ("a number", _is_number),
    "class_weight": (
        "balanced or a dict",
        lambda v: isinstance(v, dict | None) or _is_among(v, "balanced"),
    ),
    "tol": ("a positive number", lambda v: _is_number(v) and v > 0),
    "decision_function_shape": ("ovr or ovo", lambda v: _is_among(v, "ovr", "ovo")),
    "memory": ("a size", lambda v: isinstance(v, str | Integral)),
    "n_jobs": ("a whole number", lambda v: v is None or isinstance(v, Integral)),
}


def _is_ready(x: Any) -> bool:
    plain = type(x) is np.ndarray and x.dtype == np.float64 and x.flags.c_contiguous
    return plain and x.ndim == 2 and x.size > 0


class SVC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """C-support vector classification, with the parameters and answers of scikit-learn's SVC.

    It also has the kernels "exponential" and "laplacian", of Euclidean and of L1 distances.
    `memory` bounds the kernel values that a fit keeps, in bytes or as text such as "500MB".
    `n_jobs` is the number of threads, by default all cores. Neither changes the result.
    A sample weight counts as that many copies of the sample, for gamma="scale" too.
    """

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

    def _wrong_parameter(self) -> str | None:
        return next((name for name in RULES if not RULES[name][1](getattr(self, name))), None)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if name := self._wrong_parameter():
            wanted, value = RULES[name][0], getattr(self, name)
            raise InputError(f"The {name!r} parameter of SVC must be {wanted}, not {value!r}.")
        problem = self._problem(X, y, sample_weight)
        prepare_engine()
        with Workers(self._threads(), parse_size(self.memory)) as workers:
            self._adopt(problem, problem.fit(self._kernel(), self.C, workers, self.tol), 0)
        return self

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        """Check the training data, and set the attributes that do not depend on the solution."""
        # scikit-learn's checks would take as long as a small fit, only to find nothing to do.
        ready = _is_ready(X) and type(y) is np.ndarray and y.shape == (len(X),)
        ready = ready and y.dtype.kind in "biuU" and bool(np.isfinite(X).all())
        x, y = validate_data(self, X, y, skip_check_array=ready, dtype=np.float64, order="C")
        if y.dtype.kind not in "biuU":  # these are classes whatever they hold
            check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights, class_weights = np.ones(len(y)), np.ones(len(classes))
        if sample_weight is not None:
            given = (
                weights * sample_weight if isinstance(sample_weight, int | float) else sample_weight
            )
            weights = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
            if weights.shape != y.shape or weights.min() < 0 or not weights.any():
                raise InputError(
                    "sample_weight needs a weight of 0 or more for each sample, not all zero."
                )
        if self.class_weight is not None:
            class_weights = compute_class_weight(self.class_weight, classes=classes, y=y)
        kept = np.bincount(codes, weights) * class_weights > 0
        if kept.sum() < 2:
            raise ValueError(
                "The samples with a positive sample_weight and class_weight are of one class at "
                "most. A classifier needs two."
            )
        self.classes_, self.class_weight_ = classes[kept], class_weights[kept]
        self._variance = self._spread(x, weights)
        return Problem(x, (np.cumsum(kept) - 1)[codes], weights * class_weights[codes])

    def _spread(self, x: Floats, weights: Floats) -> float:
        total = weights.sum() * x.shape[1]
        centred = x - np.einsum("ij,i->", x, weights) / total
        return float(np.einsum("ij,ij,i->", centred, centred, weights) / total)

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _kernel(self) -> Kernel:
        gamma = self.gamma
        if isinstance(gamma, str):
            spread = self.n_features_in_ * (self._variance if gamma == "scale" else 1)
            if gamma == "scale" and self.kernel in ("exponential", "laplacian"):  # not squared
                spread = np.sqrt(
                    spread * (self.n_features_in_ if self.kernel == "laplacian" else 1)
                )
            gamma = 1 / spread if spread else 1.0
        return Kernel.named(self.kernel, gamma, self.degree, self.coef0)

    def _adopt(self, problem: Problem, fitted: Fitted, place: int) -> None:
        """Take the solution for the C at `place` on the fitted path."""
        machine, support = fitted.machine.alone(fitted.models[place])
        self._machine = machine
        # With two classes, scikit-learn's positive side is the second.
        sign = -1 if len(self.classes_) == 2 else 1
        self.support_, vectors, shares = problem.copies(fitted.support[support])
        self.support_vectors_ = machine.vectors[vectors]
        codes = np.repeat(np.arange(len(self.classes_)), machine.sizes)
        self.n_support_ = np.bincount(codes[vectors], minlength=len(self.classes_))
        self.dual_coef_ = sign * machine.coefficients[0][:, vectors] * shares
        self.intercept_ = sign * machine.intercepts[0]
        self.n_iter_ = fitted.steps[place]
        self.fit_status_ = int(not fitted.converged[place])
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

    def _checked(self, X: Any, finite: bool = True) -> Floats:
        check_is_fitted(self, "classes_")
        prepare_engine()
        options = {"dtype": np.float64, "order": "C", "ensure_all_finite": finite}
        x: Floats = validate_data(self, X, reset=False, **options)
        return x

    def predict(self, X: Any) -> Array:
        """The class with most one-vs-one votes; a tie goes to the first."""

        def labels(block: Floats) -> Array:
            # Here, the check is shared among the threads and brings the block into the cache.
            if not np.isfinite(np.einsum("ij->", block)):
                assert_all_finite(block, input_name="X")
            found: Array = self.classes_.take(self._machine.predict(block)[0])
            return found

        return map_rows(labels, self._checked(X, finite=False), self._threads())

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
