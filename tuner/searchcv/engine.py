"""Candidates that end in an SVC, cross-validated on the engine a whole C path at a time."""

import threading
import time
from collections.abc import Hashable, Mapping
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from tuner._common.arrays import Array, Floats, Ints
from tuner.evaluation.crossvalidation import Outcome
from tuner.models.svm.estimator import SVC
from tuner.models.svm.sklearn_svc import SHARED, equivalent
from tuner.models.svm.training import Fitted, Problem, path_of
from tuner.search.parameters import Setting

FoldScores = dict[str, float]  # fit_time, score_time, and test_ and train_ for each metric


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


def _rows(values: Any, rows: Ints) -> Any:
    if isinstance(values, list | tuple):
        return [values[row] for row in rows]
    return getattr(values, "iloc", values)[rows]


@dataclass(frozen=True)
class _Prepared:
    data: Hashable
    earlier: Any  # the pipeline's steps, fitted
    svc: SVC  # knows the classes and features
    problem: Problem
    inputs: dict[str, Floats]  # of the last step, for each part that is scored
    truth: dict[str, Any]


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
        return np.asarray(X)


def _informed[S: SVC](kind: type[S], candidate: Candidate, prepared: _Prepared) -> S:
    """The candidate's SVC, knowing the classes and features as if it had seen the data."""
    model = kind()
    model.__dict__.update(vars(prepared.svc) | vars(candidate.svc) | {"n_jobs": 1})
    return model


@dataclass
class EngineFolds:
    """Each fold keeps the data that it last prepared, since like candidates come together."""

    splits: list[dict[str, Ints]]  # the rows that train and test
    y: Any
    weights: Array | None  # for the fit
    scorer: Any
    score_params: Mapping[str, Any]
    parts: tuple[str, ...]  # test, and perhaps train
    standard: bool  # whether the scorer only asks for the estimator's output
    plain_accuracy: bool  # which takes a hundredth of a scorer's time to count here

    def __post_init__(self) -> None:
        self._last: dict[int, _Prepared] = {}
        self._preparing = [threading.Lock() for _ in self.splits]
        # What the caller's thread has set: scikit-learn's options, and such as np.errstate.
        self._config, self._context = get_config(), copy_context()

    def __len__(self) -> int:
        return len(self.splits)

    def path(self, setting: Candidate) -> Hashable:
        return setting.path

    def trial(self, setting: Candidate, outcomes: list[Outcome]) -> list[Any]:
        """For each fold its scores, or None if it did not converge, or an exception."""
        return [outcome.value for outcome in outcomes]

    def score_path(self, x: Any, fold: int, settings: list[Candidate]) -> list[FoldScores | None]:
        with config_context(**self._config):
            return self._context.copy().run(self._score_path, x, fold, settings)

    def _prepare(self, X: Any, fold: int, candidate: Candidate) -> _Prepared:
        svc, rows = copy(candidate.svc), self.splits[fold]
        y = _rows(self.y, rows["train"])
        earlier, x = with_earlier_steps_fitted(candidate.estimator, _rows(X, rows["train"]), y)
        weights = None if self.weights is None else self.weights[rows["train"]]
        if issparse(x) or (weights is not None and (weights < 0).any()):
            raise NotImplementedError("The engine takes neither sparse input nor negative weights.")
        problem, inputs = svc._problem(x, y, weights), {}
        for part in self.parts:
            values = _rows(X, rows[part])
            inputs[part] = svc._checked(values if earlier is None else earlier.transform(values))
        truth = {part: _rows(self.y, rows[part]) for part in self.parts}
        return _Prepared(candidate.data, earlier, svc, problem, inputs, truth)

    def _score_path(self, X: Any, fold: int, path: list[Candidate]) -> list[FoldScores | None]:
        start = time.perf_counter()
        with self._preparing[fold]:
            if fold not in self._last or self._last[fold].data != path[0].data:
                self._last[fold] = self._prepare(X, fold, path[0])
            prepared = self._last[fold]
        models = [_informed(_Answered if self.standard else SVC, one, prepared) for one in path]
        values, places = path_of([float(model.C) for model in models])
        fitted = prepared.problem.fit_path(models[0]._kernel(), values, models[0].tol)
        trained = time.perf_counter()

        found: dict[int, FoldScores] = {n: {} for n, c in enumerate(places) if fitted.converged[c]}
        for part, x in prepared.inputs.items():
            labels = prepared.svc.classes_[fitted.machine.predict(x) if self.standard else []]
            for number, scores in found.items():
                model, solution = models[number], (prepared.problem, fitted, places[number])
                if isinstance(model, _Answered):
                    model.solution, model.labels = solution, labels[fitted.models[places[number]]]
                else:  # the user's own scorer may look at anything, so it gets the whole pipeline
                    model._adopt(*solution)
                    model = with_last_step(prepared.earlier, model)
                    x = _rows(X, self.splits[fold][part])
                figures = self._score(model, x, prepared.truth[part], self.splits[fold][part])
                scores |= {f"{part}_{name}": float(value) for name, value in figures.items()}
        times = {"fit_time": trained - start, "score_time": time.perf_counter() - trained}
        shared = {name: seconds / len(path) for name, seconds in times.items()}
        return [shared | found[number] if number in found else None for number in range(len(path))]

    def _score(self, model: Any, x: Any, truth: Any, rows: Ints) -> Mapping[str, Any]:
        if self.plain_accuracy:
            return {"score": np.mean(model.labels == np.ravel(truth))}
        params = {
            name: _rows(values, rows) if np.shape(values)[:1] == (len(self.y),) else values
            for name, values in self.score_params.items()
        }
        figures = self.scorer(model, x, truth, **params)
        return figures if isinstance(figures, dict) else {"score": figures}
