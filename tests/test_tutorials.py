"""The tutorials, followed as they are written.

A block that follows "Save this as `NAME`:" is saved. Each line of an `sh` block is run, and each
line of a `text` block must be in what the last command printed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

BLOCK = re.compile(r"(?:Save\sthis\sas\s`([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.S | re.M)
FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
FILE = re.compile(r"`([\w/]+\.(?:csv|html|md|png|tif))`")


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        shell=True,
        env=os.environ | {"PATH": path, "COLUMNS": "80", "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def squeezed(text):
    return " ".join(text.split())


def figures(text):
    return {figure.replace(",", "") for figure in FIGURE.findall(text)}


@pytest.mark.parametrize("name", ["table", "scene", "estimator"])
def test_the_tutorial_does_what_it_says(name, monkeypatch):
    page = (ROOT / "docs" / "tutorials" / f"{name}.md").read_text(encoding="utf-8")
    blocks, printed = BLOCK.findall(page), ""
    for file, language, content in blocks:
        if file:
            Path(file).write_text(content)
            continue
        for line in content.splitlines():
            if language == "text":
                assert squeezed(line) in squeezed(printed), printed
            elif line.startswith("cd "):
                monkeypatch.chdir(line.removeprefix("cd "))
            else:
                assert language == "sh", "this block is neither saved, run nor checked"
                printed = shell(line)
    assert printed

    prose = BLOCK.sub("", page)
    assert not [file for file in FILE.findall(prose) if not Path(file).exists()]
    shown = " ".join([*(content for *_, content in blocks), Path("SOURCE.md").read_text("utf-8")])
    assert not figures(re.sub("`.*?`", "", prose)) - figures(shown)
