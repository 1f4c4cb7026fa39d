from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tuner.cli import options


def compare(
    table: Annotated[Path, Argument(help="True labels, and a column of labels for each model.")],
    reference: Annotated[str, Option(metavar="COLUMN", help="The true labels.")] = "reference",
    group: options.Group = None,
    method: Annotated[
        Literal["exact", "chi2", "corrected"], Option(help="The form of McNemar's test.")
    ] = "exact",
    interval: Annotated[
        Literal["wilson", "normal"], Option(help="The interval for overall accuracy.")
    ] = "wilson",
    label_case: options.LabelCase = None,
    json: options.Json = False,
) -> None:
    """Assess columns of labels against a reference, and test each pair of them."""
    from rich.console import Console

    from tuner.job.tables import compare_table
    from tuner.report.console import print_comparison

    found = compare_table(table, reference, group, method, interval, label_case)
    if json:
        options.print_json(found.model_dump_json(indent=1) + "\n")
    else:
        print_comparison(Console(), found.models, found.comparisons)
