"""What every study shares: its command, its design, work that can be resumed, and its output."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import joblib
import pandas as pd
import yaml
from filelock import FileLock, Timeout
from matplotlib.figure import Figure
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from rich.console import Console
from rich.progress import track

import tuner
from experiments.verdicts import Finding

VERDICTS = {True: "holds", False: "does not hold", None: "cannot be told"}
DESIGN = "design.yaml"

Row = dict[str, Any]


class Design(BaseModel):
    """Its defaults are the quick design, and FULL has the paper's values."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    FULL: ClassVar[dict[str, Any]] = {}
    seed: int = Field(0, ge=0, lt=2**31)


def crossed(**factors: Iterable[Any]) -> list[Row]:
    return [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]


@contextmanager
def without_notes() -> Iterator[None]:
    """For a step whose advice to tuner's user is nothing that the study's user could act on."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _numbered(work: Callable[..., list[Row]], number: int, arguments: Row) -> str:
    return json.dumps([number, work(**arguments)], default=lambda value: value.tolist()) + "\n"


@dataclass
class Study:
    name: str
    out: Path
    home: Path  # from which the design's paths start
    workers: int = -1
    tracking_uri: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    findings: list[Row] = field(default_factory=list)

    def map(self, work: Callable[..., list[Row]], cells: Sequence[Row], **shared: Any) -> Any:
        """A data frame of the rows that `work` gives for each cell, beside the cell's levels.

        Cells run in separate processes. Each is saved as it ends, and is not run again unless
        the cells or the `shared` arguments change.
        """
        path = self.out / "cells" / f"{work.__name__}-{joblib.hash((cells, shared))[:12]}.jsonl"
        path.parent.mkdir(exist_ok=True)
        with path.open("ab+") as journal:
            journal.truncate(path.read_bytes().rfind(b"\n") + 1)  # a stop may have torn a line
            done = dict(map(json.loads, path.read_bytes().splitlines()))
            if done:
                print(f"{work.__name__}: {len(done)} of {len(cells)} are done.", file=sys.stderr)
            waiting = [number for number in range(len(cells)) if number not in done]
            tasks = (joblib.delayed(_numbered)(work, n, cells[n] | shared) for n in waiting)
            lines = joblib.Parallel(self.workers, return_as="generator_unordered", batch_size=1)
            console = Console(stderr=True)
            for line in track(lines(tasks), work.__name__, len(waiting), console=console):
                journal.write(line.encode())
                journal.flush()
                done.update([json.loads(line)])
        return pd.DataFrame([cell | row for n, cell in enumerate(cells) for row in done[n]])

    def file(self, name: str) -> Path:
        """The place of an output, which is logged with the run."""
        self.files.append(self.out / name)
        return self.files[-1]

    def table(self, name: str, table: pd.DataFrame) -> None:
        def as_text(cell: Any) -> Any:  # a spreadsheet would run a class named =1+1
            risky = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            return f"'{cell}" if risky else cell

        flat = table.reset_index(drop=table.index.names == [None])
        flat.columns = [as_text(" ".join(map(str, c)).strip()) for c in _tuples(flat.columns)]
        flat.map(as_text).to_csv(self.file(f"{name}.csv"), index=False, float_format="%.6g")

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.file(f"{name}.png"), dpi=90)

    def judged(self, findings: Iterable[Finding]) -> None:
        for paper, ours, holds in findings:
            self.findings.append({"paper": paper, "ours": ours, "verdict": VERDICTS[holds]})

    def addition(self, ours: str) -> None:
        self.findings.append({"paper": "Not in the paper", "ours": ours, "verdict": "new"})


def _tuples(names: Iterable[Any]) -> list[tuple[Any, ...]]:
    return [name if isinstance(name, tuple) else (name,) for name in names]


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Any:
    """A figure and its (row, column) axes, each about `size` inches."""
    figure = Figure((columns * size[0], rows * size[1]), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _read_design[D: Design](kind: type[D], full: bool, config: Path | None) -> D:
    try:
        given = yaml.safe_load(os.path.expandvars(config.read_text("utf-8-sig"))) if config else {}
        if not isinstance(given, Mapping | None):
            raise tuner.InputError(f"{config} must hold keys and values, such as `seed: 1`.")
        return kind.model_validate((kind.FULL if full else {}) | dict(given or {}))
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise tuner.InputError(f"{config} cannot be read: {error}") from error
    except ValidationError as error:
        first, keys = error.errors()[0], ", ".join(kind.model_fields)
        place = ".".join(map(str, first["loc"]))
        raise tuner.InputError(f"{config}: {place}: {first['msg']}. Keys: {keys}.") from error


def _conduct[D: Design](study: Study, design: D, run: Callable[[Study, D], None]) -> None:
    settings, record = design.model_dump(mode="json"), study.out / DESIGN
    text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
    occupied = study.out.is_file() or any(study.out.glob("[!.]*"))
    begun = any(path.stat().st_size for path in study.out.glob("cells/*"))
    if occupied and not (record.is_file() and (record.read_text() == text or not begun)):
        raise tuner.InputError(f"{study.out} holds something else. Choose another --out.")
    study.out.mkdir(parents=True, exist_ok=True)
    with FileLock(study.out / ".lock", blocking=False):
        study.file(DESIGN).write_text(text)
        run(study, design)
        study.table("findings", pd.DataFrame(study.findings))
    for finding in study.findings:
        print("{paper}\n    {verdict}: {ours}".format_map(finding))
    try:
        tuner.log_study(study.name, settings, study.metrics, study.files, study.tracking_uri)
    except tuner.Outage as error:
        print(f"{error} Run the command again to log the study later.", file=sys.stderr)
    print(f"The tables and figures are in {study.out}.", file=sys.stderr)


def main[D: Design](name: str, kind: type[D], run: Callable[[Study, D], None]) -> None:
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=kind.__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a stopped study goes on there")
    parser.add_argument("--full", action="store_true", help="the paper's whole design")
    parser.add_argument("--config", type=Path, help=f"YAML with {', '.join(kind.model_fields)}")
    parser.add_argument("--workers", type=int, help="processes (default: all cores)")
    parser.add_argument("--tracking-uri", help="MLflow's store (default: as for tuner run)")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    home = options.config.parent if options.config else Path()
    out, workers = options.out.resolve(), options.workers or -1
    try:
        design = _read_design(kind, options.full, options.config)
        _conduct(Study(name, out, home.resolve(), workers, options.tracking_uri), design, run)
    except tuner.InputError as error:
        parser.exit(2, f"{error}\n")
    except Timeout:
        parser.exit(2, f"Another study is working in {out}. Choose another --out.\n")
    except OSError as error:
        parser.exit(1, f"The study cannot go on: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. The same command goes on from here.\n")
