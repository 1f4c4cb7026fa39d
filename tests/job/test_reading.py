import inspect
from pathlib import Path

import pytest

import tuner
from tests.helpers import blobs, tune
from tuner.evaluation.training import Learner
from tuner.job.config.reading import DATA_KEYS, read_job
from tuner.job.config.schema import Job
from tuner.job.config.space import family_space
from tuner.models.family import get_family
from tuner.search.parameters import Range

JOB = """
data: {train: train.csv, label: cover}
space:
  kernel: [linear, rbf]
  C: {low: 2^-3, high: 1e2, log: true}
  gamma: [2^-11, 1e-3, 2**-1, 1]
strategies: {ga: {population: 6}, pso: }
budget: 2^4
"""


def write(text, name="jobs/job.yaml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def test_a_job_file(tmp_path):
    job = read_job(write(JOB))
    assert job.data.train == tmp_path / "jobs" / "train.csv"
    assert (job.name, job.budget, job.strategies["ga"]["population"]) == ("job", 16, 6)
    assert family_space("svm", {"svm": Learner(get_family("svm"), {})}, job.space, 3).branches == [
        {"kernel": ("linear",), "C": Range(0.125, 100, True)},
        {"kernel": ("rbf",), "C": Range(0.125, 100, True), "gamma": (2**-11, 0.001, 0.5, 1)},
    ]


def test_a_job_that_was_copied_from_a_web_page():
    copied = JOB.replace(": ", ":\xa0").replace("\n  ", "\n\xa0\xa0")
    assert read_job(write(copied)) == read_job(write(JOB))


def test_options_override_the_file(tmp_path):
    job = read_job(
        write(JOB), strategies="grid,ga", kernel="poly", test="t.csv", seed=3, folds=None
    )
    assert (job.data.test, job.data.label, job.seed, job.folds) == (
        tmp_path / "t.csv",
        "cover",
        3,
        5,
    )
    assert (list(job.strategies), job.strategies["ga"]["population"]) == (["grid", "ga"], 6)
    assert [(part["kernel"], part["C"]["low"]) for part in job.space] == [("poly", "2^-3")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bugdet: 3", "Did you mean 'budget'"),
        ("data: {train: a.csv, ignore: [x]}", "ignore is only for a scene"),
        ("data: {trian: a.csv}", "data: Unknown key 'trian'. Did you mean 'train'"),
        ("strategies: [optnua]", "Did you mean 'optuna'"),
        ("strategies: {ga: {populaton: 3}}", "strategies.ga: .* Did you mean 'population'"),
        ("strategies: {ga: {population: 1}}", "strategies.ga.population"),
        ("metric: kapa", "Did you mean 'kappa'"),
        ("model: smv", "Did you mean 'svm'"),
        ("folds: 1", "folds"),
        ("memory: 2", "memory"),
        ("seed: 1\nseed: 2", "line 2: 'seed' comes twice"),
        ("seed: [1", "line 1"),
        ("data:\n\ttrain: a.csv", "line 2.* not tabs"),
        ("- a", "keys and values"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
    ],
)
def test_mistakes_in_a_file_are_named(text, cause):
    with pytest.raises(tuner.InputError, match=cause):
        read_job(write(text))


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"gama": [1]}, "Did you mean 'gamma'"),
        ({"kernel": ["rfb"]}, "Did you mean 'rbf'"),
        ({"C": [-3]}, "not positive"),
        ({"C": ["big"]}, "not a number"),
        ({"C": []}, "empty"),
        ({"C": {"low": 2, "high": 1}}, "low is above high"),
        ({"C": {"low": 1, "hihg": 2}}, "Did you mean 'high'"),
        ({"degree": [2.5]}, "whole number"),
        ({"C": [1, 2, 3], "gamma": [1, 2], "kernel": "rbf"}, "6 settings, but the budget is 4"),
    ],
)
def test_mistakes_in_a_space_are_refused_before_any_work(space, cause):
    with pytest.raises(tuner.InputError, match=cause):
        tune(*blobs(), space=space, kernel=None, out="out")
    assert not Path("out").exists()


def test_run_spells_out_every_key_of_a_job():
    keywords = set(inspect.signature(tuner.run).parameters) - {"job", "example", "kernel"}
    keys = set(Job.model_fields) - {"model_options", "from_python"}  # which `model` fills
    assert keywords == {*keys, *DATA_KEYS}
    assert set(inspect.signature(tuner.tune).parameters) >= keys - {"data", "context"}
