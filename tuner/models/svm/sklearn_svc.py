"""scikit-learn's SVC and ours, each in terms of the other."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import svm
from sklearn.base import clone
from sklearn.utils._param_validation import validate_parameter_constraints

from tuner._common.arrays import Floats
from tuner.models.svm.estimator import SVC
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.machine import Machine
from tuner.models.svm.training import Problem

SHARED = (
    "C",
    "kernel",
    "gamma",
    "degree",
    "coef0",
    "class_weight",
    "tol",
    "decision_function_shape",
)
SOLUTION = ("classes_", "class_weight_", "n_features_in_", "feature_names_in_", "fit_status_")
# The sigmoid problem is not convex, so two right solvers may end far apart.
CONVEX = ("linear", "poly", "rbf")


class _StandIn(SVC):
    """Follows scikit-learn's SVC where ours differs: gamma="scale" ignores sample weights."""

    def _spread(self, x: Floats, weights: Floats) -> float:
        return float(x.var())

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        problem = super()._problem(X, y, sample_weight)
        weighted = sample_weight is not None or self.class_weight is not None
        if weighted and len(self.classes_) < len(np.unique(y)):
            raise NotImplementedError("scikit-learn keeps a class that has no weight.")
        return problem


@lru_cache(maxsize=1024, typed=True)
def _check(kind: Any, name: str, value: Any) -> None:
    """Candidates share most values, and checking them all can take longer than a small fit."""
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


def equivalent(estimator: Any) -> SVC | None:
    """Our unfitted SVC that gives the estimator's answers, or None if there is none."""
    if type(estimator) is SVC:
        ours = SVC(**{name: getattr(estimator, name) for name in SVC._parameter_constraints})
    elif (
        type(estimator) is svm.SVC
        and estimator.kernel in CONVEX
        and estimator.probability in ("deprecated", False)
        and estimator.max_iter == -1
        and not estimator.break_ties
    ):
        ours = _StandIn(**{name: getattr(estimator, name) for name in SHARED})
    else:
        return None
    try:
        for own in estimator, ours:
            kind: Any = type(own)
            for name in kind._parameter_constraints:
                value = getattr(own, name)
                (_check if isinstance(value, Hashable) else _check.__wrapped__)(kind, name, value)
    except ValueError:  # the estimator's own fit will say what is wrong
        return None
    return ours


def _copy(source: Any, target: Any) -> None:
    for name in SOLUTION:
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


def fitted_like(estimator: Any, ours: SVC, samples: int) -> Any:
    """A copy of `estimator`, of its own class, that holds our solution."""
    if type(estimator) is SVC:
        return ours
    theirs, machine = clone(estimator), ours._machine
    _copy(ours, theirs)
    theirs.support_ = ours.support_.astype(np.int32)
    theirs.support_vectors_ = ours.support_vectors_
    theirs.dual_coef_, theirs.intercept_ = ours.dual_coef_, ours.intercept_
    theirs.n_iter_ = theirs._num_iter = ours.n_iter_.astype(np.int32)
    theirs.shape_fit_ = samples, ours.n_features_in_
    theirs._dual_coef_ = np.ascontiguousarray(
        ours.dual_coef_ * (-1 if len(ours.classes_) == 2 else 1)
    )
    theirs._intercept_ = machine.intercepts[0]
    theirs._n_support = ours.n_support_.astype(np.int32)
    theirs._gamma = machine.kernel.gamma
    theirs._probA = theirs._probB = np.empty(0)
    theirs._sparse = theirs._effective_probability = False
    return theirs


def quick_predictor(fitted: Any) -> Any:
    """Our SVC with the solution of scikit-learn's, or `fitted` itself if there is no such thing."""
    ours = equivalent(fitted) if type(fitted) is svm.SVC else None
    if (
        ours is None
        or issparse(fitted.support_vectors_)
        or len(fitted.n_support_) < len(fitted.classes_)
    ):
        return fitted
    _copy(fitted, ours)
    ours._machine = Machine(
        Kernel.named(fitted.kernel, fitted._gamma, fitted.degree, fitted.coef0),
        fitted.support_vectors_,
        fitted.n_support_.astype(np.int64),
        fitted._dual_coef_[None],
        fitted._intercept_[None],
    )
    return ours
