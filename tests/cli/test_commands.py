import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from mlflow import MlflowClient

import tuner
from tests import helpers
from tests.helpers import QUICK_OPTIONS, TUNER, cli, frame, python, save

ODD = ("NA", "None", "01", "forêt", "Forest (dense), 50%", "=1+1", "<b>", "[bold]x[/]", "{=A1}")


def run(*arguments):
    return cli("run", *arguments, *QUICK_OPTIONS, "--no-tracking", "--out", "out")


def read(name, **options):
    return pd.read_csv(name, dtype=str, keep_default_na=False, **options)


def test_json_output_is_the_result_file():
    done = run(save(frame()), "--json")
    assert done.exit_code == 0
    assert done.stdout_bytes == Path("out/result.json").read_bytes()
    assert json.loads(done.stdout)["best"] in ("default", "grid")
    assert "grid trials: 24/24" in done.stderr
    assert list(read("out/predictions.csv")) == ["row", "group", "reference", "default", "grid"]


def test_odd_labels_stay_text_in_every_output():
    done = run(save(frame((12,) * len(ODD), ODD)))
    assert all(label in done.stdout for label in ODD)
    assert set(read("out/predictions.csv")["reference"]) == set(ODD)
    expected = list(tuner.load("out").predict(pd.read_csv("train.csv")))
    for name in "p.csv", "p.tsv", "p.parquet", "p.xlsx":
        assert cli("predict", "out", "train.csv", "--out", name).exit_code == 0
    assert list(read("p.csv")["predicted"]) == expected
    assert list(read("p.tsv", sep="\t")["predicted"]) == expected
    assert list(pd.read_parquet("p.parquet")["predicted"]) == expected
    sheet = openpyxl.load_workbook("p.xlsx").active
    assert [cell.value for cell in sheet["E"][1:]] == expected
    assert {cell.data_type for cell in (*sheet["D"], *sheet["E"])} == {"s"}


def test_predict_keeps_every_row_and_matches_columns_by_name():
    table = frame()
    run(save(table))
    new = table[["swir", "red", "nir"]].assign(site=[f"0{n}" for n in range(90)])
    new.loc[2, ["swir", "red", "nir"]] = np.nan
    done = cli("predict", "out", save(new, "new.csv"), "--out", "p.csv", "--use", "default")
    expected = list(tuner.load("out").predict(table, "default"))
    expected[2] = ""
    assert list(read("p.csv")["predicted"]) == expected
    assert list(read("p.csv")["site"]) == list(new["site"])
    assert "1 of 90 rows" in done.stderr


def test_compare_repeats_a_jobs_comparison_groups_included():
    run(save(frame().assign(stand=np.arange(90) // 5)), "--group", "stand")
    found = json.loads(
        cli("compare", "out/predictions.csv", "--reference", "reference", "--json").stdout
    )
    result = json.loads(Path("out/result.json").read_text())
    assert found["comparisons"] == result["comparisons"]
    assert found["models"] == {name: model["test"] for name, model in result["models"].items()}
    assert found["models"]["grid"]["interval_method"] == "korn-graubard"


def test_compare_a_users_table():
    truth = ["a"] * 150 + ["b"] * 50
    table = pd.DataFrame({"Truth": truth, "m1": ["a"] * 60 + ["b"] * 140})
    save(table.assign(m2=["b"] * 60 + ["a"] * 90 + ["b"] * 50, lon=np.arange(200) / 7), "t.csv")
    done = cli("compare", "t.csv", "--reference", "truth", "--method", "corrected", "--json")
    (pair,) = json.loads(done.stdout)["comparisons"]
    assert (pair["only_a"], pair["only_b"], round(pair["statistic"], 2)) == (60, 90, 5.61)
    assert "m2 is better" in cli("compare", "t.csv", "--reference", "truth").stdout


def test_strategies_are_listed_with_their_options():
    listing = cli("strategies").stdout
    assert all(f"{name}:" in listing for name in ("grid", "random", "ga", "pso", "optuna"))
    assert "population: 12" in listing


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "Give a job file"),
        (["run", "nowhere.csv"], "no file"),
        (["run", "nowhere.yaml"], "cannot be read"),
        (["run", "train.csv", "--label", "klass"], "Did you mean 'class'"),
        (["run", "train.csv", "--strategy", "pos"], "Did you mean 'pso'"),
        (["run", "train.csv", "--out", "train.csv"], "already holds"),
        (["run", "train.csv", "--budget", "0"], "budget"),
        (["predict", ".", "train.csv", "--out", "p.csv"], "not a result folder"),
        (["predict", "out", "train.csv", "--out", "train.csv"], "is the input"),
        (["predict", "out", "train.csv", "--out", "p.doc"], "table format"),
        (["predict", "out", "train.csv", "--out", "p.csv", "--use", "ga"], "Unknown model 'ga'"),
        (["predict", "out", "out/predictions.csv", "--out", "p.csv"], "Unknown column 'red'"),
        (["compare", "train.csv", "--reference", "class"], "no other column"),
    ],
    ids=" ".join,
)
def test_wrong_input_gives_one_message_and_status_2(arguments, cause):
    run(save(frame()))
    done = cli(*arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    (message,) = done.stderr.splitlines()
    assert cause in message


def test_help_imports_nothing_heavy():
    code = "import sys, tuner.cli.main; print(*sys.modules)"
    assert not {"numpy", "pandas", "pydantic", "mlflow"} & set(python(code).stdout.split())


def test_ctrl_c_stops_the_solver_and_leaves_no_run_open():
    def runs():
        store = Path("mlruns/mlflow.db").resolve()
        return MlflowClient(f"sqlite:///{store}").search_runs(["1"]) if store.exists() else []

    save(frame((2000, 2000, 2000)).assign(nir=np.arange(6000) % 97 * 0.5))
    Path("job.yaml").write_text(
        "data: train.csv\nstrategies: grid\nfolds: 100\nspace: {kernel: linear, C: 1e9}"
    )
    command = [*TUNER, "run", "job.yaml", "--out", "out"]
    with helpers.background(command, stderr=subprocess.PIPE, text=True) as job:
        trials = Path("out/trials.jsonl")
        helpers.wait_until(lambda: trials.exists() and trials.stat().st_size)
        helpers.wait_until(lambda: len(runs()) > 1)
        job.send_signal(signal.SIGINT)
        # The search would go on for minutes; the generous wait is for a busy machine.
        assert "Traceback" not in job.communicate(timeout=15)[1]
    assert job.returncode == 130
    assert not Path("out/result.json").exists()
    assert {run.info.status for run in runs() if run.data.tags["tuner.kind"] != "trial"} == {
        "KILLED"
    }
