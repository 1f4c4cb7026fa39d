"""A job's metric, and its values and tests on the assessed samples."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.errors import InputError
from tuner.job.config.schema import METRIC, Job
from tuner.job.data import Data
from tuner.records.job import WEIGHT, Score
from tuner.stats.accuracy import METRICS as OF_MATRICES
from tuner.stats.labels import checked_weights
from tuner.stats.mcnemar import Comparison, McNemar, all_pairs, compare_all
from tuner.stats.paired import (
    JACKKNIFE_BLOCKS,
    LOSS_BLOCKS,
    blocks_of,
    margin,
    paired_test,
    pseudo_values,
)
from tuner.tasks.metrics import TITLES, Metric, built_in, positive_class

CHANCES = "probabilities of "  # and then a model: a column of the predictions, if they are scored
BOUNDS = dict.fromkeys(["roc_auc", "average_precision"], (0.0, 1.0)) | {"r2": (-math.inf, 1.0)}
BOUNDS |= dict.fromkeys(["log_loss", "mae"], (0.0, math.inf))


def metric_of(job: Job, classes: Sequence[Any], y: Array, weighted: bool = False) -> Metric:
    name, function = str(job.metric), job.python_object(METRIC)
    positive = positive_class(classes, y)
    if function is None and name in TITLES:
        return built_in(name, classes, positive)
    from tuner.tasks.scorers import outside_metric  # which loads scikit-learn

    return outside_metric(name, function, classes, positive, y, weighted)


class Scoring:
    """`table` has the assessed samples' `reference` and `group`, and a column for each model."""

    def __init__(self, job: Job, data: Data, metric: Metric, table: pd.DataFrame) -> None:
        self._table, self._y, self.metric = table, table["reference"].to_numpy(), metric
        self._weights = checked_weights(table.get(WEIGHT), len(table))
        self._classes = pd.Index([], dtype=object)
        if data.classes:
            # A test set may have a broader legend, or classes that training lacks.
            names = list(dict.fromkeys([*data.assessed_classes, *pd.unique(self._y).tolist()]))
            self._classes = pd.Index(names, dtype=object)
            self._y = self._classes.get_indexer(pd.Index(self._y, dtype=object))
            self._merging = np.eye(len(names))[[*map(names.index, data.assessed_classes)]]
            self.metric = metric if names == data.classes else metric_of(job, names, self._y)
        self._of_matrix = METRIC not in job.from_python and metric.name in OF_MATRICES
        self._answers, self._pseudo = cache(self._read), cache(self._pseudo_values)

    def check(self) -> None:
        """Before the search, that there will be a score."""
        right = np.eye(len(self._classes))[self._y] if self.metric.chances else self._y
        if len(self._classes) and not math.isfinite(self.metric.score_if_any(self._y, right)):
            raise InputError(
                f"The assessed samples can have no {self.metric.title}, since they lack some "
                "classes. Label more of those, or choose another metric."
            )

    def _labels(self, name: str) -> Array:
        column = self._table[name]
        return (
            self._classes.get_indexer(pd.Index(column, dtype=object))
            if len(self._classes)
            else column.to_numpy()
        )

    def _read(self, name: str) -> Array:
        if self.metric.chances:
            return np.asarray(np.stack(list(self._table[CHANCES + name])) @ self._merging)
        return self._labels(name)

    def score(self, name: str) -> float:
        """Higher is better."""
        try:
            return self.metric.score(self._y, self._answers(name), self._weights)
        except Exception as error:
            raise InputError(
                f"The metric {self.metric.name} fails on what {name} predicts: {error}"
            ) from error

    def _pseudo_values(self, name: str) -> Floats:
        def score(rows: Mask) -> float:
            answers = self._answers(name)[rows]
            return self.metric.score_if_any(self._y[rows], answers, self._weights[rows])

        return pseudo_values(score, blocks_of(self._table["group"], len(self._y), JACKKNIFE_BLOCKS))

    def value(self, name: str, design_effect: float) -> Score:
        value = self.metric.sign * self.score(name)
        plain = self._of_matrix or self.metric.name == "rmse"
        if plain or (half := margin(self._pseudo(name), design_effect)) is None:
            return Score(value=value)
        low, high = BOUNDS.get(self.metric.name, (-math.inf, math.inf))
        return Score(value=value, interval=(max(low, value - half), min(high, value + half)))

    def _test(self, a: str, b: str) -> McNemar:
        y, lead = self._y, self.score(a) - self.score(b)
        first, second = self._labels(a), self._labels(b)
        closer = np.abs(second - y) - np.abs(first - y)
        ahead = (first == y).astype(float) - (second == y) if len(self._classes) else closer
        if losses := self.metric.losses:
            saved = self._weights * (losses(y, self._answers(b)) - losses(y, self._answers(a)))
            differences = np.bincount(blocks_of(self._table["group"], len(y), LOSS_BLOCKS), saved)
            return paired_test(differences.astype(float), lead, ahead, "exact")
        return paired_test(self._pseudo(a) - self._pseudo(b), lead, ahead, "jackknife")

    def comparisons(self, names: Sequence[str]) -> list[Comparison]:
        if not self._of_matrix:
            return all_pairs(names, self._test)
        table, labels = self._table, {name: self._table[name] for name in names}
        options: dict[str, Any] = {"weights": table.get(WEIGHT), "metric": self.metric.name}
        return compare_all(table["reference"], labels, table["group"], **options)
