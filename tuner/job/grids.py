"""Listed settings, fitted or cross-validated without a job, for studies that do so many times."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError, unknown
from tuner._common.validation import validated
from tuner.data.groups import with_copies_grouped
from tuner.data.samples import Samples, feature_matrix, from_arrays, usable
from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.judges import Judges
from tuner.evaluation.splits import make_folds
from tuner.evaluation.training import Learner, Training
from tuner.evaluation.units import by_path
from tuner.job.config.schema import LEAVE_ONE_OUT, Job
from tuner.job.config.space import family_space
from tuner.job.plan import budget_of, check_family, training_codes
from tuner.models.family import PathModels
from tuner.models.registry import get_family
from tuner.models.scaling import Scaler
from tuner.parallel.workers import Workers, map_rows
from tuner.search.parameters import Setting, setting_text
from tuner.search.strategies.grid import Grid
from tuner.search.trial import Trial

KEYS = ("model", "metric", "folds", "seed", "workers", "memory")
Lists = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _Task:
    job: Job
    learner: Learner
    settings: list[Setting]
    samples: Samples
    classes: list[Any]
    codes: Ints


def _settings(job: Job, learner: Learner, features: int) -> list[Setting]:
    family = learner.family
    for name in (name for part in job.space for name in part if name not in family.parameters):
        raise unknown("parameter", name, family.parameters)
    parts = [family.baseline(features) | part for part in job.space]
    space = family_space(job.model, learner, parts, features)
    if space.size == math.inf:
        raise InputError("A grid has lists of values. To search a range, use tuner.tune.")
    return Grid(space, budget=budget_of(job, space), seed=job.seed).ask()


def _task(samples: Samples, grid: Lists, scale: bool, options: Mapping[str, Any]) -> _Task:
    for key in options.keys() - set(KEYS):
        raise unknown("option", key, KEYS)
    job = validated(Job, {**options, "space": grid, "strategies": "grid"})
    if len(job.families) > 1:
        raise InputError("A grid is for one model. To compare several, use tuner.tune.")
    classes, codes = training_codes(samples)
    check_family(job, job.model, codes)
    learner = Learner(get_family(job.model), job.seed, scale=scale)
    learner.family.load()
    return _Task(job, learner, _settings(job, learner, samples.x.shape[1]), samples, classes, codes)


@cache
def _libraries() -> Any:
    """Looking for them takes longer than a small grid does."""
    return ThreadpoolController()


@contextmanager
def _workers(job: Job) -> Iterator[Workers]:
    with _libraries().limit(limits=1, user_api="blas"), Workers(job.workers, job.memory) as workers:
        yield workers


def cross_validate(
    X: Any, y: Any, grid: Lists, groups: Any = None, *, scale: bool = True, **options: Any
) -> list[Trial]:
    """A trial for each setting of the grid: `params`, `score` and `fold_scores`, as in a job.

    `grid` is a job's `space` with lists; what it leaves out is the baseline's. `options` are
    a job's `model`, `metric`, `folds`, `seed`, `workers` and `memory`.
    """
    task = _task(with_copies_grouped(from_arrays(X, y, groups)), grid, scale, options)
    job, rows, members = task.job, np.arange(len(task.codes)), task.samples.group_codes()
    folds = make_folds(task.codes, members, job.fold_count, job.seed)
    left_out = members if job.folds == LEAVE_ONE_OUT else None
    with _workers(job) as workers:
        judges = Judges(task.learner, rows, task.codes, folds, left_out)
        (trials,) = Evaluator(judges, task.samples.x, job.metric, workers).evaluate([task.settings])
    return trials


class Fits:
    """A model for each of `settings`."""

    def __init__(self, task: _Task, scaler: Scaler, paths: list[tuple[list[int], PathModels]]):
        self.settings, self.classes = task.settings, task.classes
        self._features, self._named = task.samples.features, task.samples.named
        self._scaler, self._paths, self._workers = scaler, paths, task.job.workers

    def _codes(self, x: Floats) -> Array:
        if not usable(x).all():
            raise InputError("X has empty cells. Leave those rows out.")
        codes, scaled = np.empty((len(self.settings), len(x)), np.uint8), self._scaler(x)
        for members, models in self._paths:
            for number, found in zip(members, models(scaled), strict=True):
                if found is None:
                    setting = setting_text(self.settings[number])
                    raise InputError(f"{setting} did not converge. Leave it out of the grid.")
                codes[number] = found
        return codes.T

    def predict(self, X: Any) -> Array:
        """(row, setting): the labels."""
        x = feature_matrix(X, self._features, self._named)
        labels: Array = np.array(self.classes)[map_rows(self._codes, x, self._workers)]
        return labels


def fit_grid(X: Any, y: Any, grid: Lists, *, scale: bool = True, **options: Any) -> Fits:
    """Fit every setting of the grid on all the samples. The rest is as for `cross_validate`."""
    task = _task(from_arrays(X, y), grid, scale, options)
    training = Training(task.learner, task.samples.x, task.codes)
    trainer = training.prepared(task.settings[0])[1]
    paths = by_path(task.settings, task.learner.path)
    with _workers(task.job) as workers:
        models = workers.map(trainer.fit_path, ([task.settings[n] for n in own] for own in paths))
        return Fits(task, training.scaler, list(zip(paths, models, strict=True)))
