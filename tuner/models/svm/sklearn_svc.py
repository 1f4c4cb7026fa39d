"""Our SVC in the place of scikit-learn's."""

from typing import Any

import numpy as np
from sklearn import svm

from tuner._common.arrays import Floats
from tuner.models.svm.estimator import RULES, SVC
from tuner.models.svm.training import Problem

SHARED = [name for name in RULES if name not in ("memory", "n_jobs")]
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


def equivalent(estimator: Any) -> SVC | None:
    """Our unfitted SVC that gives the estimator's answers, or None if there is none."""
    if type(estimator) is SVC:
        ours = SVC(**{name: getattr(estimator, name) for name in RULES})
    elif (
        type(estimator) is svm.SVC
        and estimator.kernel in CONVEX
        and getattr(estimator, "probability", False) in ("deprecated", False)
        and estimator.max_iter == -1
        and not estimator.break_ties
    ):
        ours = _StandIn(**{name: getattr(estimator, name) for name in SHARED})
    else:
        return None
    return None if ours._wrong_parameter() else ours  # the estimator's own fit will name that
