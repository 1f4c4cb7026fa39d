"""The fifth stage: the best setting of each search, its model, and what that predicts."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError
from tuner.data.samples import Samples
from tuner.evaluation.training import Fit, Training
from tuner.job.data import Data
from tuner.job.plan import Plan
from tuner.job.searches import Search
from tuner.parallel.workers import Workers
from tuner.records.job import BASELINE, WEIGHT
from tuner.result.model import Model
from tuner.search.parameters import Setting
from tuner.search.space import setting_key


class Choice(NamedTuple):
    family: str
    params: Setting

    @property
    def key(self) -> Hashable:
        return self.family, setting_key(self.params)


def best_settings(plan: Plan, searches: Mapping[str, Search], fill: bool) -> dict[str, Choice]:
    """With `fill`, a search that found nothing keeps its family's default."""
    bests = {key: search.best for key, search in searches.items()}
    found = [search.spec for key, search in searches.items() if bests[key]]
    if not (bests[BASELINE] and any(s.strategy != BASELINE and not s.repeat for s in found)):
        lost = [search for key, search in searches.items() if not bests[key]]
        causes = [search.fault for search in lost if search.fault]
        causes += [f"The first, {t.params}: {t.error}" for s in lost for t in s.trials[:1]]
        cause = causes[0] if causes else "None was asked."
        raise InputError(f"No trial succeeded. {cause} Change the space or the strategy.")
    return {
        key: Choice(family, best.params if best else plan.baselines[family])
        for key, search in searches.items()
        if (family := search.spec.family) and ((best := bests[key]) or fill)
    }


def distinct_fits(
    plan: Plan, choices: Mapping[str, Choice], x: Floats, y: Ints, workers: Workers
) -> Iterator[tuple[Hashable, Fit]]:
    """Fits from nothing, one for each `Choice.key`."""
    for family, learner in plan.learners.items():
        settings = {c.key: c.params for c in choices.values() if c.family == family}
        training = Training(learner, x, y)
        yield from ((key, training.fit(setting, workers)) for key, setting in settings.items())


def fit_models(
    plan: Plan, choices: Mapping[str, Choice], data: Data, rows: Ints | slice, workers: Workers
) -> tuple[dict[str, Model], list[str]]:
    """The models of these rows, and notes on any that did not converge."""
    samples, models, notes = data.samples, {}, []
    fits = dict(distinct_fits(plan, choices, samples.x[rows], data.y[rows], workers))
    for name, choice in choices.items():
        preprocessing, classifier, converged = fits[choice.key]
        models[name] = Model(
            *choice, samples.features, samples.named, data.classes, preprocessing, classifier
        )
        if not converged:
            notes.append(f"{name}: the last fit stopped before it converged.")
    return models, notes


def predict(
    models: Mapping[str, Model], data: Data, test: Samples, threads: int | None
) -> pd.DataFrame:
    classes = np.array(data.assessed_classes, object)
    labels = {
        name: classes[model.on_threads(model.block_codes, test.x, threads)]
        for name, model in models.items()
    }
    weights = {} if test.weights is None else {WEIGHT: test.weights}
    samples = {"row": test.rows, "group": test.groups, "reference": test.labels}
    return pd.DataFrame(samples | labels | weights)
