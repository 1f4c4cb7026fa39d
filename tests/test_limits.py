"""Input past a limit is refused before any work. Without the checks, these would not end."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.helpers import ROOT, blobs, frame, run, save, tune
from tuner._common import limits
from tuner.job.config.reading import read_job

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 15)
)
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 50)}]}}\n" for n in range(1, 8)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(BOMB, "over 200,000 values", id="aliases"),
        pytest.param(MERGES, "over 200,000 values", id="merges"),
        pytest.param("space: &a [*a]", "over 20 levels", id="endless"),
        pytest.param("space: " + "[" * 500_000, "over 20 levels", id="brackets"),
        pytest.param(
            "".join(f"{' ' * n}a:\n" for n in range(1200)), "over 20 levels", id="indents"
        ),
        pytest.param("#" * 1_000_001, "limit of 1,000,000", id="bytes"),
        pytest.param("budget: 100001", "100000", id="budget"),
    ],
)
def test_a_job_file(text, cause):
    Path("job.yaml").write_text(text)
    with pytest.raises(tuner.InputError, match=cause):
        read_job("job.yaml")


def test_a_job_as_a_mapping():
    job = {}
    job["data"] = job
    with pytest.raises(tuner.InputError, match="over 20 levels"):
        tuner.run(job)


@pytest.mark.parametrize(
    ("shape", "classes", "cause"),
    [
        ((20, 10_001), 2, "10,001 features"),
        ((2_000_001, 1), 2, "2,000,001 samples"),
        ((9000, 2), 256, "255"),
    ],
)
def test_samples(shape, classes, cause):
    with pytest.raises(tuner.InputError, match=cause):
        tune(np.zeros(shape), np.arange(shape[0]) % classes, task="classification")


def test_tables():
    Path("wide.csv").write_text("class" + ",b" * 20_000 + "\n")
    os.truncate(save(frame(), "long.csv"), limits.LARGEST_TABLE + 1)
    pd.DataFrame(np.zeros((1, 20_001))).rename(columns=str).to_parquet("wide.parquet")
    for name in "wide.csv", "wide.parquet", "long.csv":
        with pytest.raises(tuner.InputError, match=r"20,001 columns|2,000,000,001 bytes"):
            run(name)


def test_spaces():
    many = list(np.geomspace(0.01, 1, 1000))
    with pytest.raises(tuner.InputError, match="1,001 values"):
        tune(*blobs(), space={"C": [*many, 2]})
    with pytest.raises(tuner.InputError, match="1,000,000 settings"):
        tune(*blobs(), space={"C": many, "gamma": many}, budget=None)
    huge = {"C": {"low": 1, "high": 2}, "gamma": many, "coef0": many, "degree": [1, 2, 3]}
    trials = tune(*blobs(), test=blobs(seed=1), space=huge, kernel="poly").trials
    assert len({trial.params["gamma"] for trial in trials[1:]}) == 4


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            assert any(text in page for text in (f"{value:,}", f"{value // 10**6:,} MB")), name
