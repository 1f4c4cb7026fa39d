"""Candidates that end in an SVC or SVR, cross-validated on the engine a whole path at a time."""

import threading
import time
from collections.abc import Hashable, Mapping
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from tuner._common.arrays import Array, Floats, Ints
from tuner.evaluation.crossvalidation import Outcome
from tuner.models.svm.base import ENDLESS_C, BaseSVM
from tuner.models.svm.estimator import SVC
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.parameters import PRECOMPUTED
from tuner.models.svm.platt import Calibrations
from tuner.models.svm.regressor import SVR
from tuner.models.svm.sklearn_svc import PARAMETERS, equivalent
from tuner.models.svm.training import Fitted, Problem, path_of
from tuner.search.parameters import Setting
from tuner.searchcv.answers import Answered, AnsweredSVC, AnsweredSVR, Outputs, usual_score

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
    svm: BaseSVM  # stands in for its last step
    data: Hashable  # equal for candidates whose last steps train on the same numbers and weights

    @property
    def path(self) -> Hashable:
        svm = self.svm
        plain = svm.kernel == "linear" or svm._given_values
        shape = () if plain else (svm.kernel, svm.gamma, svm.degree, svm.coef0)
        # No solution is a good start for an infinite C.
        return self.data, shape, svm.tol, svm.C >= ENDLESS_C


def configured(estimator: Any, setting: Setting) -> Any:
    return clone(estimator).set_params(**clone(setting, safe=False))


def to_candidate(estimator: Any, setting: Setting) -> Candidate | None:
    """None unless the engine gives this candidate's own answers."""
    prefix, last = step_prefix(estimator), last_step(estimator)
    names = {prefix + name: name for name in PARAMETERS.get(type(last), ())}
    if setting.keys() <= names.keys():  # the usual case, which needs no clone of every step
        last = copy(last)
        vars(last).update({names[key]: value for key, value in setting.items()})
        applied = with_last_step(estimator, last)
    else:
        applied = configured(estimator, setting)
    svm = equivalent(last_step(applied))
    if svm is None:
        return None
    earlier = tuple(
        (key, repr(value) if isinstance(value, str | int | float | None) else id(value))
        for key, value in sorted(setting.items())
        if not f"{key}__".startswith(step_prefix(applied))
    )
    # These kernels have a form or an order of the samples to themselves.
    kernel = id(svm.kernel) if callable(svm.kernel) else svm.kernel
    form = kernel if callable(svm.kernel) or kernel in ("linear", PRECOMPUTED) else None
    weights = repr(getattr(svm, "class_weight", None))
    return Candidate(applied, svm, (earlier, type(svm).__name__, form, weights))


def _rows(values: Any, rows: Ints) -> Any:
    if isinstance(values, list | tuple):
        return [values[row] for row in rows]
    return getattr(values, "iloc", values)[rows]


@dataclass(frozen=True)
class _Prepared:
    data: Hashable
    earlier: Any  # the pipeline's steps, fitted
    svm: BaseSVM  # knows the classes and features
    problem: Problem
    inputs: dict[str, Any]  # of the last step, for each part that is scored
    truth: dict[str, Any]


def _informed(candidate: Candidate, prepared: _Prepared, answered: bool) -> BaseSVM:
    """The candidate's last step, knowing the classes and features as if it had seen the data."""
    kinds = (SVC, AnsweredSVC) if isinstance(candidate.svm, SVC) else (SVR, AnsweredSVR)
    model: BaseSVM = kinds[answered]()
    model.__dict__.update(vars(prepared.svm) | vars(candidate.svm) | {"n_jobs": 1})
    return model


def _solved(kernel: Kernel, stops: Floats, tolerance: float, problem: Problem) -> Fitted:
    fitted = problem.fit_path(kernel, stops, tolerance)
    if not fitted.converged.all():
        raise NotImplementedError("The estimator itself takes a solve that did not converge.")
    return fitted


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
    usual: set[type]  # the kinds of last step whose `usual_score` the scorer gives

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

    def _part(self, X: Any, fold: int, part: str, candidate: Candidate) -> Any:
        rows = self.splits[fold]
        if not get_tags(candidate.estimator).input_tags.pairwise:
            return _rows(X, rows[part])
        if np.shape(X) != (len(self.y),) * 2 or not isinstance(X, np.ndarray):
            raise NotImplementedError("The engine takes kernel values as a square array.")
        return X[np.ix_(rows[part], rows["train"])]

    def _prepare(self, X: Any, fold: int, candidate: Candidate) -> _Prepared:
        svm, rows = copy(candidate.svm), self.splits[fold]
        x, y = self._part(X, fold, "train", candidate), _rows(self.y, rows["train"])
        earlier, x = with_earlier_steps_fitted(candidate.estimator, x, y)
        weights = None if self.weights is None else self.weights[rows["train"]]
        problem, inputs = svm._problem(x, y, weights), {}
        for part in self.parts:
            values = self._part(X, fold, part, candidate)
            inputs[part] = svm._inputs(values if earlier is None else earlier.transform(values))
        truth = {part: _rows(self.y, rows[part]) for part in self.parts}
        return _Prepared(candidate.data, earlier, svm, problem, inputs, truth)

    def _score_path(self, X: Any, fold: int, path: list[Candidate]) -> list[FoldScores | None]:
        start = time.perf_counter()
        with self._preparing[fold]:
            if fold not in self._last or self._last[fold].data != path[0].data:
                self._last[fold] = self._prepare(X, fold, path[0])
            prepared = self._last[fold]
        problem, models = prepared.problem, [_informed(c, prepared, self.standard) for c in path]
        stops, places = path_of(*zip(*(model._stop() for model in models), strict=True))
        kernel, tolerance = models[0]._kernel(), models[0].tol
        fitted = problem.fit_path(kernel, stops, tolerance)
        trained = time.perf_counter()

        solve = partial(_solved, kernel, stops[fitted.converged], tolerance)
        calibrations: dict[int, Calibrations] = {}
        for model, place in zip(models, places, strict=True):
            if isinstance(model, SVC) and model.probability:
                waiting = Calibrations(problem, solve, seed := model._seed())
                model._calibrations, model._place = calibrations.setdefault(seed, waiting), place

        found: dict[int, FoldScores] = {n: {} for n, c in enumerate(places) if fitted.converged[c]}
        for part, x in prepared.inputs.items():
            outputs = Outputs(fitted.machine, x)
            for number, scores in found.items():
                model = models[number]
                if isinstance(model, Answered):
                    model.outputs, model.number = outputs, fitted.models[places[number]]
                else:  # the user's own scorer may look at anything, so it gets the whole pipeline
                    model._adopt(problem, fitted, places[number])
                    model = with_last_step(prepared.earlier, model)
                    x = self._part(X, fold, part, path[number])
                figures = self._score(model, x, prepared.truth[part], self.splits[fold][part])
                scores |= {f"{part}_{name}": float(value) for name, value in figures.items()}
        times = {"fit_time": trained - start, "score_time": time.perf_counter() - trained}
        shared = {name: seconds / len(path) for name, seconds in times.items()}
        return [shared | found[number] if number in found else None for number in range(len(path))]

    def _score(self, model: Any, x: Any, truth: Any, rows: Ints) -> Mapping[str, Any]:
        if type(model) in self.usual:
            return {"score": usual_score(model, truth)}
        params = {
            name: _rows(values, rows) if np.shape(values)[:1] == (len(self.y),) else values
            for name, values in self.score_params.items()
        }
        figures = self.scorer(model, x, truth, **params)
        return figures if isinstance(figures, dict) else {"score": figures}
