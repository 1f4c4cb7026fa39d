"""A search's folder, and its mirror in MLflow."""

import json
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tuner
from tests.helpers import ROOT, blobs, journal, lines_in, tune
from tests.objective.test_optimize import NAMES, SQUARE, bowl, optimize, outcomes
from tuner.tracking.location import resolve_uri

KILLED = """
import os, signal, tuner

def objective(params):
    with open("calls", "a") as calls:
        print(params["x"], file=calls)
    if len(open("calls").readlines()) == 9:
        os.kill(os.getpid(), signal.SIGKILL)
    return params["f"](params["x"])

space = {"x": tuner.Range(0, 1), "f": [lambda x: x, lambda x: -x], "set": [{"a", "b", "c"}]}
found = tuner.optimize(objective, space, "random", 14, out="out", tracking=False)
assert all(t.score == t.params["f"](t.params["x"]) for t in found.trials)
"""


def counted(calls, stop=None):
    def objective(params):
        if len(calls) == stop:
            raise KeyboardInterrupt
        calls.append(params)
        return bowl(params)

    return objective


def runs(kind, uri=None):
    client = MlflowClient(resolve_uri(uri))
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(experiments, f"tags.tuner.kind = '{kind}'", order_by=["start_time"])


@pytest.mark.parametrize("name", NAMES)
def test_a_stopped_search_goes_on_as_an_unbroken_one(name):
    calls, arguments = [], (SQUARE, name, 30, "minimize")
    for stop in 5, 25:
        with pytest.raises(KeyboardInterrupt):
            optimize(counted(calls, stop), *arguments, out="out")
    for _ in range(2):
        found = optimize(counted(calls), *arguments, out="out")
        assert outcomes(found) == outcomes(optimize(bowl, *arguments))
        assert len(calls) == 30


def test_trials_that_were_in_flight_take_their_old_places():
    whole = optimize(bowl, SQUARE, "ga", 30, out="out")
    lines = Path("out/trials.jsonl").read_text().splitlines(keepends=True)
    Path("out/trials.jsonl").write_text("".join([*lines[:12], lines[16], lines[13], lines[14][:9]]))
    calls = []
    assert outcomes(optimize(counted(calls), SQUARE, "ga", 30, out="out")) == outcomes(whole)
    assert len(calls) == 16


def test_a_kill_loses_only_the_trial_in_flight():
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
    assert lines_in("out") == 8
    subprocess.run([sys.executable, "-c", KILLED], check=True)
    calls = Path("calls").read_text().split()
    assert (len(calls), len(set(calls)), lines_in("out")) == (15, 14, 14)


@pytest.mark.parametrize("name", NAMES)
def test_a_larger_budget_extends_the_search(name):
    calls = []
    first = optimize(counted(calls), SQUARE, name, 18, out="out")
    second = optimize(counted(calls), SQUARE, name, 40, out="out")
    assert outcomes(second)[: len(first.trials)] == outcomes(first)
    assert len(calls) == len(second.trials) == len({tuple(p.values()) for p in calls}) == 40
    if name not in ("grid", "sweep"):  # which lay out their points by the budget
        straight = outcomes(optimize(bowl, SQUARE, name, 40))
        assert sorted(map(str, outcomes(second))) == sorted(map(str, straight))
    assert outcomes(optimize(counted(calls), SQUARE, name, 5, out="out")) == outcomes(second)


@pytest.mark.parametrize(
    "change",
    [
        {"space": {"x": tuner.Range(-1, 1), "y": [1.0, 2]}},
        {"space": {"x": tuner.Range(-1, 1, integer=True), "y": [1, 2]}},
        {"strategy": "pso"},
        {"strategy": {"ga": {"elite": 1}}},
        {"direction": "minimize"},
        {"seed": 1},
    ],
    ids=str,
)
def test_another_search_is_refused(change):
    arguments = {"space": {"x": tuner.Range(-1, 1), "y": [1, 2]}, "strategy": "ga", "out": "out"}
    optimize(bowl, budget=3, **arguments)
    with pytest.raises(tuner.InputError, match=f"with another {next(iter(change))}"):
        optimize(bowl, **arguments | change)
    assert lines_in("out") == 3


