"""What every strategy must do, as tests that a plug-in inherits.

    class TestClimb(StrategyContract):
        name = "climb"

They score settings on a made-up hill, so they train no model and take a few seconds.
"""

import math
import pickle
import random
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, ClassVar

import numpy as np

from tuner.models.family import get_family
from tuner.search.heats import bar, estimate
from tuner.search.loop import DEFAULT_BUDGET, search
from tuner.search.parameters import Branch, Range, Setting
from tuner.search.registry import STRATEGIES, make_strategy, register_strategy
from tuner.search.space import Space, setting_key
from tuner.search.trial import Trial

FEATURES = 8


def space_of(given: Branch, family: str = "svm") -> Space:
    return Space(get_family(family).branches(given, FEATURES))


def hill(setting: Setting) -> float:
    """Highest, at 1, for the RBF kernel with C = 16 and gamma = 1/16."""
    distance = math.hypot(math.log2(setting["C"]) - 4, math.log2(setting.get("gamma", 1)) + 4)
    return float(1 - distance / 20 - 0.3 * (setting["kernel"] != "rbf"))


def _raced(batch: list[Trial], earlier: list[Trial]) -> list[Trial]:
    """After one heat, which tells the scores only roughly. It adds the batch to `earlier`."""
    batch = [replace(trial, heats=(round(trial.score or 0.0, 1),)) for trial in batch]
    least = bar([trial.heats for trial in (*earlier, *batch)], 0, 1 / 4)
    rivals = [*earlier, *(trial for trial in batch if trial.heats[0] >= least)]
    for place, trial in enumerate(batch):
        if trial.heats[0] < least:
            guess = estimate(trial.heats, rivals)
            batch[place] = replace(trial, score=None, state="pruned", estimate=guess)
    earlier += batch
    return batch


def trials(
    name: str,
    space: Space | None = None,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    score: Callable[[Setting], float | None] = hill,
    options: Mapping[str, Any] | None = None,
    racing: bool = False,
) -> list[Trial]:
    """A whole search, by default over the SVM's default space."""
    earlier: list[Trial] = []

    def evaluate(settings: Sequence[Setting]) -> list[list[Trial]]:
        batch = [Trial(setting, score(setting)) for setting in settings]
        return [_raced(batch, earlier) if racing else batch]

    space = space or space_of({})
    strategy = make_strategy(name, space, budget, seed, options or {})
    return [trial for batch in search(strategy, space, budget, evaluate) for trial in batch]


def _print_trials() -> None:
    name, factory, options = pickle.load(sys.stdin.buffer)
    register_strategy(name)(factory)
    print(trials(name, options=options))


class StrategyContract:
    """The pytest tests that every strategy must pass, of bounds, budget, seeding and progress.

    Subclass it in a test file, and set `name` to the strategy's registered name. `options` may hold
    options to build it with.
    """

    name: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {}

    def trials(self, **arguments: Any) -> list[Trial]:
        """Search a toy problem, with `arguments` such as `budget` and `seed`, and return the
        trials.
        """
        return trials(self.name, options=self.options, **arguments)

    def test_spends_the_budget_on_distinct_settings_inside_the_space(self) -> None:
        for budget in 1, 7, DEFAULT_BUDGET:
            found = self.trials(budget=budget)
            assert 0.85 * budget <= len(found) <= budget, f"{len(found)} trials of {budget}"
            assert len({setting_key(trial.params) for trial in found}) == len(found)
            assert not (errors := [trial.error for trial in found if trial.error]), errors

    def test_searches_every_kernel(self) -> None:
        kernels = {trial.params["kernel"] for trial in self.trials()}
        assert kernels == {"linear", "rbf", "poly", "sigmoid"}, kernels

    def test_climbs_the_hill(self) -> None:
        tops = [max(trial.score or 0 for trial in self.trials(seed=seed)) for seed in range(5)]
        assert np.median(tops) > 0.88, tops

    def test_climbs_the_hill_in_a_race(self) -> None:
        searches = [self.trials(seed=seed, racing=True) for seed in range(5)]
        assert all(any(trial.state == "pruned" for trial in found) for found in searches)
        assert min(map(len, searches)) >= 0.85 * DEFAULT_BUDGET, "it stops at pruned trials"
        tops = [max(trial.score or 0 for trial in found) for found in searches]
        assert np.median(tops) > 0.88, tops

    def test_leaves_the_global_generators_alone(self) -> None:
        before = pickle.dumps((random.getstate(), np.random.get_state()))
        self.trials()
        after = pickle.dumps((random.getstate(), np.random.get_state()))
        assert before == after, "draw from a generator of your own, made from the seed"

    def test_the_seed_decides(self) -> None:
        def noisy(setting: Setting) -> float:
            random.random()
            np.random.random()
            return hill(setting)

        assert self.trials(score=noisy) == self.trials(), "one seed gave two searches"

    def test_a_fresh_process_asks_the_same(self) -> None:
        code = f"import sys; sys.path[:] = {sys.path}; import {__name__} as t; t._print_trials()"
        given = pickle.dumps((self.name, STRATEGIES[self.name], dict(self.options)))
        done = subprocess.run([sys.executable, "-c", code], input=given, capture_output=True)
        assert done.stdout.decode().strip() == str(self.trials()), done.stderr.decode()

    def test_goes_on_after_a_first_generation_of_failures(self) -> None:
        calls = count()
        found = self.trials(score=lambda setting: None if next(calls) < 16 else hill(setting))
        assert sum(trial.score is not None for trial in found) >= 24

    def test_ends_when_everything_fails(self) -> None:
        assert 0 < len(self.trials(score=lambda setting: None)) <= DEFAULT_BUDGET

    def test_small_spaces(self) -> None:
        cases: list[tuple[Branch, int]] = [
            ({"kernel": ("rbf",), "C": Range(2, 2, True), "gamma": Range(0.5, 0.5)}, 1),
            ({"kernel": ("rbf",), "C": Range(2, 2, True), "gamma": Range(0.01, 1, True)}, 12),
            ({"kernel": ("linear",), "C": (1, 2, 4)}, 3),
            ({"kernel": ("linear", "rbf"), "C": (1,), "gamma": (0.1, 0.2)}, 3),
        ]
        for given, expected in cases:
            states = [trial.state for trial in self.trials(space=space_of(given), budget=12)]
            assert states == ["complete"] * expected, (given, states)

    def test_a_space_without_kernels(self) -> None:
        found = self.trials(space=space_of({}, "random_forest"), budget=12, score=len)
        assert len(found) > 1
        assert not (errors := [trial.error for trial in found if trial.error]), errors
