"""Listed settings, fitted or cross-validated without a job, for studies that do so many times."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError, unknown
from tuner._common.keywords import given, known_keywords
from tuner._common.validation import validated
from tuner.data.categories import Categories
from tuner.data.frames import feature_matrix, from_arrays
from tuner.data.leaks import ready
from tuner.data.samples import Samples, usable
from tuner.evaluation.crossvalidation import CrossValidation, by_path
from tuner.evaluation.training import Learner, Training
from tuner.job.api import SpaceKey
from tuner.job.config.preset import for_task
from tuner.job.config.schema import USUAL_FOLDS, Job
from tuner.job.config.space import family_space
from tuner.job.data import Data, checked_data
from tuner.job.plan import budget_of, learner_of, width_of
from tuner.job.scoring import metric_of
from tuner.job.searches import model_folds
from tuner.job.splits import subset
from tuner.models.family import PathModels, is_import_path
from tuner.parallel.memory import DEFAULT_MEMORY
from tuner.parallel.workers import Workers, map_rows
from tuner.preprocessing.builtin import ENCODE, STANDARDISE
from tuner.preprocessing.step import Preprocessing
from tuner.search.parameters import Setting, setting_text
from tuner.search.strategies.grid import Grid
from tuner.search.trial import Trial
from tuner.tasks.metrics import is_for_quantities, known_metric


def _planned(
    samples: Samples, grid: SpaceKey, scale: bool, keys: Mapping[str, Any]
) -> tuple[Job, Data, Learner, list[Setting]]:
    steps = [STANDARDISE] * scale
    job = validated(Job, {**keys, "space": grid, "strategies": "grid", "preprocessing": steps})
    job = for_task(job, samples.continuous)
    if len(job.families) > 1 or is_import_path(job.model):
        raise InputError("A grid is for one model of tuner's. For any others, use tuner.tune.")
    learner = learner_of(job, job.model, data := checked_data(job, samples))
    family, features = learner.family, width_of(learner, data)
    for name in (name for part in job.space for name in part if name not in family.parameters):
        raise unknown("parameter", name, family.parameters)
    parts = [family.baseline(features) | part for part in job.space]
    space = family_space(job.model, {job.model: learner}, parts, features)
    if space.size == math.inf:
        raise InputError("A grid has lists of values. To search a range, use tuner.tune.")
    family.load()
    return job, data, learner, Grid(space, budget=budget_of(job, space), seed=job.seed).ask()


@cache
def _libraries() -> Any:
    """Looking for them takes longer than a small grid does."""
    return ThreadpoolController()


@contextmanager
def _workers(job: Job) -> Iterator[Workers]:
    with _libraries().limit(limits=1, user_api="blas"), Workers(job.workers, job.memory) as workers:
        yield workers


@known_keywords()
def cross_validate(
    X: Any,
    y: Any,
    grid: SpaceKey,
    groups: Any = None,
    *,
    scale: bool = True,
    model: str = "svm",
    metric: str = "accuracy",
    folds: int | Literal["loo"] = USUAL_FOLDS,
    seed: int = 0,
    workers: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
) -> list[Trial]:
    """Cross-validate every setting of a grid, without a job's baseline, report or tracking.

    The other keywords are keys of a job.

    Args:
        X: An array or a data frame with a row for each sample.
        y: Each sample's label.
        grid: A list of values for each parameter. One that it leaves out keeps its untuned value.
        groups: An id for each sample. No fold divides a group.
        scale: Whether the features are standardised inside each fold.

    Returns:
        A trial for each setting, with its `params`, `score` and `fold_scores`.
    """
    keys = given(locals(), "X", "y", "grid", "groups", "scale")
    samples = from_arrays(X, y, groups, continuous=is_for_quantities(known_metric(metric)))
    job, data, learner, settings = _planned(ready(samples)[0], grid, scale, keys)
    with _workers(job) as pool:
        held = model_folds(job, learner, metric_of(job, data.classes, data.y), subset(job, data))
        return next(CrossValidation(held, data.samples.x, pool).evaluate([settings]))


@dataclass(frozen=True)
class Fits:
    """A model for each of `settings`."""

    settings: list[Setting]
    classes: list[Any]
    _features: tuple[list[str], bool, Categories]  # as `feature_matrix` takes them
    _preprocessing: Preprocessing
    _paths: list[tuple[list[int], PathModels]]
    _workers: int | None

    def _codes(self, x: Floats) -> Array:
        if ENCODE not in self._preprocessing.transforms and not usable(x).all():
            raise InputError("X has empty cells. Leave those rows out.")
        codes, inputs = np.empty((len(self.settings), len(x)), np.uint8), self._preprocessing(x)
        for members, models in self._paths:
            for number, found in zip(members, models(inputs), strict=True):
                if found is None:
                    setting = setting_text(self.settings[number])
                    raise InputError(f"{setting} did not converge. Leave it out of the grid.")
                codes[number] = found
        return codes.T

    def predict(self, X: Any) -> Array:
        """(row, setting): the labels."""
        codes = map_rows(self._codes, feature_matrix(X, *self._features), self._workers)
        return np.asarray(np.array(self.classes)[codes])


@known_keywords(idle=("metric", "folds"))
def fit_grid(
    X: Any,
    y: Any,
    grid: SpaceKey,
    *,
    scale: bool = True,
    model: str = "svm",
    seed: int = 0,
    workers: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
) -> Fits:
    """Fit every setting of a grid on all the samples.

    The other keywords are keys of a job.

    Args:
        X: An array or a data frame with a row for each sample.
        y: Each sample's class.
        grid: A list of values for each parameter. One that it leaves out keeps its untuned value.
        scale: Whether the features are standardised.

    Returns:
        An object with the `settings`, whose `predict(X)` gives a column of labels for each.
    """
    keys = given(locals(), "X", "y", "grid", "scale")
    job, data, learner, settings = _planned(samples := from_arrays(X, y), grid, scale, keys)
    preprocessing, trainer, _ = Training(learner, samples.x, data.y).prepared(settings[0])
    paths = by_path(settings, learner.path)
    with _workers(job) as pool:
        models = pool.map(trainer.fit_path, ([settings[n] for n in path] for path in paths))
        fitted = list(zip(paths, models, strict=True))
    features = samples.features, samples.named, samples.categories
    return Fits(settings, data.classes, features, preprocessing, fitted, job.workers)
