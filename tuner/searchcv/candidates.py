"""An estimator with one setting, and whether the engine can take its last step."""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from tuner.models.svm.estimator import SVC
from tuner.models.svm.sklearn_svc import SHARED, equivalent
from tuner.search.parameters import Setting


def last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def with_last_step(estimator: Any, step: Any) -> Any:
    """The same earlier steps, fitted or not, before another last one."""
    if type(estimator) is not Pipeline:
        return step
    changed = copy(estimator)
    changed.steps = [*estimator.steps[:-1], (estimator.steps[-1][0], step)]
    return changed


def step_prefix(estimator: Any) -> str:
    """What the names of the last step's parameters begin with."""
    return f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""


def with_earlier_steps_fitted(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """A copy whose last step is still to come, and what that step would be given."""
    if type(estimator) is not Pipeline:
        return None, X
    earlier = clone(with_last_step(estimator, "passthrough"))
    return earlier, earlier.fit_transform(X, y)


@dataclass(frozen=True)
class Candidate:
    estimator: Any  # with the setting applied; it may share steps with the user's, so never fit it
    svc: SVC  # stands in for its last step
    data: Hashable  # equal for candidates whose last steps train on the same numbers and weights

    @property
    def path(self) -> Hashable:
        svc = self.svc
        shape = () if svc.kernel == "linear" else (svc.gamma, svc.degree, svc.coef0)
        return self.data, svc.kernel, shape, svc.tol


def configured(estimator: Any, setting: Setting) -> Any:
    return clone(estimator).set_params(**clone(setting, safe=False))


def to_candidate(estimator: Any, setting: Setting) -> Candidate | None:
    """None unless the engine gives this candidate's own answers."""
    prefix, last = step_prefix(estimator), last_step(estimator)
    names = {prefix + name: name for name in SHARED if hasattr(last, name)}
    if setting.keys() <= names.keys():  # the usual case, which needs no clone of every step
        last = copy(last)
        vars(last).update({names[key]: value for key, value in setting.items()})
        applied = with_last_step(estimator, last)
    else:
        applied = configured(estimator, setting)
    svc = equivalent(last_step(applied))
    if svc is None:
        return None
    earlier = tuple(
        (key, repr(value) if isinstance(value, str | int | float | None) else id(value))
        for key, value in sorted(setting.items())
        if not f"{key}__".startswith(step_prefix(applied))
    )
    return Candidate(applied, svc, (earlier, repr(svc.class_weight)))
