"""The best setting, fitted on all the samples."""

import threading
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from tuner.models.svm.base import BaseSVM
from tuner.models.svm.sklearn_svc import equivalent
from tuner.searchcv.engine import (
    configured,
    last_step,
    with_earlier_steps_fitted,
    with_last_step,
)
from tuner.searchcv.validator import Validator
from tuner.tracking.location import without_autologging

_fitting = threading.Lock()


def _solution_of(svm: Any) -> Any:
    coefficients: Any = getattr(svm, "dual_coef_", ())
    return coefficients.data if issparse(coefficients) else coefficients


class Refit:
    """`model` predicts for the search. `estimator()` is the same setting in the user's class.

    They differ for scikit-learn's SVC and SVR, which cannot be handed a solution. Their fit can
    take as long as the whole search, so that waits until somebody asks for it.
    """

    def __init__(self, model: Any, fit_last_step: Callable[[], Any] | None = None) -> None:
        self._model, self._estimator, self._pending = model, model, fit_last_step
        self._solution: Any = None

    @property
    def model(self) -> Any:
        """The engine's, unless the user has fitted the estimator again since."""
        if self._solution is None:
            return self._model
        solution = _solution_of(last_step(self._estimator))
        return self._model if np.array_equal(solution, self._solution) else self._estimator

    def estimator(self) -> Any:
        with _fitting:
            if self._pending:
                with without_autologging():
                    self._estimator = with_last_step(self._model, svm := self._pending())
                self._solution, self._pending = _solution_of(svm), None
        return self._estimator

    def __getstate__(self) -> dict[str, Any]:
        self.estimator()  # so that no pickle holds the training samples
        return vars(self)


def refit(search: Any, X: Any, y: Any, validator: Validator, on_engine: bool) -> Refit:
    estimator = configured(search.estimator, search.best_params_)
    last = last_step(estimator)
    svm = equivalent(last) if on_engine else None
    if svm is None:
        estimator.fit(*((X,) if y is None else (X, y)), **validator.fit_params)
        return Refit(estimator)
    earlier, x = with_earlier_steps_fitted(estimator, X, y)
    if isinstance(last, BaseSVM):
        last._fit(x, y, validator.weights)
        return Refit(with_last_step(earlier, last))
    data = deepcopy((x, y, validator.weights))  # which the caller may change
    svm.set_params(n_jobs=search.n_jobs, memory=search.memory)._fit(*data)
    return Refit(with_last_step(earlier, svm), partial(clone(last).fit, *data))
