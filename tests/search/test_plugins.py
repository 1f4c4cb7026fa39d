"""Strategies from separately installed packages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tuner
from tests.helpers import (
    TUNER,
    blocks,
    cut,
    essence,
    frame,
    install_package,
    journal,
    runs_of,
    save,
)

FAULTY = """
from tuner.search.strategies.random import Random

class Late(Random):
    def tell(self, trials):
        1 / 0

class Exits:
    def __init__(self, space, *, budget, seed):
        raise SystemExit(3)
"""
POINTS = """
late = "faulty:Late"
exits = "faulty:Exits"
absent = "nowhere:Absent"
ga = "faulty:Exits"
"""


@pytest.fixture
def call(tmp_path):
    """Runs a command that sees the manual's plug-in, and one that is broken in every way."""
    module, _ = blocks("plugins.md", "python")
    (project,) = blocks("plugins.md", "toml")
    site = tmp_path / "site"
    install_package(tmp_path / "a", {"tuner_climb.py": module, "pyproject.toml": project}, site)
    project = project.replace('"tuner-climb"', '"faulty"').rpartition("climb =")[0] + POINTS
    install_package(tmp_path / "b", {"faulty.py": FAULTY, "pyproject.toml": project}, site)
    save(frame()), save(frame(seed=1), "test.csv")
    env = os.environ | {"PYTHONPATH": str(site)}
    return lambda *command: subprocess.run(command, env=env, capture_output=True, text=True)


JOB = *TUNER, "run", "train.csv", "--test", "test.csv", "--budget", "20", "--out", "out", "--json"


def test_the_manuals_plug_in_gets_budget_tracking_resuming_and_comparison(call):
    result = json.loads(call(*JOB, "--strategy", "climb,grid").stdout)
    assert result["models"]["climb"]["trials"] == 20
    assert ("climb", "grid") in {(pair["a"], pair["b"]) for pair in result["comparisons"]}
    assert len({str(t["params"]) for t in journal("out") if t["strategy"] == "climb"}) == 20
    logged = [run.data.tags["tuner.strategy"] for run in runs_of(tuner.load("out"), "trial")]
    assert logged.count("climb") == 20
    whole = essence("out")
    cut("out", 10)
    assert "Going on from the 7 trials" in call(*TUNER, "resume", "out", "--no-tracking").stderr
    assert essence("out") == whole


def test_the_manuals_plug_in_passes_the_contract(call):
    Path("test_climb.py").write_text(blocks("plugins.md", "python")[1])
    done = call(sys.executable, "-m", "pytest", "-q", "test_climb.py")
    assert done.returncode == 0, done.stdout


def test_broken_plug_ins_take_down_nothing_else(call):
    listing = call(*TUNER, "strategies").stdout
    assert "absent: The strategy 'absent' is broken: ModuleNotFoundError" in listing
    assert "climb: Random steps" in listing
    done = call(*JOB, "--strategy", "exits,late,ga", "--no-tracking")
    trials = {name: own["trials"] for name, own in json.loads(done.stdout)["models"].items()}
    assert trials == {"default": 1, "late": 16, "ga": 20, "vote": 0}
    assert "late ended after 16 trials" in done.stderr
    assert "ZeroDivisionError: division by zero (faulty.py:6)" in done.stderr
    assert "exits ended after 0 trials" in done.stderr
    done = call(*JOB, "--strategy", "absent,ga")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
