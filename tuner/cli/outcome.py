"""What `run` and `resume` print when a job ends, or stops."""

import re
import secrets
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

from tuner._common.addresses import same_place, without_passwords
from tuner._common.errors import Outage
from tuner.cli import options
from tuner.job.execution import best_so_far
from tuner.records.files import JOB, REPORT
from tuner.report.console import print_result
from tuner.result.folder import is_unfinished
from tuner.result.result import Result
from tuner.tracking.location import is_server, resolve_uri, ui_links


def new_folder(name: str) -> Path:
    """A name that no other job has, even one started in the same second."""
    stem = re.sub(r"\W+", "-", name).strip("-")[:60] + time.strftime("-%Y%m%d-%H%M%S")
    return Path("results", f"{stem}-{secrets.token_hex(2)}")


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, Outage) as error:
        if is_unfinished(folder) and (best := best_so_far(folder)):
            error.add_note(best)
        if (folder / JOB).exists():
            error.add_note(f"To go on: tuner resume {shlex.quote(str(folder))}")
        raise


def present(result: Result, json: bool, on_server: bool = False) -> None:
    if json:
        options.print_json(result.to_json())
    else:
        print_result(Console(), result)
    folder = str(result.folder)
    lines = [f"Result: {folder}", f"Report: {Path(folder, REPORT)}"]
    if result.model().scene:
        lines.append(f"Map it: tuner predict {shlex.quote(folder)} --out map.tif")
    if tracked := result.mlflow:
        uri, start = without_passwords(tracked.tracking_uri), "tuner ui"
        if not same_place(uri, resolve_uri(None)):
            start += f" --tracking-uri {shlex.quote(uri)}"
        how = "" if is_server(uri) else f" (after `{start}`{' on the server' * on_server})"
        run, jobs = ui_links(uri, tracked.experiment_id, tracked.run_id)
        lines += [f"MLflow: {run}{how}", f"All jobs: {jobs}"]
    print(*lines, sep="\n", file=sys.stderr)
