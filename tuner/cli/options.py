"""Options that several commands share."""

import sys
from typing import Annotated, Literal

from typer import Option

Json = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
Workers = Annotated[int | None, Option(min=1, help="Threads.  [default: all cores]")]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows that belong together, such as a polygon's.")
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, if the table leaves it open.")
]
LabelCase = Annotated[
    Literal["merge", "keep"] | None, Option(help="What to do with 'Forest' beside 'forest'.")
]
TrackingUri = Annotated[
    str | None,
    Option(metavar="URI", help="The MLflow store.  [default: MLFLOW_TRACKING_URI, or mlruns/]"),
]


def print_json(text: str) -> None:
    """JSON is UTF-8, whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
