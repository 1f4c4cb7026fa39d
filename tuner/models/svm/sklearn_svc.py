"""Our SVC and SVR in the place of scikit-learn's."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import svm
from sklearn.utils import check_array

from tuner._common.arrays import Floats
from tuner.models.svm.base import BaseSVM
from tuner.models.svm.estimator import SVC
from tuner.models.svm.parameters import PRECOMPUTED, RULES, is_among
from tuner.models.svm.regressor import SVR
from tuner.models.svm.training import Problem

# The sigmoid problem is not convex, so two right solvers may end far apart.
CONVEX = ("linear", "poly", "rbf", PRECOMPUTED)


class _AsScikitLearn(BaseSVM):
    """Follows scikit-learn where ours differs: gamma="scale" ignores sample weights."""

    def _spread(self, x: Any, weights: Floats) -> float:
        return super()._spread(x, np.ones(len(weights))) if issparse(x) else float(x.var())

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        if sample_weight is not None and np.min(sample_weight) < 0:
            raise NotImplementedError("scikit-learn decides what a negative weight means.")
        if issparse(X) and not callable(self.kernel):  # or only `best_estimator_` would refuse it
            check_array(X, accept_sparse="csr", accept_large_sparse=False, ensure_all_finite=False)
        return super()._problem(X, y, sample_weight)


class _StandIn(SVC, _AsScikitLearn):
    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        problem = super()._problem(X, y, sample_weight)
        weighted = sample_weight is not None or self.class_weight is not None
        if weighted and len(self.classes_) < len(np.unique(y)):
            raise NotImplementedError("scikit-learn keeps a class that has no weight.")
        return problem


class _RegressorStandIn(SVR, _AsScikitLearn):
    pass


STAND_INS: dict[type, type[BaseSVM]] = {svm.SVC: _StandIn, svm.SVR: _RegressorStandIn}
PARAMETERS = {
    kind: [name for name in kind().get_params() if name in RULES] for kind in (SVC, SVR, *STAND_INS)
}


def equivalent(estimator: Any) -> BaseSVM | None:
    """Our unfitted estimator that gives this one's answers, or None if there is none."""
    kind = type(estimator)
    if kind in STAND_INS and (callable(estimator.kernel) or is_among(estimator.kernel, *CONVEX)):
        kind = STAND_INS[kind]
    elif kind not in (SVC, SVR):
        return None
    given = {name: getattr(estimator, name) for name in PARAMETERS[type(estimator)]}
    if kind is _StandIn and is_among(given.get("probability"), "deprecated"):
        del given["probability"]  # scikit-learn's default
    ours: BaseSVM = kind(**given)
    # The estimator's own fit names a wrong parameter, and only that one stops where it stops.
    return None if ours._wrong_parameter() or ours.max_iter != -1 else ours
