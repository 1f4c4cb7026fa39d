import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner.cli import options


def predict(
    result: Annotated[Path, Argument(help="The result folder of a job.")],
    table: Annotated[Path, Argument(help="A table with the features that the job used.")],
    out: Annotated[Path, Option(help="The table to write: .csv, .tsv, .xlsx or .parquet.")],
    use: Annotated[
        str | None, Option(metavar="NAME", help="A model, such as ga.  [default: the best]")
    ] = None,
    decimal: options.Decimal = None,
    workers: options.Workers = None,
) -> None:
    """Copy a table, adding the column `predicted`."""
    from tuner.job.tables import predict_table
    from tuner.result.folder import load

    rows = predict_table(load(result).model(use), table, out, decimal, workers)
    print(f"Wrote {rows:,} rows to {out}", file=sys.stderr)