def test_a_folder_of_something_else_is_left_alone():
    for folder, name in ("notes", "a.txt"), ("foreign", "search.json"):
        Path(folder).mkdir()
        Path(folder, name).write_text("[]")
        for out in folder, f"{folder}/{name}":
            with pytest.raises(tuner.InputError, match="holds something else"):
                optimize(bowl, SQUARE, out=out)
        assert [path.name for path in Path(folder).iterdir()] == [name]
    optimize(bowl, SQUARE, budget=2, out="out")
    with pytest.raises(tuner.InputError, match="holds something else"):
        tune(*blobs(), out="out")


def test_a_folder_is_locked_while_it_is_in_use():
    with pytest.raises(tuner.InputError, match="Another job is working"):
        optimize(lambda _: optimize(bowl, SQUARE, out="out"), SQUARE, out="out")


def test_the_first_format_opens_and_a_later_or_damaged_one_is_refused():
    shutil.copytree(ROOT / "tests/objective/format_1", "out")
    calls, space = [], SQUARE | {"shape": [(1, 2), max], "n": tuner.Range(1, 9, integer=True)}
    assert len(optimize(counted(calls), space, budget=6, out="out").trials) == 6
    assert len(calls) == 2
    with Path("out/trials.jsonl").open("a") as trials:
        trials.write("?\n")
    with pytest.raises(tuner.InputError, match=r"damaged at line 7.*the next call"):
        optimize(bowl, space, out="out")
    Path("out/search.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(tuner.InputError, match="has format 99"):
        optimize(bowl, space, out="out")


def test_an_objective_that_always_failed_starts_anew_once_mended():
    with pytest.raises(tuner.InputError, match="ZeroDivisionError"):
        optimize(lambda params: 1 / 0, SQUARE, budget=4, out="out")
    found = optimize(bowl, SQUARE, budget=4, out="out")
    assert [trial.state for trial in found.trials] == ["complete"] * 4


def test_a_search_is_tracked_by_default_whatever_its_parameters_are_called(caplog):
    names, calls = ["f(x)", "f[x]", "../a/", "λ", "n" * 300], count()

    def loss(params):
        return [3, None, 1, 2][next(calls)]

    space = {name: [(1, 2)] for name in names} | {"x": tuner.Range(0, 1)}
    found = tuner.optimize(loss, space, "random", 4, "minimize")
    (job,), (search,), trials = runs("job"), runs("search"), runs("trial")
    assert "MLflow cannot log" not in caplog.text
    assert (job.info.run_id, job.info.run_name) == (found.run_id, "loss")
    assert [trial.data.metrics.get("score") for trial in trials] == [3, None, 1, 2]
    assert [trial.info.status for trial in trials].count("FAILED") == 1
    assert list(trials[0].data.params.values()).count("(1, 2)") == len(names)
    assert job.data.metrics["score"] == 1
    assert job.data.params["best_x"] == str(found.best.params["x"])
    curve = MlflowClient(resolve_uri(None)).get_metric_history(search.info.run_id, "best_score")
    assert [point.value for point in sorted(curve, key=lambda p: p.step)] == [3, 3, 1, 1]


def test_a_resumed_search_takes_up_its_runs_and_an_extended_one_gets_new_ones(caplog):
    def tracked(objective, budget, **keywords):
        where = {"out": "out", "tracking_uri": Path("store"), "experiment": "mine", "name": "n"}
        return tuner.optimize(objective, SQUARE, "random", budget, **where, **keywords)

    with pytest.raises(KeyboardInterrupt):
        tracked(counted([], stop=3), 6)
    assert tracked(bowl, 6).run_id == tracked(bowl, 6).run_id
    scores = [line["score"] for line in journal("out")]
    assert [trial.data.metrics["score"] for trial in runs("trial", "store")] == scores
    tracked(bowl, 9, timeout=1e-9)
    last = tracked(bowl, 9)
    jobs = runs("job", "store")
    assert [job.info.status for job in jobs] == ["FINISHED"] * 3
    assert jobs[-1].data.metrics["score"] == last.best.score
    assert len(runs("trial", "store")) == 6 + 7 + 9
    assert "MLflow cannot log" not in caplog.text
