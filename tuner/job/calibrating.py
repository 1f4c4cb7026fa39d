"""The sixth stage: what the saved models learn from held-out samples.

That is their probabilities, and what is unusual.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError
from tuner.evaluation.training import Fit
from tuner.job.config.schema import Job
from tuner.job.data import Data
from tuner.job.finalists import Choice, distinct_fits
from tuner.job.plan import Plan
from tuner.models.calibration import HeldOut
from tuner.models.novelty import Novelty
from tuner.parallel.workers import Workers
from tuner.result.model import Model
from tuner.stats.labels import checked_weights, group_codes
from tuner.tasks.splits import ALWAYS_TRAINS, Fold, fold_numbers
from tuner.tasks.task import TASKS

DECISIONS_AT_ONCE, MOST_COUPLED, PROBES = 2**20, 5000, 100


def _novelty(job: Job, data: Data, folds: list[Fold], model: Model) -> Novelty:
    # After a split by pixel, every pixel that has no neighbour in training would seem unusual.
    if data.survey and data.samples.groups is None:
        polygons = group_codes(data.survey.train.natural, len(data.y))
        with suppress(InputError):  # there may be too few to hold one out
            folds = TASKS[job.task]().folds(data.y, polygons, job.fold_count, job.seed)
    return Novelty.fit(model.steps(data.samples.x), data.y, folds, job.seed)


def _rescaling(fit: Fit, saved: Model, x: Floats) -> tuple[Floats, Floats]:
    """For each pair, the factor and the shift that take a fold's decisions to the saved model's.

    Under a small C decisions grow with the samples, which would make the saved model too sure.
    Both have seen the samples `x`.
    """
    ours, theirs = (model.classifier.decide(model.preprocessing(x)) for model in (saved, fit))
    spread = theirs.std(axis=0)
    factor = np.divide(ours.std(axis=0), spread, np.ones(len(spread)), where=spread > 0)
    return factor, ours.mean(axis=0) - factor * theirs.mean(axis=0)


def calibrate(
    job: Job,
    data: Data,
    plan: Plan,
    folds: list[Fold],
    choices: Mapping[str, Choice],
    models: Mapping[str, Model],
    workers: Workers,
) -> tuple[dict[str, Model], dict[str, Ints]]:
    """The models as they are saved, and the codes that their settings give held-out samples."""
    x, y, k = data.samples.x, data.y, len(data.classes)
    distinct = {choice.key: models[name] for name, choice in choices.items()}
    # Samples that are never held out have to make do with a model that saw them.
    assessed = fold_numbers(folds, len(x)) != ALWAYS_TRAINS
    unheld, weights = np.flatnonzero(~assessed), checked_weights(data.samples.weights, len(x))
    order = np.random.default_rng(job.seed).permutation(np.flatnonzero(assessed))
    drawn = np.sort(order[: min(MOST_COUPLED, 4 * DECISIONS_AT_ONCE // k**2)])
    held = {key: HeldOut(y, weights, drawn) for key in distinct}

    def record(key: Hashable, fit: Fit, factor: Floats, shift: Floats, rows: Ints) -> None:
        classifier, inputs = fit.classifier, fit.preprocessing(x[rows])
        held[key].add(rows, factor * classifier.decide(inputs) + shift, classifier.predict(inputs))

    for fold in folds:
        rows, unheld = np.concatenate([fold.test, unheld]), unheld[:0]
        count = max(workers.count, len(rows) * k**2 // DECISIONS_AT_ONCE)
        parts = np.array_split(rows, min(count, len(rows)))
        probes = x[fold.train[:: 1 + len(fold.train) // PROBES]]
        fits = distinct_fits(plan, choices.values(), x[fold.train], y[fold.train], workers)
        for key, fit in fits:
            rescaling = _rescaling(fit, distinct[key], probes)
            list(workers.map(partial(record, key, fit, *rescaling), parts))

    def completed(key: Hashable) -> Model:
        model = distinct[key]
        return replace(
            model,
            calibration=plan.learners[model.family].family.calibrate(held[key]),
            novelty=novelties[inputs[key]],
            scene=data.survey.profile if data.survey else None,
            typical=x.mean(axis=0).tolist(),
        )

    inputs = {key: plan.learners[m.family].for_steps(m.params) for key, m in distinct.items()}
    alike = {inputs[key]: model for key, model in distinct.items()}
    novelties = {values: _novelty(job, data, folds, model) for values, model in alike.items()}
    saved = dict(zip(distinct, workers.map(completed, distinct), strict=True))
    return (
        {name: saved[choice.key] for name, choice in choices.items()},
        {name: held[choice.key].votes for name, choice in choices.items()},
    )
