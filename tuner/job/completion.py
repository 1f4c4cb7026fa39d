"""What the saved models learn from held-out samples: probabilities, and what is unusual."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError
from tuner.evaluation.splits import ALWAYS_TRAINS, fold_numbers, make_folds
from tuner.evaluation.training import Fit
from tuner.job.finalists import Choice, distinct_fits
from tuner.job.plan import Plan
from tuner.models.calibration import Calibration, pairs_of
from tuner.models.novelty import Novelty
from tuner.models.scaling import Scaler
from tuner.parallel.workers import Workers
from tuner.result.model import Model
from tuner.stats.labels import checked_weights, group_codes

DECISIONS_AT_ONCE, MOST_COUPLED, PROBES = 2**20, 5000, 100


def _novelty(plan: Plan, scaler: Scaler) -> Novelty:
    folds = plan.folds
    # After a split by pixel, every pixel that has no neighbour in training would seem unusual.
    if plan.survey and plan.samples.groups is None:
        polygons = group_codes(plan.survey.train.natural, len(plan.samples))
        with suppress(InputError):  # there may be too few to hold one out
            folds = make_folds(plan.codes, polygons, plan.job.fold_count, plan.job.seed)
    return Novelty.fit(scaler(plan.samples.x), plan.codes, folds, plan.job.seed)


def _rescaling(fit: Fit, saved: Model, x: Floats) -> tuple[Floats, Floats]:
    """For each pair, the factor and the shift that take a fold's decisions to the saved model's.

    Under a small C decisions grow with the samples, which would make the saved model too sure.
    Both have seen the samples `x`.
    """
    ours, theirs = (model.classifier.decide(model.scaler(x)) for model in (saved, fit))
    spread = theirs.std(axis=0)
    factor = np.divide(ours.std(axis=0), spread, np.ones(len(spread)), where=spread > 0)
    return factor, ours.mean(axis=0) - factor * theirs.mean(axis=0)


def complete(
    plan: Plan, models: Mapping[str, Model], workers: Workers
) -> tuple[dict[str, Model], dict[str, Ints]]:
    """The models as they are saved, and the codes that their settings give held-out samples."""
    x, codes, k = plan.samples.x, plan.codes, len(plan.classes)
    own_pairs = pairs_of(k)
    choices = {name: Choice(model.family, model.params) for name, model in models.items()}
    saved = {choices[name].key: model for name, model in models.items()}
    decisions = {choice.key: np.empty((len(x), k - 1)) for choice in choices.values()}
    predicted = {key: np.empty(len(x), np.int64) for key in decisions}

    # Samples that are never held out have to make do with a model that saw them.
    held = fold_numbers(plan.folds, len(x)) != ALWAYS_TRAINS
    unheld = np.flatnonzero(~held)
    # The power needs the decisions of all pairs, so it is fitted on a part of the samples.
    most = min(MOST_COUPLED, 4 * DECISIONS_AT_ONCE // k**2)
    drawn = np.sort(np.random.default_rng(plan.job.seed).permutation(np.flatnonzero(held))[:most])
    whole = {key: np.empty((len(drawn), k * (k - 1) // 2)) for key in decisions}

    def judge(key: Hashable, fit: Fit, factor: Floats, shift: Floats, rows: Ints) -> None:
        classifier, scaled = fit.classifier, fit.scaler(x[rows])
        values, kept = factor * classifier.decide(scaled) + shift, np.isin(rows, drawn)
        decisions[key][rows] = np.take_along_axis(values, own_pairs[codes[rows]], 1)
        whole[key][np.searchsorted(drawn, rows[kept])] = values[kept]
        predicted[key][rows] = classifier.predict(scaled)

    for fold in plan.folds:
        rows, unheld = np.concatenate([fold.test, unheld]), unheld[:0]
        parts = np.array_split(rows, max(workers.count, len(rows) * k**2 // DECISIONS_AT_ONCE))
        probes = x[fold.train[:: 1 + len(fold.train) // PROBES]]
        for key, fit in distinct_fits(plan, choices, x[fold.train], codes[fold.train], workers):
            list(workers.map(partial(judge, key, fit, *_rescaling(fit, saved[key], probes)), parts))

    weights = checked_weights(plan.samples.weights, len(x))

    def calibration(choice: Choice) -> Calibration:
        posterior = plan.learners[choice.family].family.posterior
        found = (
            Calibration.unchanged(k) if posterior else Calibration.fit(decisions[choice.key], codes)
        )
        found = found.for_weights(np.bincount(codes, weights) / np.bincount(codes))
        votes = predicted[choice.key][drawn]
        return found.with_power(whole[choice.key], k, votes, votes == codes[drawn], weights[drawn])

    distinct = {choice.key: choice for choice in choices.values()}
    calibrations = dict(zip(distinct, workers.map(calibration, distinct.values()), strict=True))
    scalers = {model.scaler.dropped: model.scaler for model in models.values()}
    novelties = {dropped: _novelty(plan, scaler) for dropped, scaler in scalers.items()}
    return {
        name: replace(
            model,
            calibration=calibrations[choices[name].key],
            novelty=novelties[model.scaler.dropped],
            scene=plan.survey.profile if plan.survey else None,
        )
        for name, model in models.items()
    }, {name: predicted[choice.key] for name, choice in choices.items()}
