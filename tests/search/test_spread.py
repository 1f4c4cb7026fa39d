"""The order of a grid under a timeout."""

from collections import Counter
from itertools import product

import tuner
from tests.helpers import cut, frame, outcomes, run, save
from tuner.search.spread import spread_order

GAMMAS = [2.0**power for power in range(-12, 4)]


def test_every_beginning_covers_the_kernels_and_their_ranges():
    grid = [{"kernel": "linear"}]
    grid += [{"kernel": "poly", "gamma": g, "degree": d} for g, d in product(GAMMAS, [2, 3])]
    grid += [{"kernel": "rbf", "gamma": gamma} for gamma in GAMMAS]
    order = spread_order(grid)
    assert sorted(order) == list(range(len(grid)))
    for count in range(9, 33):
        begun = [grid[place] for place in order[:count]]
        kernels = Counter(setting["kernel"] for setting in begun)
        assert kernels["linear"] == 1
        assert abs(kernels["poly"] - kernels["rbf"]) <= 1
        degrees = Counter(setting.get("degree") for setting in begun)
        assert abs(degrees[2] - degrees[3]) <= 2
        for kernel in "poly", "rbf":
            low = sum(s["gamma"] < GAMMAS[8] for s in begun if s["kernel"] == kernel)
            assert abs(2 * low - kernels[kernel]) <= 2


def test_settings_of_any_kind_come_once_each():
    settings = [{"depth": d, "share": s} for d, s in [(None, "sqrt"), (3, 0.5), (9, 1), (3, 1)]]
    assert sorted(spread_order(settings)) == [0, 1, 2, 3]


def test_a_timeout_that_is_not_reached_changes_only_the_order(spread):
    job = {"space": [{"kernel": "rbf", "C": [1, 8], "gamma": GAMMAS}]}
    job |= {"test": save(frame(seed=1), "test.csv"), "kernel": None, "budget": None}
    timed, plain = run(save(frame()), timeout="1h", **job), run("train.csv", **job)
    assert sorted(map(repr, outcomes(timed))) == sorted(map(repr, outcomes(plain)))
    assert timed.best.params == plain.best.params
    gammas = [trial.params["gamma"] for trial in timed.trials if trial.strategy == "grid"]
    assert {GAMMAS.index(gamma) // 4 for gamma in gammas[:14]} == {0, 1, 2, 3}


def test_a_journal_in_another_order_is_resumed(spread, monkeypatch):
    job = {"test": save(frame(seed=1), "test.csv"), "kernel": None, "budget": 24, "timeout": "1h"}
    with monkeypatch.context() as earlier:
        earlier.setattr("tuner.job.searches.spread_order", lambda paths: range(len(paths)))
        whole = run(save(frame()), out="out", **job)
    cut("out", 12)
    resumed = tuner.resume("out")
    assert outcomes(resumed)[:6] == outcomes(whole)[:6]
    assert outcomes(resumed) != outcomes(whole)
    assert sorted(map(repr, outcomes(resumed))) == sorted(map(repr, outcomes(whole)))
