"""What is particular to the built-in strategies, the loop and the registry."""

import numpy as np
import pytest

import tuner
from tests.helpers import blobs, tune
from tuner.search import registry
from tuner.search.loop import search
from tuner.search.parameters import Range
from tuner.search.registry import STRATEGIES
from tuner.search.space import Space
from tuner.search.strategies import optuna
from tuner.search.trial import Trial
from tuner.testing.strategies import hill, space_of, trials

DEFAULT = space_of({})


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(STRATEGIES, "_loaded", {})


def evaluate(settings):
    return [Trial(setting, hill(setting)) for setting in settings]


@pytest.mark.parametrize("name", ["ga", "pso", "optuna"])
def test_adaptive_strategies_gather_near_the_top(name):
    def late(strategy):
        return np.mean([[t.score for t in trials(strategy, seed=s)[-16:]] for s in range(5)])

    assert late(name) > late("random") + 0.15


@pytest.mark.parametrize(
    ("name", "option"),
    [
        *(("ga", option) for option in ({"population": 6}, {"crossover": 0}, {"mutation": 1})),
        *(("ga", option) for option in ({"tournament": 1}, {"elite": 0}, {"eta": 30})),
        *(("pso", option) for option in ({"particles": 5}, {"w": 0.1}, {"c1": 0}, {"c2": 0.2})),
        ("pso", {"speed": 0.1}),
        ("optuna", {"startup": 2}),
        ("optuna", {"batch": 1}),
    ],
    ids=str,
)
def test_each_option_changes_the_search(name, option):
    assert trials(name, options=option) != trials(name)


def test_the_swarm_moves_as_pyswarms_own_optimiser_does():
    space = Space([{"kernel": ("rbf",), "C": Range(1, 99, True), "gamma": Range(0.01, 1, True)}])
    ours = registry.make_strategy("pso", space, 48, 0, {})
    from pyswarms.single import GlobalBestPSO

    theirs = GlobalBestPSO(
        8, 2, {"w": 0.6, "c1": 1.5, "c2": 1.5}, (np.zeros(2), np.ones(2)),
        bh_strategy="reflective", velocity_clamp=(-0.5, 0.5), init_pos=ours._swarm.position.copy(),
    )  # fmt: skip
    theirs.swarm.velocity = ours._swarm.velocity.copy()
    ours._accelerate.__globals__["np"].random = np.random.RandomState(5)
    np.random.seed(5)
    theirs.optimize(lambda xs: np.array([-hill(space.decode(x)) for x in xs]), 6, verbose=False)
    for _ in range(6):
        ours.tell(evaluate(ours.ask()))
    assert ours._swarm.position == pytest.approx(theirs.swarm.position)


def test_a_grid_over_ranges_takes_its_resolution_from_the_budget():
    given = {"kernel": ("rbf",), "C": Range(2**-3, 2**7, True), "gamma": Range(2**-11, 8, True)}
    found = {(t.params["C"], t.params["gamma"]) for t in trials("grid", space_of(given))}
    assert found == {(2.0**c, 2.0**g) for c in range(-3, 8, 2) for g in range(-11, 4, 2)}


def test_settings_have_only_their_kernels_parameters():
    names = {t.params["kernel"]: set(t.params) - {"kernel", "C"} for t in trials("random")}
    poly = {"gamma", "degree", "coef0"}
    assert names == {"linear": set(), "rbf": {"gamma"}, "poly": poly, "sigmoid": {"gamma", "coef0"}}


class Repeater:
    def __init__(self):
        self.told = []

    def ask(self):
        return [{"kernel": "linear", "C": 1, "gamma": gamma} for gamma in (1, 2)] + [
            {"kernel": "linear", "C": 1e9}
        ]

    def tell(self, trials):
        self.told.append([trial.state for trial in trials])


def test_the_loop_caches_refuses_strays_and_stops_after_twenty_stale_batches():
    strategy = Repeater()
    batches = search(strategy, DEFAULT, 48, lambda settings: [evaluate(settings)])
    assert [trial.params for (trial,) in batches] == [
        {"kernel": "linear", "C": c} for c in (1, 1e9)
    ]
    assert strategy.told == [["complete", "complete", "failed"]] * 21


def test_a_registered_strategy_runs_in_a_job():
    @tuner.register_strategy("diagonal")
    class Diagonal:
        def __init__(self, space, *, budget, seed, steps=3):
            shares = np.linspace(0, 1, steps)
            self.left = [space.decode([share] * len(space.dimensions)) for share in shares]

        def ask(self):
            return [self.left.pop()] if self.left else []

        def tell(self, trials):
            pass

    result = tune(*blobs(), test=blobs(seed=1), strategies={"diagonal": {"steps": 2}})
    assert [t.params["C"] for t in result.trials if t.strategy == "diagonal"] == [2048, 0.5]


@pytest.mark.parametrize("name", ["ga", "default", "../x", "row"])
def test_a_taken_or_unfit_name_is_refused(name):
    with pytest.raises(tuner.InputError):
        tuner.register_strategy(name)(Repeater)


def test_sweep_finds_the_top_of_a_grid_along_few_whole_paths():
    given = {"C": tuple(2.0 ** np.arange(-5, 16, 2)), "gamma": tuple(2.0 ** np.arange(-15, 4, 2))}
    space = space_of({"kernel": ("rbf",), **given})

    def ridge(setting):
        c, gamma = np.log2([setting["C"], setting["gamma"]])
        return -abs(c + gamma - 2) - 1.5 * abs(gamma + 9)

    found = trials("sweep", space, budget=110, score=ridge)
    assert max(found, key=lambda t: t.score).params == {"kernel": "rbf", "C": 2**11, "gamma": 2**-9}
    assert len({trial.params["gamma"] for trial in found}) <= 5
    assert len(found) < 50


def test_a_long_optuna_search_keeps_its_best_trials(monkeypatch):
    for name, value in {"REMEMBERED": 40, "BEST": 5, "LATEST": 16}.items():
        monkeypatch.setattr(optuna, name, value)
    strategy, scores = optuna.Optuna(Space([{"x": Range(0, 1)}]), budget=120, seed=0), []
    for _ in range(30):
        batch = [Trial(setting, -abs(setting["x"] - 0.3)) for setting in strategy.ask()]
        scores += [trial.score for trial in batch]
        strategy.tell(batch)
        assert len(strategy._study.trials) <= 40
    assert strategy._study.best_value == max(scores) > -0.01
