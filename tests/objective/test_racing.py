"""Objectives that yield their scores, and are dropped when they are behind."""

import random
from functools import partial
from pathlib import Path

import pytest

import tuner
from tests.helpers import journal
from tuner.search.registry import STRATEGIES

SQUARE = {"x": tuner.Range(-1, 1), "y": tuner.Range(-1, 1)}
EPOCHS = 10
optimize = partial(tuner.optimize, space=SQUARE, direction="minimize", tracking=False)


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] + 0.2) ** 2


def losses(params):
    for epoch in range(1, EPOCHS + 1):
        yield bowl(params) + 1 / epoch


def fates(trials):
    return [(t.params, t.state, t.score, t.heats, t.estimate) for t in trials]


@pytest.mark.parametrize("name", STRATEGIES.built_in)
def test_a_race_saves_steps_and_does_not_depend_on_the_workers(name, caplog):
    steps, closed = [], []

    def counted(params):
        try:
            for loss in losses(params):
                steps.append(loss)
                yield loss
        finally:
            closed.append(params)

    found = optimize(counted, strategy=name)
    pruned = [trial for trial in found.trials if trial.state == "pruned"]
    assert len(steps) < 0.85 * EPOCHS * len(found.trials) and len(closed) == len(found.trials)
    assert found.best.params == min((trial.params for trial in found.trials), key=bowl)
    assert found.best.score == pytest.approx(bowl(found.best.params) + 1 / EPOCHS)
    assert [t.estimate for t in pruned] == pytest.approx([bowl(t.params) + 0.1 for t in pruned])
    assert all(trial.score is None for trial in pruned) and "failed" not in caplog.text
    assert fates(optimize(losses, strategy=name, workers=5).trials) == fates(found.trials)


@pytest.mark.parametrize("name", ["grid", "ga", "optuna"])
def test_a_stopped_race_goes_on_as_an_unbroken_one(name):
    whole = optimize(losses, strategy=name, out="out", workers=3)
    lines = Path("out/trials.jsonl").read_text().splitlines(keepends=True)
    assert "pruned" in {line["state"] for line in journal("out")[:22]}
    Path("out/trials.jsonl").write_text("".join(lines[:22]))
    assert fates(optimize(losses, strategy=name, out="out").trials) == fates(whole.trials)


def test_ask_and_tell_races_alike_in_any_order():
    search = tuner.Search(SQUARE, "random", direction="minimize", racing=True)
    while batch := list(iter(search.ask, None)):
        random.Random(0).shuffle(batch)
        for params in batch:
            for loss in losses(params):
                if not search.goes_on(params, loss):
                    break
            search.tell(params, loss)
    assert search.done and fates(search.trials) == fates(optimize(losses, strategy="random").trials)
    with pytest.raises(tuner.InputError, match="racing=True"):
        (plain := tuner.Search(SQUARE)).goes_on(plain.ask(), 1.0)


def test_pruned_trials_are_tracked():
    from mlflow import MlflowClient

    found = optimize(losses, strategy="random", budget=12, tracking=True, tracking_uri="store")
    client = MlflowClient(tuner.tracking.location.resolve_uri("store"))
    experiment = client.get_run(found.run_id).info.experiment_id
    runs = client.search_runs([experiment], "tags.tuner.state = 'pruned'")
    assert len(runs) == sum(trial.state == "pruned" for trial in found.trials) > 0
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_what_a_generator_returns_is_its_score():
    def returning(params):
        yield 1.0
        return 2.0

    assert optimize(returning, budget=1).best.score == 2


@pytest.mark.parametrize(
    ("scores", "cause"),
    [([], "was None"), ([1, float("nan"), 1], "was nan"), (["a"], "one number")],
)
def test_a_generator_without_a_number_fails(scores, cause):
    def objective(params):
        yield from scores

    with pytest.raises(tuner.InputError, match=cause):
        optimize(objective, budget=2)


def test_a_function_that_only_returns_a_generator_is_told_to_yield():
    with pytest.raises(tuner.InputError, match="yield from"):
        optimize(lambda params: losses(params), budget=2)
