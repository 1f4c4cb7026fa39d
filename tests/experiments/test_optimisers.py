from pathlib import Path

import pandas as pd
import pytest

import tuner
from experiments import optimisers
from tests.helpers import frame, save


def test_writes_the_studys_tables():
    Path("job.yaml").write_text(f"data: {save(frame())}\nbudget: 5\ntracking: false")
    optimisers.main(["--config", "job.yaml", "--out", "out"])
    f1, deviation = (pd.read_csv(f"out/{name}.csv", index_col=0) for name in ("f1", "deviation"))
    assert list(f1) == ["default", "grid", "ga", "pso", "optuna"]
    assert list(deviation["ga"]) == pytest.approx(list(100 * (f1["ga"] / f1["default"] - 1)))
    p_values = [pair.p_value for pair in tuner.load("out/result").comparisons]
    assert list(pd.read_csv("out/mcnemar.csv")["p_value"]) == pytest.approx(p_values)
