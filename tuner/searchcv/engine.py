"""Candidates that end in an SVC, cross-validated on the engine a whole C path at a time."""

import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection._validation import _score
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_method_params

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.svm.estimator import SVC
from tuner.models.svm.sklearn_svc import equivalent, fitted_like
from tuner.models.svm.training import Fitted, Problem
from tuner.search.parameters import Setting

S = TypeVar("S", bound=SVC)
Scores = dict[str, Any]  # what scikit-learn's _fit_and_score returns for one fit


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
    names = {prefix + name: name for name in getattr(last, "_parameter_constraints", ())}
    if setting.keys() <= names.keys():  # the usual case, which needs no clone of every step
        last = copy(last)
        vars(last).update({names[key]: value for key, value in setting.items()})
        model = with_last_step(estimator, last)
    else:
        model = configured(estimator, setting)
    svc = equivalent(last_step(model))
    if svc is None:
        return None
    earlier = tuple(
        (key, repr(value) if isinstance(value, str | int | float | None) else id(value))
        for key, value in sorted(setting.items())
        if not f"{key}__".startswith(step_prefix(model))
    )
    return Candidate(model, svc, (earlier, repr(svc.class_weight)))


@dataclass(frozen=True)
class _Prepared:
    data: Hashable
    pipeline: Any  # with its earlier steps fitted
    svc: SVC  # knows the classes and features
    problem: Problem
    inputs: dict[str, Floats]  # of the last step, for each part that is scored


class _Answered(SVC):
    """For scorers: the labels were worked out with the whole path, the rest is done on demand."""

    labels: Array
    solution: tuple[Problem, Fitted, int]

    def predict(self, X: Any) -> Array:
        return self.labels

    def decision_function(self, X: Any) -> Floats:
        self._adopt(*self.solution)
        return super().decision_function(X)

    def _checked(self, X: Any, finite: bool = True) -> Floats:
        checked: Floats = X
        return checked


def _informed(kind: type[S], candidate: Candidate, prepared: _Prepared) -> S:
    """The candidate's SVC, knowing the classes and features as if it had seen the data."""
    model = kind()
    model.__dict__.update(vars(prepared.svc) | vars(candidate.svc) | {"n_jobs": 1})
    return model


def _is_standard(scorer: Any) -> bool:
    """Whether a scorer only asks for the estimator's output, which a stand-in can give."""
    if isinstance(scorer, _MultimetricScorer):
        return all(map(_is_standard, scorer._scorers.values()))
    return type(scorer) in (_Scorer, _PassthroughScorer)


@dataclass(frozen=True)
class Scoring:
    X: Any
    y: Any
    weights: Array | None  # for the fit
    scorer: Any
    score_params: Mapping[str, Any]
    plain_accuracy: bool  # which takes a hundredth of a scorer's time to count here
    train_scores: bool


class EngineFold:
    """One split. It keeps the data that it last prepared, since like candidates come together."""

    def __init__(self, scoring: Scoring, train: Ints, test: Ints) -> None:
        self._scoring, self._train = scoring, train
        self._parts = {"test": test, "train": train} if scoring.train_scores else {"test": test}
        self._truth = {part: _safe_indexing(scoring.y, rows) for part, rows in self._parts.items()}
        self._last: _Prepared | None = None
        self._preparing = threading.Lock()

    def _prepare(self, candidate: Candidate) -> _Prepared:
        with self._preparing:
            if self._last is None or self._last.data != candidate.data:
                self._last = self._fit_earlier_steps(candidate)
            return self._last

    def _fit_earlier_steps(self, candidate: Candidate) -> _Prepared:
        scoring, svc = self._scoring, copy(candidate.svc)
        x, y = (_safe_indexing(values, self._train) for values in (scoring.X, scoring.y))
        inputs = {part: _safe_indexing(scoring.X, rows) for part, rows in self._parts.items()}
        pipeline = candidate.estimator
        if type(pipeline) is Pipeline:
            pipeline = clone(with_last_step(pipeline, "passthrough"))
            x = pipeline.fit_transform(x, y)
            inputs = {part: pipeline.transform(values) for part, values in inputs.items()}
        weights = None if scoring.weights is None else scoring.weights[self._train]
        if issparse(x) or (weights is not None and (weights < 0).any()):
            raise NotImplementedError("The engine takes neither sparse input nor negative weights.")
        problem = svc._problem(x, y, weights)
        inputs = {part: svc._checked(values) for part, values in inputs.items()}
        return _Prepared(candidate.data, pipeline, svc, problem, inputs)

    def score_path(self, candidates: Sequence[Candidate]) -> list[Scores | None]:
        """None marks a candidate that did not converge."""
        start = time.perf_counter()
        prepared = self._prepare(candidates[0])
        models = [_informed(_Answered, candidate, prepared) for candidate in candidates]
        path, places = np.unique([float(model.C) for model in models], return_inverse=True)
        fitted = prepared.problem.fit_path(models[0]._kernel(), path, models[0].tol)
        trained = time.perf_counter()

        found: list[Scores | None] = [{} if fitted.converged[c] else None for c in places]
        for part, x in prepared.inputs.items():
            labels = None
            if _is_standard(self._scoring.scorer):
                labels = prepared.svc.classes_[fitted.machine.predict(x)]
            for model, candidate, place, scores in zip(
                models, candidates, places, found, strict=True
            ):
                if scores is not None:
                    model.solution = prepared.problem, fitted, place
                    if labels is not None:
                        model.labels = labels[fitted.models[place]]
                    scores[f"{part}_scores"] = self._score(part, prepared, model, candidate)
        times = {"fit_time": trained - start, "score_time": time.perf_counter() - trained}
        shared = {name: seconds / len(models) for name, seconds in times.items()}
        return [
            scores and scores | shared | {"fit_error": None, "on_engine": True} for scores in found
        ]

    def _score(self, part: str, prepared: _Prepared, model: _Answered, candidate: Candidate) -> Any:
        scoring, truth, rows = self._scoring, self._truth[part], self._parts[part]
        if scoring.plain_accuracy:
            return float(np.mean(model.labels == np.ravel(truth)))
        params = _check_method_params(scoring.X, scoring.score_params, rows)
        if _is_standard(scoring.scorer):
            return _score(model, prepared.inputs[part], truth, scoring.scorer, params)
        # The user's own scorer may look at anything, so it gets the real thing.
        svc = _informed(SVC, candidate, prepared)
        svc._adopt(*model.solution)
        step = fitted_like(last_step(candidate.estimator), svc, len(self._train))
        whole = with_last_step(prepared.pipeline, step)
        return _score(whole, _safe_indexing(scoring.X, rows), truth, scoring.scorer, params)
