"""The built package, away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.helpers import QUICK_OPTIONS, ROOT, cli


def test_an_example_is_copied_with_its_credit_and_replaces_nothing():
    assert cli("example", "statlog_landsat").exit_code == 0
    files = sorted(Path("statlog_landsat").iterdir())
    assert [file.name for file in files] == ["SOURCE.md", "test.csv", "train.csv"]
    files[2].write_text("mine")
    again = cli("example", "statlog_landsat")
    assert again.exit_code == 2 and "exists already" in again.stderr
    assert files[2].read_text() == "mine"
    assert "indian_pines" in cli("example", "pines").stderr and not Path("pines").exists()


def test_the_wheel_runs_the_shipped_example():
    (wheel,) = WheelBuilder(str(ROOT)).build(directory="dist", versions=["standard"])
    zipfile.ZipFile(wheel).extractall("site")
    assert "CC BY 4.0" in Path("site/tuner/data/examples/statlog_landsat/SOURCE.md").read_text()
    command = [sys.executable, "-m", "tuner", "run", "--example", "statlog_landsat", *QUICK_OPTIONS]
    done = subprocess.run(
        [*command, "--no-tracking", "--json", "--out", "out"],
        env=os.environ | {"PYTHONPATH": str(Path("site").resolve())},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(done.stdout)["models"]["default"]["test"]["overall_accuracy"] == 0.896
    assert "site/tuner/data/examples" in Path("out/job.yaml").read_text()
    assert done.stderr.count("Compiling the SVM engine") == 1
