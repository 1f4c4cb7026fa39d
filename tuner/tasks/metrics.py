"""What a job is tuned for: a built-in metric, one of scikit-learn's scorers, or a function."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import unknown
from tuner.stats import chances, errors
from tuner.stats.accuracy import METRICS as OF_MATRICES
from tuner.stats.accuracy import error_matrix

TITLES = {
    **{"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"},
    **{"f1_macro": "macro F1", "kappa": "kappa"},
    **{"roc_auc": "ROC AUC", "average_precision": "average precision", "log_loss": "log loss"},
    **{"rmse": "RMSE", "mae": "MAE", "r2": "R²"},
}
ALIASES = {
    **{"macro_f1": "f1_macro", "f1": "f1_macro", "overall_accuracy": "accuracy"},
    **{"auc": "roc_auc", "logloss": "log_loss", "r²": "r2"},
}
OF_QUANTITIES = re.compile(r"rmse|mae|r2|explained_variance|.*(error|deviance|pinball|tweedie).*")


@dataclass(frozen=True)
class Metric:
    """`y` holds class codes or quantities. `answers` hold the same, or probabilities."""

    name: str
    function: Callable[[Array, Array, Floats], float]  # of y, answers and weights
    negated: bool = False  # whether lower is better, so that a score is minus its value
    chances: bool = False  # whether its answers are probabilities
    losses: Callable[[Array, Array], Floats] | None = None  # by sample, if their mean decides it
    positive: Any = None  # the class that it is about, if there are two

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def sign(self) -> int:
        return -1 if self.negated else 1

    def score(self, y: Array, answers: Array, weights: Floats | None = None) -> float:
        """Higher is better."""
        return self.sign * self.function(
            y, answers, np.ones(len(y)) if weights is None else weights
        )

    def score_if_any(self, y: Array, answers: Array, weights: Floats | None = None) -> float:
        """NaN for a part of the samples that has no score, as one that lacks a class may."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.score(y, answers, weights)
        except (ValueError, ArithmeticError):
            return math.nan


def title_of(name: str) -> str:
    return TITLES.get(name, name)


def figure(value: float) -> str:
    """A metric's value, which for a quantity may be of any size."""
    if 0 < abs(value) < 0.001:
        return f"{value:.3g}"
    return f"{value:,.{4 if abs(value) < 10 else max(0, 5 - len(f'{abs(value):.0f}'))}f}"


def known_metric(written: str) -> str:
    word = re.sub(r"[ -]", "_", written.casefold())
    if (name := ALIASES.get(word, word)) not in TITLES:
        from sklearn.metrics import get_scorer_names

        if name not in (names := [*TITLES, *get_scorer_names()]):
            raise unknown("metric", written, names)
    return name


def is_for_quantities(name: str) -> bool:
    return bool(OF_QUANTITIES.fullmatch(name))


def positive_class(classes: Sequence[Any], y: Ints) -> int | None:
    """Of two classes, 1 or True if they are coded so, and else the rarer."""
    if len(classes) != 2:
        return None
    return 1 if classes[0] in (0, -1) else int((y == 1).sum() <= (y == 0).sum())


def _of_matrix(name: str, classes: int, y: Ints, labels: Ints, weights: Floats) -> float:
    return OF_MATRICES[name](error_matrix(y, labels.astype(np.int64), classes, weights))


def _log_loss(y: Ints, answers: Floats, weights: Floats) -> float:
    return float(np.average(chances.surprises(y, answers), weights=weights))


def _squares(y: Floats, answers: Floats) -> Floats:
    return np.square(answers - y)


def _distances(y: Floats, answers: Floats) -> Floats:
    return np.abs(answers - y)


def built_in(name: str, classes: Sequence[Any], positive: int | None) -> Metric:
    if name in OF_MATRICES:
        return Metric(name, partial(_of_matrix, name, len(classes)))
    if name in ("roc_auc", "average_precision"):
        function = partial(chances.against_the_rest, getattr(chances, name), positive)
        about = classes[positive] if positive is not None and name != "roc_auc" else None
        return Metric(name, function, chances=True, positive=about)
    if name == "log_loss":
        return Metric(name, _log_loss, negated=True, chances=True, losses=chances.surprises)
    losses = _distances if name == "mae" else _squares
    return Metric(name, getattr(errors, name), negated=name != "r2", losses=losses)
