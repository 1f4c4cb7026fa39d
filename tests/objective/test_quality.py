"""How well the strategies search, on the quickest of the benchmark's problems."""

import numpy as np
import pytest

import tuner
from benchmarks.objectives import PLAIN, PROBLEMS, SEEDS, measure
from tests.objective.test_optimize import SQUARE, bowl, optimize


def mean_best(method, title):
    return np.mean([measure(method, *PROBLEMS[title], seed)[0] for seed in SEEDS])


def test_the_functions_have_their_known_minima():
    assert PROBLEMS["Branin"][0]({"x": np.pi, "y": 2.275}) == pytest.approx(0.397887, abs=1e-5)
    lowest = dict(enumerate([0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573]))
    assert PROBLEMS["Hartmann-6"][0](lowest) == pytest.approx(-3.32237, abs=1e-5)


@pytest.mark.parametrize("title", ["Branin", "Hartmann-6"])
def test_optuna_is_as_good_as_plain_optuna(title):
    assert mean_best("optuna", title) <= mean_best(PLAIN, title)


@pytest.mark.parametrize("title", ["Branin", "Hartmann-6"])
@pytest.mark.parametrize("name", ["ga", "pso"])
def test_populations_beat_random(name, title):
    assert mean_best(name, title) < mean_best("random", title)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("worst", [1e308, None])
def test_trials_that_diverge_do_not_mislead_the_steps(worst):
    def loss(params):
        return worst if params["x"] < -0.2 else bowl(params)

    assert optimize(loss, SQUARE, direction="minimize").best.score < 1e-3


def test_a_flat_objective_spends_its_budget():
    assert len(optimize(lambda params: 0, {"x": tuner.Range(0, 1)}).trials) == 48
