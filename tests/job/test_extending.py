"""A finished job that goes on with a larger budget."""

import shutil

import pytest

import tuner
from tests.helpers import check_mirrored, cli, frame, outcomes, run, save
from tuner.evaluation.folds import ModelFolds

STRATEGIES = {"strategies": ["grid", "random", "ga", "pso", "optuna"], "folds": 2}


def job(budget, out, **keys):
    return run(
        save(frame()),
        test=save(frame(seed=1), "test.csv"),
        budget=budget,
        out=out,
        **STRATEGIES | keys,
    )


def tried(result, strategy):
    return [trial.params for trial in result.trials if trial.strategy == strategy]


def test_no_trial_is_computed_twice_and_the_result_says_what_it_cost(monkeypatch):
    first, whole = job(10, "result"), job(30, "whole")
    scored, score_path = [], ModelFolds.score_path

    def counted(self, x, fold, settings):
        scored.extend(settings * (fold == 0))
        return score_path(self, x, fold, settings)

    monkeypatch.setattr(ModelFolds, "score_path", counted)
    extended = tuner.resume("result", budget=30)
    assert len(first.trials) + len(scored) == len(extended.trials) == 1 + 5 * 30
    for strategy in STRATEGIES["strategies"]:
        before = tried(first, strategy)
        assert tried(extended, strategy)[: len(before)] == before
    for strategy in "random", "optuna":
        assert sorted(map(str, tried(extended, strategy))) == sorted(
            map(str, tried(whole, strategy))
        )
    assert "its test set has been used twice" in extended.verdict and extended.assessments == 2
    assert tuner.load("result").to_json() == extended.to_json()
    assert "used 3 times" in tuner.resume("result", budget=31).verdict


def test_the_command_extends_a_nested_job_and_logs_it():
    first = run(save(frame()), strategies="ga", out="result", tracking=True)
    assert cli("resume", "result", "--budget", "9").exit_code == 0
    extended = tuner.load("result")
    assert (
        len(extended.trials) == 6 * 10
        and "held-out samples have been used twice" in extended.verdict
    )
    assert extended.mlflow.run_id != first.mlflow.run_id
    check_mirrored(extended)


def test_a_stopped_extension_keeps_the_first_result_and_goes_on():
    first = job(6, "result")
    shutil.copytree("result", "unbroken")

    def stop(title, done, total):
        if title.startswith("ga"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuner.resume("result", budget=12, watch=stop)
    assert tuner.load("result").verdict == first.verdict
    with pytest.raises(tuner.InputError, match="unfinished"):
        tuner.resume("result", budget=20)
    extended = tuner.resume("result")
    assert outcomes(extended) == outcomes(tuner.resume("unbroken", budget=12))
    assert extended.assessments == 2


@pytest.mark.parametrize(("budget", "message"), [(3, "Give a larger one"), (10**6, "budget")])
def test_a_wrong_budget_changes_nothing(budget, message):
    first = job(4, "result")
    with pytest.raises(tuner.InputError, match=message):
        tuner.resume("result", budget=budget)
    assert tuner.resume("result").to_json() == first.to_json()
