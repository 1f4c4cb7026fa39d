import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    result: Annotated[Path, Argument(help="The result folder of a job.")],
    map: Annotated[Path | None, Option(help="A map from `tuner predict`, to show in it.")] = None,
    out: Annotated[Path | None, Option(help="[default: report.html in the folder]")] = None,
) -> None:
    """Draw a result's report again, as with a finished map."""
    from tuner.apply.reports import write_report

    print(f"Report: {write_report(result, out, map=map)}", file=sys.stderr)
