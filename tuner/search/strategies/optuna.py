import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from typing import Annotated, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import Field

from tuner._common.errors import InputError
from tuner.search.parameters import Setting
from tuner.search.randomness import sobol
from tuner.search.space import Dimension, Space
from tuner.search.trial import Trial

Sampler = Literal["tpe", "gp", "cmaes"]
NEEDS = {"gp": "torch", "cmaes": "cmaes"}
REMEMBERED, BEST, LATEST = 1000, 100, 400  # trials; and those that are kept when there are more


def _sampler(
    name: Sampler, startup: int, seed: int, candidates: int
) -> optuna.samplers.BaseSampler:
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
            seed=seed,
            n_startup_trials=startup,
            n_ei_candidates=candidates,
            multivariate=True,
            constant_liar=True,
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

    _candidates = 24  # among which TPE chooses each setting; Optuna's default

    def __init__(
        self,
        space: Space,
        *,
        budget: int,
        seed: int,
        sampler: Annotated[Sampler, Field(description="tpe, gp (needs torch) or cmaes")] = "tpe",
        startup: Annotated[int, Field(ge=1, description="Random trials before the model")] = 12,
        batch: Annotated[int, Field(ge=1, le=1000, description="Trials evaluated together")] = 4,
    ) -> None:
        self._space, self._batch = space, batch
        # Every axis is always suggested: a conditional one would drop out of the joint model.
        self._axes = {f"{axis}": _distribution(d) for axis, d in enumerate(space.dimensions)}
        self._asked: list[optuna.Trial] = []
        self._sampler = _sampler(sampler, startup, seed, self._candidates)
        self._forgets = sampler != "cmaes" and startup < LATEST
        self._opening = iter(self._first_points(min(startup, budget), seed))
        self._start([])

    def _first_points(self, count: int, seed: int) -> list[list[float]]:
        """Points of the unit cube to try in place of the sampler's random ones."""
        return []

    def _start(self, trials: Sequence[optuna.trial.FrozenTrial]) -> None:
        with _quiet():
            self._study = optuna.create_study(direction="maximize", sampler=self._sampler)
            self._study.add_trials(trials)

    def ask(self) -> list[Setting]:
        for point in islice(self._opening, self._batch):
            self._study.enqueue_trial(self._encode(point))
        self._asked = [self._study.ask(self._axes) for _ in range(self._batch)]
        return [self._decode(trial) for trial in self._asked]

    def _encode(self, point: list[float]) -> dict[str, float]:
        return {
            axis: share if dimension.levels is None else int(share * dimension.levels)
            for axis, share, dimension in zip(
                self._axes, point, self._space.dimensions, strict=True
            )
        }

    def _decode(self, trial: optuna.Trial) -> Setting:
        values = [trial.params[axis] for axis in self._axes]
        return self._space.decode(
            value if dimension.levels is None else (value + 0.5) / dimension.levels
            for value, dimension in zip(values, self._space.dimensions, strict=True)
        )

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
    """An even start and more candidates make up for what batches lose against one trial at a time.

    Jobs go without them, since their stored trials must be asked for again.
    """

    _candidates = 48

    def _first_points(self, count: int, seed: int) -> list[list[float]]:
        return list(sobol(count, len(self._space.dimensions), seed).tolist())
