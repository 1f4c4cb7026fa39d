"""Metrics that are not ours: scikit-learn's scorers, and users' functions."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError
from tuner.tasks.metrics import Metric, built_in

OURS = {
    metrics.roc_auc_score: "roc_auc",
    metrics.average_precision_score: "average_precision",
    metrics.log_loss: "log_loss",
}
BINARY = ("precision", "recall", "jaccard")  # scorers that are about one of two classes
TRIED = 2000  # samples on which a metric shows what it needs, and which way is better


class _NeedsChances(Exception):
    pass


class _NoSamples:
    """In the place of X, since the predictions have been made already."""

    def _refuse(self, *_: object, **__: object) -> Any:
        raise TypeError("a scorer may only pass X to the estimator's predict or predict_proba")

    __array__ = __getitem__ = __len__ = _refuse


class _Quantities(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    answers: Array

    def predict(self, X: Any) -> Array:
        return self.answers


class _Classes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    answers: Array
    classes_: Array

    def predict(self, X: Any) -> Array:
        return self.classes_[self.answers.argmax(axis=1) if self.answers.ndim > 1 else self.answers]

    def predict_proba(self, X: Any) -> Array:
        if self.answers.ndim == 1:
            raise _NeedsChances
        return self.answers


def _required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [p.name for p in parameters if p.kind in kinds and p.default is p.empty]


@dataclass(frozen=True)
class _Outside:
    """`function` takes (estimator, X, y), as a scorer does, or (y, predicted)."""

    function: Callable[..., float]
    labels: Array | None  # that stand for the codes

    def __call__(self, y: Array, answers: Array, weights: Floats) -> float:
        model = _Quantities() if self.labels is None else _Classes()
        model.answers, options = answers, {"sample_weight": weights} if np.ptp(weights) else {}
        if self.labels is not None:
            y, model.classes_ = self.labels[y], np.sort(self.labels)
            order = np.argsort(self.labels)
            model.answers = answers[:, order] if answers.ndim > 1 else np.argsort(order)[answers]
        if len(names := _required(self.function)) == 3:
            return float(self.function(model, _NoSamples(), y, **options))
        if len(names) == 2 and any(word in names[1] for word in ("prob", "score")):
            chances = model.predict_proba(None)
            return float(
                self.function(y, chances[:, 1] if chances.shape[1] == 2 else chances, **options)
            )
        return float(self.function(y, model.predict(None), **options))


def _directed(metric: Metric, y: Array, classes: int, weighted: bool) -> Metric:
    """Whether lower is better shows in what it gives for the right answers and for wrong ones."""
    y = y[np.unique([*np.unique(y, return_index=True)[1][:TRIED], *range(min(len(y), TRIED))])]
    right, wrong = y, (y + 1) % max(1, classes)
    if not classes:  # some metrics take no prediction of 0, so these are only nearly right
        right = y + 1e-3 * (y.mean() - y)
        wrong = np.random.default_rng(0).permutation(right) + y.std()
    weights = np.resize([1.0, 2.0], len(y)) if weighted else None
    try:
        answers = [np.eye(classes)[one] if metric.chances else one for one in (right, wrong)]
        best, worst = (metric.score(y, one, weights) for one in answers)
    except _NeedsChances:
        return _directed(replace(metric, chances=True), y, classes, weighted)
    except Exception as error:
        raise InputError(f"The metric {metric.name} fails on these labels: {error}") from error
    if not (best < worst or best > worst):
        raise InputError(
            f"The metric {metric.name} gives {best:g} for right answers and {worst:g} for wrong "
            "ones, so it cannot tell which is better."
        )
    return replace(metric, negated=best < worst)


def outside_metric(
    name: str, function: Any, classes: Sequence[Any], positive: int | None, y: Array, weighted: bool
) -> Metric:
    """`function` is the user's, or None for the scorer of that name."""
    if function is None:
        if name in BINARY and len(classes) > 2:
            raise InputError(
                f"The metric {name} is about one of two classes, and there are {len(classes)}. "
                f"Use {name}_macro or {name}_weighted."
            )
        # Codes serve any scorer, and those about one of two classes take 1 for it.
        labels = np.arange(len(classes))[:: -1 if positive == 0 else 1]
        about = classes[positive] if positive is not None and name in BINARY else None
        outside = _Outside(metrics.get_scorer(name), labels if classes else None)
        return _directed(Metric(name, outside, positive=about), y, len(classes), weighted)
    if ours := next((ours for known, ours in OURS.items() if known is function), None):
        return built_in(ours, classes, positive)
    outside = _Outside(function, np.array(classes) if classes else None)
    return _directed(Metric(name, outside), y, len(classes), weighted)
