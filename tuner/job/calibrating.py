"""The sixth stage: what the saved models learn from held-out samples.

That is their probabilities or their intervals, and what is unusual.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.data.quantities import as_codes
from tuner.evaluation.folds import Subset
from tuner.evaluation.training import Fit
from tuner.job.config.schema import Job
from tuner.job.data import Data
from tuner.job.fitting import Choice, Fitter
from tuner.job.plan import Plan
from tuner.job.splits import Splits
from tuner.models.family import Classifier
from tuner.models.intervals import Intervals
from tuner.models.novelty import Novelty
from tuner.parallel.workers import Workers
from tuner.result.model import Model
from tuner.stats.labels import group_codes
from tuner.tasks.splits import Fold

DECISIONS_AT_ONCE, PROBES = 2**20, 100


def _novelty(job: Job, data: Data, splits: Splits, model: Model) -> Novelty:
    folds, rows = splits.folds, np.union1d(*splits.widest) if splits.thinned else slice(None)
    if isinstance(rows, np.ndarray):
        folds = [Fold(*(np.searchsorted(rows, side) for side in splits.widest))]
    # After a split by pixel, every pixel that has no neighbour in training would seem unusual.
    if data.survey and data.samples.groups is None:
        polygons = group_codes(data.survey.train.natural, len(data.y))[rows]
        with suppress(InputError):  # there may be too few to hold one out
            folds = data.task.folds(data.y[rows], polygons, job.fold_count, job.seed)
    x = model.steps(data.samples.filled[rows])
    return Novelty.fit(x, as_codes(data.y[rows]), folds, job.seed)


def _rescaling(fit: Fit, saved: Model, x: Floats) -> tuple[Floats, Floats]:
    """For each pair, the factor and the shift that take a fold's decisions to the saved model's.

    Under a small C decisions grow with the samples, which would make the saved model too sure.
    Both have seen the samples `x`.
    """
    ours = saved.classifier.decide(saved.preprocessing(x))
    theirs = cast(Classifier, fit.predictor).decide(fit.preprocessing(x))
    spread = theirs.std(axis=0)
    factor = np.divide(ours.std(axis=0), spread, np.ones(len(spread)), where=spread > 0)
    return factor, ours.mean(axis=0) - factor * theirs.mean(axis=0)


def _fold_fits(
    fitter: Fitter, trains: Sequence[Ints], choices: Collection[Choice], workers: Workers
) -> Iterator[dict[Hashable, Fit]]:
    if len(trains) == 1:
        return iter([fitter(choices, trains[0], workers)])
    return workers.stream(lambda rows: fitter(choices, rows, None), trains)


def calibrate(
    fitter: Fitter,
    seen: Subset,
    trains: Sequence[Ints],
    choices: Mapping[str, Choice],
    models: Mapping[str, Model],
    workers: Workers,
) -> tuple[dict[str, Model], dict[str, Array]]:
    """The models with their probabilities or intervals, from the `seen` samples.

    `trains` has the job's rows that train for each of their folds. With the models comes what
    their settings say of each of those samples when it is held out.
    """
    plan, data = fitter.plan, fitter.data
    x, distinct = data.samples.x, {choice.key: models[name] for name, choice in choices.items()}
    answers = {key: np.empty_like(seen.y) for key in distinct}
    held = {
        key: seen.held_out(plan.learners[one.family].seed)
        for key, one in distinct.items()
        if data.classes
    }

    def record(key: Hashable, fit: Fit, rescaling: Sequence[Floats], rows: Ints) -> None:
        inputs = fit.preprocessing(x[seen.rows[rows]])
        answers[key][rows] = fit.predictor.predict(inputs)
        if rescaling:
            decisions = rescaling[0] * cast(Classifier, fit.predictor).decide(inputs) + rescaling[1]
            held[key].add(rows, decisions, answers[key][rows])

    found = _fold_fits(fitter, trains, choices.values(), workers)
    for fits, train, rows in zip(found, trains, seen.calibrating, strict=True):
        count = max(workers.count, len(rows) * len(data.classes) ** 2 // DECISIONS_AT_ONCE)
        parts, probes = (
            np.array_split(rows, min(count, len(rows))),
            x[train[:: 1 + len(train) // PROBES]],
        )
        for key, fit in fits.items():
            rescaling = _rescaling(fit, distinct[key], probes) if held else ()
            list(workers.map(partial(record, key, fit, rescaling), parts))

    def learnt(key: Hashable) -> dict[str, Any]:
        if not held:
            return {"intervals": Intervals.fit(seen.y[seen.held], answers[key][seen.held])}
        made = plan.learners[distinct[key].family].family.calibrate(held[key])
        return {"calibration": made and replace(made, leads=plan.metric.chances)}

    lessons = dict(zip(distinct, workers.map(learnt, distinct), strict=True))
    return (
        {name: replace(models[name], **lessons[choice.key]) for name, choice in choices.items()},
        {name: answers[choice.key] for name, choice in choices.items()},
    )


def with_novelty(
    job: Job, data: Data, plan: Plan, splits: Splits, models: Mapping[str, Model]
) -> dict[str, Model]:
    """And with what they must know of the scene."""
    inputs = {name: plan.learners[m.family].for_steps(m.params) for name, m in models.items()}
    keys = {name: (*models[name].steps.transforms, values) for name, values in inputs.items()}
    alike = {keys[name]: model for name, model in models.items()}
    novelties = {key: _novelty(job, data, splits, model) for key, model in alike.items()}
    scene = data.survey.profile if data.survey else None
    return {
        name: replace(m, novelty=novelties[keys[name]], scene=scene) for name, m in models.items()
    }
