"""What every registered strategy must do."""

import math
import random

import numpy as np
import pytest

from tests.helpers import python
from tuner.evaluation.trial import Trial
from tuner.models.parameters import Range
from tuner.models.svm.space import branches
from tuner.search.loop import search
from tuner.search.registry import make_strategy, strategy_names
from tuner.search.space import Space, setting_key

pytestmark = pytest.mark.parametrize("name", strategy_names())

DEFAULT = Space(branches({}, 8))


def hill(setting):
    """Highest, at 1, for the RBF kernel with C = 16 and gamma = 1/16."""
    distance = math.hypot(math.log2(setting["C"]) - 4, math.log2(setting.get("gamma", 1)) + 4)
    return 1 - distance / 20 - 0.3 * (setting["kernel"] != "rbf")


def trials(name, space=DEFAULT, budget=48, seed=0, score=hill):
    def evaluate(settings):
        return [Trial(setting, score(setting)) for setting in settings]

    batches = search(make_strategy(name, space, budget, seed, {}), space, budget, evaluate)
    return [trial for batch in batches for trial in batch]


@pytest.mark.parametrize("budget", [1, 7, 48])
def test_spends_the_budget_on_distinct_settings_inside_the_space(name, budget):
    found = trials(name, budget=budget)
    assert 0.85 * budget <= len(found) <= budget
    assert len({setting_key(trial.params) for trial in found}) == len(found)
    assert all(trial.state == "complete" for trial in found)


def test_searches_every_kernel(name):
    assert {t.params["kernel"] for t in trials(name)} == {"linear", "rbf", "poly", "sigmoid"}


def test_climbs_the_hill(name):
    assert np.median([max(t.score for t in trials(name, seed=seed)) for seed in range(5)]) > 0.88


def test_the_seed_decides_and_global_generators_are_left_alone(name):
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    first = trials(name)
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )

    def noisy(setting):
        random.random()
        np.random.random()
        return hill(setting)

    assert trials(name, score=noisy) == first


def test_a_fresh_process_asks_the_same(name, pytestconfig):
    code = f"from tests.search.test_contract import trials; print(trials({name!r}, budget=30))"
    assert python(code, cwd=pytestconfig.rootpath).stdout.strip() == str(trials(name, budget=30))


def test_goes_on_after_a_first_generation_of_failures(name):
    calls = iter(range(1000))
    found = trials(name, score=lambda setting: None if next(calls) < 16 else hill(setting))
    assert sum(trial.score is not None for trial in found) >= 24


def test_ends_when_everything_fails(name):
    assert 0 < len(trials(name, score=lambda setting: None)) <= 48


@pytest.mark.parametrize(
    ("given", "count"),
    [
        ({"kernel": ("rbf",), "C": Range(2, 2, True), "gamma": Range(0.5, 0.5)}, 1),
        ({"kernel": ("rbf",), "C": Range(2, 2, True), "gamma": Range(0.01, 1, True)}, 12),
        ({"kernel": ("linear",), "C": (1, 2, 4)}, 3),
        ({"kernel": ("linear", "rbf"), "C": (1,), "gamma": (0.1, 0.2)}, 3),
    ],
)
def test_small_spaces(name, given, count):
    found = trials(name, Space(branches(given, 8)), budget=12)
    assert [trial.state for trial in found] == ["complete"] * count
