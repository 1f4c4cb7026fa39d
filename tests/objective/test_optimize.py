"""`tuner.optimize` on one machine, without a folder or MLflow."""

import enum
import math
import threading
import time
from collections import Counter
from functools import partial

import numpy as np
import optuna
import pytest
from scipy import stats

import tuner
from tuner.search.registry import STRATEGIES

SQUARE = {"x": tuner.Range(-1, 1), "y": tuner.Range(-1, 1)}
NAMES = STRATEGIES.built_in
optimize = partial(tuner.optimize, tracking=False)


@pytest.fixture(autouse=True)
def _empty_registry(monkeypatch):
    monkeypatch.setattr(STRATEGIES, "_loaded", {})


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] + 0.2) ** 2


def outcomes(result):
    return [(trial.params, trial.score) for trial in result.trials]


def seen(space, strategy="random", budget=None):
    given = []
    optimize(lambda params: given.append(params) or 0, space, strategy, budget)
    return given


@pytest.mark.parametrize("name", NAMES)
def test_both_directions_search_alike_and_keep_the_sign(name):
    low = optimize(bowl, SQUARE, name, 30, "minimize")
    high = optimize(lambda params: -bowl(params), SQUARE, name, 30)
    assert outcomes(low) == [(params, -score) for params, score in outcomes(high)]
    assert len(low.trials) == 30
    assert low.best.score == min(t.score for t in low.trials) == bowl(low.best.params) < 0.2


def test_the_seed_and_the_options_decide():
    first = outcomes(optimize(bowl, SQUARE, "ga"))
    assert first == outcomes(optimize(bowl, SQUARE, "ga"))
    assert first != outcomes(optimize(bowl, SQUARE, "ga", seed=1))
    assert first != outcomes(optimize(bowl, SQUARE, {"ga": {"population": 6}}))
    assert len(first) == 48


@pytest.mark.parametrize("name", NAMES)
def test_workers_change_nothing(name):
    def uneven(params):
        time.sleep(abs(params["x"]) / 200)
        return bowl(params)

    together = optimize(uneven, SQUARE, name, 26, workers=3)
    assert outcomes(together) == outcomes(optimize(bowl, SQUARE, name, 26))


def test_workers_run_together_and_by_default_only_the_caller_does():
    meeting = threading.Barrier(4, timeout=60)
    found = optimize(lambda params: meeting.wait(), SQUARE, budget=16, workers=4)
    assert Counter(trial.score for trial in found.trials) == dict.fromkeys(range(4), 4)
    threads = set()
    optimize(lambda params: threads.add(threading.current_thread()) or 0, SQUARE, budget=5)
    assert threads == {threading.current_thread()}


def test_a_failure_is_a_trial(caplog):
    answers = iter([None, math.nan, -math.inf, "1", np.ones(2), KeyError("k"), np.float32(2), 1])

    def objective(params):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    found = optimize(objective, SQUARE, budget=8)
    assert [trial.state for trial in found.trials] == ["failed"] * 6 + ["complete"] * 2
    assert "must be one number, not '1'" in found.trials[3].error
    assert found.trials[5].error.startswith("KeyError: 'k' (test_optimize.py:")
    assert found.best.score == 2
    assert "6 of 8 trials failed" in caplog.text


def test_when_all_fail_the_first_cause_is_given():
    with pytest.raises(tuner.InputError, match=r"All 5 trials failed.*\{'x': .*KeyError: 'z'"):
        optimize(lambda params: params["z"], SQUARE, budget=5)


def test_a_strategy_that_breaks_keeps_its_trials(caplog):
    @tuner.register_strategy("brittle")
    class Brittle:
        def __init__(self, space, *, budget, seed):
            self.batches = [[{"x": 0.5, "y": 0.5}, {"x": 7, "y": 0}]]

        def ask(self):
            return self.batches.pop()

        def tell(self, trials):
            pass

    found = optimize(bowl, SQUARE, "brittle")
    assert [trial.state for trial in found.trials] == ["complete", "failed"]
    assert "is broken: IndexError" in caplog.text


def test_choices_reach_the_objective_unchanged():
    kinds = enum.IntEnum("Kinds", "one")
    choices = [(1, 2), "(1, 2)", [1], {"a": 1}, np.ones(2), max, lambda: 1, lambda: 2, math.nan]
    choices += ["1", "2^3", 1, 1.0, True, kinds.one, None, {1, 2}]
    for name in NAMES:
        given = seen({"choice": choices, "fixed": min}, name)
        assert sorted(id(params["choice"]) for params in given) == sorted(map(id, choices))
        assert all(params["fixed"] is min for params in given)
    best = optimize(lambda params: params["choice"] is max, {"choice": choices}).best
    assert best.params == {"choice": max}


