"""Ask and tell."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import tuner
from tests.helpers import blocks
from tests.objective.test_optimize import NAMES, SQUARE, bowl, optimize, outcomes
from tuner.search.registry import STRATEGIES


@pytest.mark.parametrize("name", [*NAMES, "climb"])
def test_any_order_of_telling_gives_the_search_of_optimize(name, monkeypatch):
    monkeypatch.setattr(STRATEGIES, "_loaded", {})
    exec(blocks("plugins.md", "python")[0], plugin := {"__name__": "climb"})
    tuner.register_strategy("climb")(plugin["Climb"])
    search, sizes = tuner.Search(SQUARE, name, 30, "minimize"), []
    while batch := list(iter(search.ask, None)):
        assert search.pending == batch
        assert not search.done
        sizes.append(len(batch))
        random.Random(0).shuffle(batch)
        for params in batch:
            search.tell(dict(params), bowl(params))
    expected = optimize(bowl, SQUARE, name, 30, "minimize")
    assert search.done
    assert sizes[0] > 1
    assert outcomes(search) == outcomes(expected)
    assert search.best.params == expected.best.params


def test_a_strategy_waits_for_its_whole_batch():
    search = tuner.Search(SQUARE, {"ga": {"population": 3, "elite": 0, "mutation": 1}})
    first, second, third = search.ask(), search.ask(), search.ask()
    search.tell(third, 1), search.tell(first, 2)
    assert (search.ask(), search.done, search.pending) == (None, False, [second])
    search.tell(second, None)
    assert search.ask() not in (None, first, second, third)


def test_failures_are_told_too():
    search = tuner.Search({"layers": [[1], [1, 2], (3,)]})
    for score in None, math.nan, OSError("no disk"):
        search.tell(search.ask(), score)
    errors = [trial.error for trial in search.trials]
    assert errors == ["The score was None.", "The score was nan.", "OSError: no disk"]
    assert (search.best, search.done, search.ask()) == (None, True, None)


def test_a_wrong_tell_is_refused_and_changes_nothing():
    search = tuner.Search(SQUARE)
    params = search.ask()
    for wrong in params | {"x": 5}, params | {"z": []}, {}, None:
        with pytest.raises(tuner.InputError, match="not waiting for a score"):
            search.tell(wrong, 1)
    with pytest.raises(tuner.InputError, match="must be one number"):
        search.tell(params, "good")
    search.tell(params, 1)
    with pytest.raises(tuner.InputError, match="not waiting for a score"):
        search.tell(params, 2)
    assert outcomes(search) == [(params, 1)]


def test_threads_share_a_search():
    search = tuner.Search(SQUARE, "pso", 200)

    def work(_):
        while not search.done:
            if params := search.ask():
                search.tell(params, bowl(params))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    assert outcomes(search) == outcomes(optimize(bowl, SQUARE, "pso", 200))


def test_a_space_of_too_many_parameters_is_refused():
    with pytest.raises(tuner.InputError, match="1,001 parameters"):
        tuner.Search({f"p{n}": [0, 1] for n in range(1001)}, "grid")
