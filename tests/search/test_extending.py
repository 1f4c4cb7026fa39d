"""A finished search goes on to a larger budget."""

import numpy as np
import pytest

from tuner.search.loop import MOST_STALE_BATCHES, search
from tuner.search.parameters import Range
from tuner.search.registry import make_strategy
from tuner.search.space import Space, setting_key
from tuner.search.trial import Trial

SQUARE = Space([{"x": Range(0, 1), "y": Range(0, 1)}])


def run(name, budget, earlier=(), **options):
    evaluated = []

    def evaluate(settings):
        evaluated.extend(settings)
        return [[Trial(setting, -abs(setting["x"] - setting["y"] / 2)) for setting in settings]]

    strategy = make_strategy(name, SQUARE, budget, 0, options)
    batches = search(strategy, SQUARE, budget, evaluate, earlier)
    found = [trial for batch in batches for trial in batch]
    assert evaluated == [trial.params for trial in found]
    return found


@pytest.mark.parametrize("name", ["grid", "random", "ga", "pso", "optuna", "sweep"])
def test_earlier_trials_count_and_are_not_tried_again(name):
    first = run(name, 13)
    both = first + run(name, 30, first)
    assert len({setting_key(trial.params) for trial in both}) == len(both) == 30
    assert run(name, 30, both) == []


def test_a_long_replay_is_not_stale_and_leads_where_one_search_would():
    count = 2 * MOST_STALE_BATCHES
    first = run("optuna", count, batch=1)
    assert first + run("optuna", count + 5, first, batch=1) == run("optuna", count + 5, batch=1)


def test_what_is_kept_of_a_finer_grid_is_evenly_spread():
    added = run("grid", 64, run("grid", 49))
    points = [(trial.params["x"], trial.params["y"]) for trial in added]
    quarters, *_ = np.histogram2d(*zip(*points, strict=True), bins=2, range=[(0, 1), (0, 1)])
    assert len(added) == 15
    assert quarters.min() >= 3
