"""The fifth stage: the best setting of each search, its model, and what that predicts."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError
from tuner.data.samples import Samples
from tuner.evaluation.training import Fit, Training
from tuner.evaluation.vote import Member, Vote
from tuner.geo.features.context import Smoothing
from tuner.job.data import Data
from tuner.job.plan import Plan
from tuner.job.searches import Search, best_of
from tuner.models.svm.classifier import KernelClassifier
from tuner.parallel.workers import Workers
from tuner.preprocessing.builtin import WINDOW
from tuner.preprocessing.step import Preprocessing
from tuner.records.job import BASELINE, WEIGHT
from tuner.result.model import Model
from tuner.search.parameters import Setting
from tuner.search.space import setting_key


class Choice(NamedTuple):
    family: str
    params: Setting  # a vote's are its first member's
    members: Sequence[Setting] = ()  # of a vote, as is the rest
    enough: float = 0.0
    lean: float = 0.0
    smoothing: Smoothing = "none"

    @property
    def key(self) -> Hashable:
        """Choices with the same key have the same fit."""
        return self.family, setting_key(self.params), *map(setting_key, self.members)


def leaning(y: Ints, lean: float) -> Floats:
    """A vote's offsets, by which each class's score is divided by its size to that power."""
    return -lean * np.log(np.bincount(y))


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


def lone_choice(plan: Plan, searches: Mapping[str, Search], family: str) -> Choice:
    """The family's best setting that needs no neighbours."""
    own = (s for s in searches.values() if s.spec.family == family and not s.spec.repeat)
    best = best_of(t for search in own for t in search.trials if t.params.get(WINDOW, 1) == 1)
    return Choice(family, best.params if best else plan.baselines[family])


def _joined(choice: Choice, fits: Mapping[Hashable, Fit], y: Ints) -> Fit:
    members, converged = [], True
    for params in choice.members:
        preprocessing, classifier, ended = fits[setting_key(params)]
        assert isinstance(classifier, KernelClassifier)
        members.append(Member(params, preprocessing, classifier))
        converged &= ended
    vote = Vote(members, leaning(y, choice.lean), choice.enough)
    return Fit(Preprocessing({}, preprocessing.features), vote, converged)


def distinct_fits(
    plan: Plan, choices: Collection[Choice], x: Floats, y: Ints, workers: Workers | None
) -> Iterator[tuple[Hashable, Fit]]:
    """Fits from nothing, one for each `Choice.key`."""
    for family, learner in plan.learners.items():
        own = {choice.key: choice for choice in choices if choice.family == family}
        settings = {setting_key(s): s for c in own.values() for s in (c.params, *c.members)}
        training = Training(learner, x, y)
        order = sorted(settings, key=lambda key: repr(learner.for_steps(settings[key])))
        fits = {key: training.fit(settings[key], workers) for key in order}
        for key, choice in own.items():
            single = fits[setting_key(choice.params)]
            yield key, _joined(choice, fits, y) if choice.members else single


def fit_models(
    plan: Plan, choices: Mapping[str, Choice], data: Data, rows: Ints | slice, workers: Workers
) -> tuple[dict[str, Model], dict[str, str]]:
    """The models of these rows, and notes on any that did not converge."""
    samples, models, notes = data.samples, {}, {}
    fits = dict(distinct_fits(plan, choices.values(), samples.x[rows], data.y[rows], workers))
    for name, choice in choices.items():
        preprocessing, classifier, converged = fits[choice.key]
        models[name] = Model(
            *(choice.family, choice.params, samples.features, samples.named, data.classes),
            *(preprocessing, classifier),
            smoothing=choice.smoothing,
        )
        if not converged:
            notes[name] = f"{name}: the last fit stopped before it converged."
    return models, notes


def _codes(model: Model, data: Data, test: Samples, workers: Workers) -> Ints:
    if not model.margin:
        return model.on_threads(model.block_codes, test.x, workers.count)
    from tuner.job.neighbours import smoothed_codes  # which loads GDAL

    survey = data.survey
    assert survey
    part, scene = (survey.test, survey.test_scene) if survey.test else (survey.train, survey.scene)
    return smoothed_codes(model, survey, scene, part.pixels.positions[test.rows], workers)


def predict(
    models: Mapping[str, Model], data: Data, test: Samples, workers: Workers
) -> pd.DataFrame:
    classes = np.array(data.assessed_classes, object)
    keys = {name: (id(model.classifier), model.smoothing) for name, model in models.items()}
    distinct = {keys[name]: model for name, model in models.items()}
    found = {key: classes[_codes(model, data, test, workers)] for key, model in distinct.items()}
    weights = {} if test.weights is None else {WEIGHT: test.weights}
    samples = {"row": test.rows, "group": test.groups, "reference": test.labels}
    return pd.DataFrame(samples | {name: found[key] for name, key in keys.items()} | weights)
