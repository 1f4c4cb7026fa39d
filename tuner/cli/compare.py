from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner._common.files import expand
from tuner.cli import options
from tuner.cli.progress import watching


def compare(
    inputs: Annotated[
        list[Path],
        Argument(metavar="TABLE | MAP...", help="A table with a column for each model, or maps."),
    ],
    reference: Annotated[
        str, Option(metavar="COLUMN", help="A table's true labels.")
    ] = "reference",
    labels: options.Labels = None,
    label: options.Label = None,
    group: options.Group = None,
    legend: Annotated[
        list[Path] | None, Option(help="A table that harmonises the classes.")
    ] = None,
    agreement: Annotated[Path | None, Option(help="Write where the maps agree.")] = None,
    probability_sample: Annotated[
        bool,
        Option("--probability-sample", help="The points are one, of the first map: give areas."),
    ] = False,
    crs: options.Crs = None,
    ignore: options.Ignore = None,
    method: Annotated[
        Literal["exact", "chi2", "corrected"], Option(help="The form of McNemar's test.")
    ] = "exact",
    interval: Annotated[
        Literal["wilson", "normal"], Option(help="The interval for overall accuracy.")
    ] = "wilson",
    label_case: options.LabelCase = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Assess maps, or columns of labels, against a reference, and test each pair of them."""
    from rich.console import Console

    from tuner.report.console import print_comparison

    inputs = expand(inputs)
    if options.is_table(inputs[0]):
        from tuner.apply.compare_table import compare_table

        if len(inputs) > 1 or labels or label or legend or agreement or probability_sample:
            raise InputError("Give one table and its --reference, without the options for maps.")
        found = compare_table(inputs[0], reference, group, method, interval, label_case)
    else:
        from tuner._common.validation import split_commas
        from tuner.apply.compare_maps import compare_maps

        with watching() as watch:
            found = compare_maps(
                inputs,
                options.one_or_all(labels),
                label=label or "class",
                group=group,
                legend=options.one_or_all(legend),
                agreement=agreement,
                probability_sample=probability_sample,
                crs=crs,
                ignore=split_commas(ignore),
                method=method,
                interval=interval,
                label_case=label_case,
                decimal=decimal,
                watch=watch,
            )
    if json:
        options.print_json(found.model_dump_json(indent=1) + "\n")
    else:
        print_comparison(Console(), found)
