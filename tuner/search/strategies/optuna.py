import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from typing import Annotated, Any, Literal

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import Field
from scipy.interpolate import RBFInterpolator

from tuner._common.errors import InputError
from tuner.search.parameters import Setting
from tuner.search.randomness import sobol
from tuner.search.space import Dimension, Space
from tuner.search.trial import Trial

Sampler = Literal["tpe", "gp", "cmaes"]
NEEDS = {"gp": "torch", "cmaes": "cmaes"}
REMEMBERED, BEST, LATEST = 1000, 100, 400  # trials; and those that are kept when there are more
STEP_EVERY = 4  # trials
STEP = 0.07  # its standard deviation on each axis of the unit cube
STEPS, NEIGHBOURS = 100, 30  # that are drawn; and the trials that judge them


def _sampler(name: Sampler, startup: int, seed: int) -> optuna.samplers.BaseSampler:
    # Optuna would find the package missing only after the start-up trials.
    if name in NEEDS and find_spec(NEEDS[name]) is None:
        raise InputError(f"Optuna's {name} sampler needs {NEEDS[name]}: pip install {NEEDS[name]}")
    if name == "gp":
        return optuna.samplers.GPSampler(seed=seed, n_startup_trials=startup)
    if name == "cmaes":
        return optuna.samplers.CmaEsSampler(
            seed=seed, n_startup_trials=startup, warn_independent_sampling=False
        )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=startup, multivariate=True, constant_liar=True
        )


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.levels is None:
        return FloatDistribution(0, 1)
    if dimension.ordered:
        return IntDistribution(0, dimension.levels - 1)
    return CategoricalDistribution(range(dimension.levels))


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(before, logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


class Optuna:
    """Optuna's model-based search, by default the multivariate tree-structured Parzen estimator."""

    def __init__(
        self,
        space: Space,
        *,
        budget: int,
        seed: int,
        sampler: Annotated[
            Sampler, Field(description="Optuna's sampler: tpe, gp (needs torch) or cmaes.")
        ] = "tpe",
        startup: Annotated[
            int, Field(ge=1, description="The random trials before the sampler learns.")
        ] = 12,
        batch: Annotated[
            int, Field(ge=1, le=1000, description="The settings that are tried together.")
        ] = 4,
    ) -> None:
        self._space, self._batch = space, batch
        # Every axis is always suggested: a conditional one would drop out of the joint model.
        self._axes = {f"{axis}": _distribution(d) for axis, d in enumerate(space.dimensions)}
        self._asked: list[optuna.Trial] = []
        self._sampler = _sampler(sampler, startup, seed)
        self._forgets = sampler != "cmaes" and startup < LATEST
        self._start([])

    def _start(self, trials: Sequence[optuna.trial.FrozenTrial]) -> None:
        with _quiet():
            self._study = optuna.create_study(direction="maximize", sampler=self._sampler)
            self._study.add_trials(trials)

    def ask(self) -> list[Setting]:
        self._asked = [self._next_trial() for _ in range(self._batch)]
        return [self._space.decode(self._point(trial.params)) for trial in self._asked]

    def _next_trial(self) -> optuna.Trial:
        return self._study.ask(self._axes)

    def _point(self, params: Setting) -> list[float]:
        values = [params[axis] for axis in self._axes]
        return [
            value if dimension.levels is None else (value + 0.5) / dimension.levels
            for value, dimension in zip(values, self._space.dimensions, strict=True)
        ]

    def tell(self, trials: Sequence[Trial]) -> None:
        with _quiet():
            for asked, trial in zip(self._asked, trials, strict=True):
                # The sampler ignores failed trials, but learns to avoid pruned ones.
                state = optuna.trial.TrialState.PRUNED if trial.score is None else None
                self._study.tell(asked, trial.score, state)
        # A model of all trials for each new one would make the time grow with their square.
        if self._forgets and self._asked[-1].number >= REMEMBERED:
            known = self._study.get_trials(deepcopy=False)
            older = sorted(known[:-LATEST], key=lambda t: -math.inf if t.value is None else t.value)
            self._start([*older[-BEST:], *known[-LATEST:]])


class ObjectiveOptuna(Optuna):
    """An even start, and small steps from the best trial, which TPE's wide kernels seldom take.

    They make up for what batches lose against learning after every trial. Jobs go without them,
    since their stored trials must be asked for again.
    """

    def __init__(self, space: Space, *, budget: int, seed: int, **options: Any) -> None:
        super().__init__(space, budget=budget, seed=seed, **options)
        self._first = sobol(min(options["startup"], budget), len(space.dimensions), seed)
        self._takes_steps = options["sampler"] == "tpe"
        self._rng, self._numbers = np.random.default_rng([seed, 1]), count()

    def _next_trial(self) -> optuna.Trial:
        if (number := next(self._numbers)) < len(self._first):
            self._study.enqueue_trial(self._params(self._first[number]))
        elif self._takes_steps and number % STEP_EVERY == 0:
            self._enqueue_step()
        return super()._next_trial()

    def _enqueue_step(self) -> None:
        """Of random steps from the best trial, the one that its neighbours' scores favour."""
        scored = self._study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        if not scored:
            return
        points = np.array([self._point(trial.params) for trial in scored])
        scores = np.array([trial.value for trial in scored])
        best = points[scores.argmax()]
        near = np.linalg.norm(points - best, axis=1).argsort(kind="stable")[:NEIGHBOURS]
        # The worse half is levelled, or one trial that diverged would bend the whole surface.
        heights = np.maximum(scores[near], np.quantile(scores[near], 0.5, method="lower"))
        heights /= np.abs(heights).max() or 1
        surface = RBFInterpolator(
            points[near], heights, kernel="multiquadric", epsilon=2, smoothing=1e-6
        )
        deviations = [STEP * dimension.ordered for dimension in self._space.dimensions]
        steps = self._rng.normal(best, deviations, (STEPS, len(best))).clip(0, 1)
        params = self._params(steps[surface(steps).argmax()])
        if all(params != trial.params for trial in scored):  # among lists it may lead nowhere new
            self._study.enqueue_trial(params)

    def _params(self, point: Iterable[float]) -> dict[str, float]:
        params: dict[str, float] = {}
        for axis, share, dimension in zip(self._axes, point, self._space.dimensions, strict=True):
            levels = dimension.levels
            params[axis] = float(share) if levels is None else min(int(share * levels), levels - 1)
        return params
