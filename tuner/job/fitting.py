"""Fits from nothing of the settings that a job has chosen, on any of its rows."""

import hashlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, is_quantity
from tuner.evaluation.training import Fit, Training
from tuner.evaluation.vote import Committee, Member, Vote
from tuner.geo.features.context import Smoothing
from tuner.job.data import Data
from tuner.job.plan import Plan
from tuner.models.local import Local
from tuner.models.svm.classifier import KernelFamily, KernelModel
from tuner.parallel.workers import Claim, Runner, Workers, current_worker
from tuner.preprocessing.step import Preprocessing
from tuner.search.parameters import Setting
from tuner.search.space import setting_key

COPIES = 2  # of its support vectors, that a model holds once it has predicted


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


def _joined(choice: Choice, fits: Mapping[Hashable, Fit], y: Array) -> Fit:
    members, converged = [], True
    for params in choice.members:
        preprocessing, predictor, ended = fits[setting_key(params)]
        assert isinstance(predictor, KernelModel)
        members.append(Member(params, preprocessing, predictor))
        converged &= ended
    vote = Committee(members)
    if not is_quantity(y):
        vote = Vote(members, leaning(y, choice.lean), choice.enough)
    return Fit(Preprocessing({}, preprocessing.features), vote, converged)


class Fitter:
    """The vote, the assessment and the calibration ask for many of the same fits."""

    def __init__(self, plan: Plan, data: Data, runner: Runner) -> None:
        self.plan, self.data, self._runner = plan, data, runner
        self._kept: dict[Hashable, Fit] = {}
        self._claims: list[Claim] = []

    def forget(self) -> None:
        self._kept, self._claims = {}, []

    def _keep(self, key: Hashable, fit: Fit, in_use: bool) -> None:
        size = 8 * (fit.predictor.vectors or 0) * (fit.preprocessing.width + len(self.data.classes))
        if in_use:  # as a finalist, so keeping it costs nothing
            self._kept[key] = fit
        elif 0 < (size := COPIES * size) <= current_worker().room:
            self._kept[key] = fit
            self._claims.append(Claim(size))

    def _singles(
        self, family: str, settings: Mapping[Hashable, Setting], rows: Ints, workers: Workers | None
    ) -> dict[Hashable, Fit]:
        learner, digest = self.plan.learners[family], hashlib.sha256(rows.tobytes()).digest()
        fits = {key: fit for key in settings if (fit := self._kept.get((family, key, digest)))}
        if len(fits) == len(settings):
            return fits
        x, y = self.data.samples.x, self.data.y
        # A fit without workers is on one of their threads, and is of the searches' sample.
        if self.plan.local and workers and isinstance(learner.family, KernelFamily):
            learner = replace(learner, family=Local(learner.family, self._runner))
        training = Training(learner, *((x, y) if len(rows) == len(y) else (x[rows], y[rows])))
        for key in sorted(settings, key=lambda key: repr(learner.for_steps(settings[key]))):
            if key not in fits:
                fits[key] = training.fit(settings[key], workers)
                self._keep((family, key, digest), fits[key], in_use=workers is not None)
        return fits

    def __call__(
        self, choices: Collection[Choice], rows: Ints, workers: Workers | None
    ) -> dict[Hashable, Fit]:
        """One for each `Choice.key`."""
        found = {}
        for family in self.plan.learners:
            chosen = {choice.key: choice for choice in choices if choice.family == family}
            settings = {setting_key(s): s for c in chosen.values() for s in (c.params, *c.members)}
            fits = self._singles(family, settings, rows, workers)
            for key, choice in chosen.items():
                single = fits[setting_key(choice.params)]
                found[key] = _joined(choice, fits, self.data.y[rows]) if choice.members else single
        return found
