"""What the saved models learn from held-out samples: probabilities, and what is unusual."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tuner.arrays import Floats, Ints
from tuner.errors import InputError
from tuner.evaluation.splits import ALWAYS_TRAINS, fold_numbers, make_folds
from tuner.job.plan import Plan
from tuner.models.calibration import Calibration, pairs_of
from tuner.models.family import Classifier
from tuner.models.novelty import Novelty
from tuner.models.scaling import Scaler
from tuner.result.model import Model
from tuner.search.space import setting_key
from tuner.stats.labels import group_codes
from tuner.workers import Workers

DECISIONS_AT_ONCE = 2**20


def _novelty(plan: Plan, scaler: Scaler) -> Novelty:
    folds = plan.folds
    # After a split by pixel, every pixel that has no neighbour in training would seem unusual.
    if plan.survey and plan.samples.groups is None:
        polygons = group_codes(plan.survey.train.natural, len(plan.samples))
        with suppress(InputError):  # there may be too few to hold one out
            folds = make_folds(plan.codes, polygons, plan.job.folds, plan.job.seed)
    return Novelty.fit(scaler(plan.samples.x), plan.codes, folds, plan.job.seed)


def complete(
    plan: Plan, models: Mapping[str, Model], workers: Workers
) -> tuple[dict[str, Model], dict[str, Ints]]:
    """The models as they are saved, and the codes that their settings give held-out samples."""
    x, codes, k = plan.samples.x, plan.codes, len(plan.classes)
    own_pairs = pairs_of(k)
    settings = {setting_key(model.params): model.params for model in models.values()}
    decisions = {key: np.empty((len(x), k - 1)) for key in settings}
    predicted = {key: np.empty(len(x), np.int64) for key in settings}

    def judge(classifier: Classifier, scaler: Scaler, rows: Ints) -> tuple[Ints, Floats]:
        scaled = scaler(x[rows])
        values = np.take_along_axis(classifier.decide(scaled), own_pairs[codes[rows]], 1)
        return classifier.predict(scaled), values

    # Samples that are never held out have to make do with a model that saw them.
    unheld = np.flatnonzero(fold_numbers(plan.folds, len(x)) == ALWAYS_TRAINS)
    for fold in plan.folds:
        scaler = Scaler.fit(x[fold.train], plan.samples.components)
        trainer = plan.family.trainer(scaler(x[fold.train]), codes[fold.train])
        rows, unheld = np.concatenate([fold.test, unheld]), unheld[:0]
        parts = np.array_split(rows, max(workers.count, len(rows) * k**2 // DECISIONS_AT_ONCE))
        for key, setting in settings.items():
            work = partial(judge, trainer.fit(setting, workers)[0], scaler)
            for part, found in zip(parts, workers.map(work, parts), strict=True):
                predicted[key][part], decisions[key][part] = found

    fitted = workers.map(partial(Calibration.fit, codes=codes), decisions.values())
    calibrations = dict(zip(settings, fitted, strict=True))
    scene = plan.survey.profile if plan.survey else None
    novelty = _novelty(plan, next(iter(models.values())).scaler)
    keys = {name: setting_key(model.params) for name, model in models.items()}
    return {
        name: replace(models[name], calibration=calibrations[key], scene=scene, novelty=novelty)
        for name, key in keys.items()
    }, {name: predicted[key] for name, key in keys.items()}
