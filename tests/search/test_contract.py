import random

import pytest

from tuner.search.registry import STRATEGIES
from tuner.search.strategies.random import Random
from tuner.testing.strategies import StrategyContract


class TestEveryStrategy(StrategyContract):
    @pytest.fixture(autouse=True, params=list(STRATEGIES))
    def _each(self, request):
        self.name = request.param


class Unseeded(Random):
    def __init__(self, space, *, budget, seed):
        super().__init__(space, budget=budget, seed=random.getrandbits(32))


class Straying(Random):
    def ask(self):
        return [setting | {"C": 100 * setting["C"]} for setting in super().ask()]


@pytest.mark.parametrize(
    ("strategy", "check"),
    [
        (Unseeded, "test_the_seed_decides"),
        (Unseeded, "test_leaves_the_global_generators_alone"),
        (Straying, "test_spends_the_budget_on_distinct_settings_inside_the_space"),
    ],
)
def test_the_contract_catches_a_faulty_strategy(monkeypatch, strategy, check):
    monkeypatch.setattr(STRATEGIES, "_loaded", {"faulty": strategy})
    contract = StrategyContract()
    contract.name = "faulty"
    with pytest.raises(AssertionError):
        getattr(contract, check)()