def test_an_objective_may_change_its_params():
    found = optimize(lambda params: params.pop("x"), SQUARE, budget=6)
    assert [trial.params["x"] for trial in found.trials] == [t.score for t in found.trials]


@pytest.mark.parametrize(
    ("written", "kind", "median"),
    [
        (tuner.Range(1, 100), float, 50),
        ({"low": 1, "high": 100}, float, 10),
        ({"low": 1, "high": 100, "log": False}, float, 50),
        (stats.uniform(1, 99), float, 50),
        (stats.loguniform(1, 100), float, 10),
        (stats.randint(1, 101), int, 50),
        (tuner.Range(1, 100, integer=True), int, 50),
        ({"low": 1, "high": 100, "integer": True}, int, 7),
    ],
)
def test_ranges_have_their_scales(written, kind, median):
    values = [params["v"] for params in seen({"v": written, **SQUARE}, budget=1000)]
    assert {type(value) for value in values} == {kind}
    assert 1 <= min(values) < max(values) <= 100
    assert np.median(values) == pytest.approx(median, rel=0.2)


def test_the_ends_of_a_whole_range_have_a_full_share():
    given = seen({"n": tuner.Range(1, 3, integer=True), **SQUARE}, budget=1500)
    counts = Counter(params["n"] for params in given)
    assert counts == pytest.approx({1: 500, 2: 500, 3: 500}, rel=0.12)


def test_a_grid_spends_no_points_on_repeats_of_whole_numbers():
    given = seen({"n": tuner.Range(1, 3, integer=True), "x": tuner.Range(0, 1)}, "grid")
    assert Counter(params["n"] for params in given) == {1: 16, 2: 16, 3: 16}


def test_a_grid_of_lists_is_whole_by_default():
    assert len(seen({"a": range(10), "b": np.arange(7)}, "grid")) == 70


@pytest.mark.parametrize("name", ["grid", "random", "ga", "pso", "optuna"])
def test_a_small_space_is_used_up(name):
    space = {"x": {"low": 1, "high": 12, "integer": True}, "y": [0, 1, 2]}
    found = optimize(bowl, space, name, 100)
    assert sorted((t.params["x"], t.params["y"]) for t in found.trials) == [
        (x, y) for x in range(1, 13) for y in range(3)
    ]
    if name != "grid":
        assert len(optimize(bowl, space, name, 33).trials) == 33


@pytest.mark.parametrize("name", NAMES)
def test_a_list_of_mappings_is_a_conditional_space(name):
    space = [{"kind": "flat"}, {"kind": "line", "x": tuner.Range(0, 1)}, {"kind": "bowl", **SQUARE}]
    names = {(params["kind"], *sorted(params)) for params in seen(space, name)}
    assert names == {("flat", "kind"), ("line", "kind", "x"), ("bowl", "kind", "x", "y")}


def test_after_the_timeout_no_trial_starts(caplog):
    found = optimize(bowl, SQUARE, "grid", 49, timeout=1e-9)
    assert [trial.params for trial in found.trials] == [{"x": 0, "y": 0}]
    assert "timeout ended the search" in caplog.text
    assert len(optimize(bowl, SQUARE, "grid", 49, timeout="2h").trials) == 49


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {}}, "must map parameters"),
        ({"space": []}, "must map parameters"),
        ({"space": [SQUARE, "x"]}, "'x' must map parameters"),
        ({"space": {1: [1]}}, "cannot name a parameter"),
        ({"space": {"x": []}}, "space.x is empty"),
        ({"space": {"x": {1, 2}}}, "a set is neither"),
        ({"space": {"x": optuna.distributions.IntDistribution(1, 2)}}, "IntDistribution is"),
        ({"space": {"x": tuner.Range(2, 1)}}, "low is above high"),
        ({"space": {"x": tuner.Range(0, 1, log=True)}}, "must be positive"),
        ({"space": {"x": tuner.Range(0.5, 3, integer=True)}}, "must be whole"),
        ({"space": {"x": {"low": 0, "hihg": 1}}}, "Did you mean 'high'"),
        ({"space": {"x": stats.norm()}}, "use uniform"),
        ({"objective": 3}, "must be a function"),
        ({"strategy": "optima"}, "Did you mean 'optuna'"),
        ({"strategy": ["ga", "pso"]}, "takes one name"),
        ({"strategy": {"ga": {"size": 3}}}, "Unknown key 'size'"),
        ({"direction": "min"}, "'maximize' or 'minimize'"),
        ({"budget": 0}, "budget: "),
        ({"seed": -1}, "seed: "),
        ({"workers": 0}, "workers: "),
        ({"timeout": "soon"}, "is not a time"),
        ({"n_trials": 3}, "Unknown option 'n_trials'"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(tuner.InputError, match=message):
        optimize(**{"objective": bowl, "space": SQUARE} | arguments)
