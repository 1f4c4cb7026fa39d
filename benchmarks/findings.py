"""The parts that run each study, and write its findings and its figure into docs/studies.md."""

import shutil
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import pandas as pd

from benchmarks.page import PAGE, seconds
from benchmarks.process import measure

ROOT = PAGE.parent.parent
# Each study's figure, and its columns' titles with their options. The first is the default profile.
STUDIES = {
    "optimisers": ("maps", {"Indian Pines": [], "Simulated mine": ["--full"]}),
    "mixed_pixels": ("mean", {"Indian Pines' spectra": [], "Amazon, real pixels": ["amazon"]}),
    "training_size": ("accuracy", {"Indian Pines": [], "Simulated": ["simulated"]}),
    "agreement": ("maps", {"Simulated": [], "Slovenia": ["slovenia"]}),
    "sampling_design": ("accuracy", {"Simulated": [], "Slovenia": ["slovenia"]}),
}


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


@cache
def _run(name, option=None):
    """Its folder, its seconds and its peak bytes."""
    out = Path(_scratch().name, f"{name}-{option}")
    command = [sys.executable, "-m", f"experiments.{name}", "--out", out]
    if option:
        config = ["--config", f"experiments/configs/{name}_{option}.yaml"]
        command += [option] if option == "--full" else config
    return out, *measure([*command, "--tracking-uri", Path(_scratch().name, "mlruns")], ROOT)


def _cell(finding):
    text = finding["ours"].lstrip("'")
    return text if finding["verdict"] == "new" else f"**{finding['verdict'].capitalize()}**: {text}"


def findings(name, options):
    figure, columns = STUDIES[name]
    folders = {title: _run(name, *option)[0] for title, option in columns.items()}
    shutil.copyfile(_run(name)[0] / f"{figure}.png", PAGE.with_name("studies") / f"{name}.png")
    tables = {title: pd.read_csv(folder / "findings.csv") for title, folder in folders.items()}
    for number, paper in next(iter(tables.values()))["paper"].items():
        yield {"The paper": paper} | {
            key: _cell(table.loc[number]) for key, table in tables.items()
        }


def profiles(options):
    for name in STUDIES:
        yield {"": f"`{name}`", "the default profile": seconds(_run(name)[1])}


PARTS = {f"{name}_findings": partial(findings, name) for name in STUDIES} | {"profiles": profiles}
