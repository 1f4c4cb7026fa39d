"""The commands that assess maps: sampling them, comparing them, and their change."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner._common.files import expand
from tuner._common.keywords import given
from tuner.cli import options
from tuner.cli.options import Files, Text
from tuner.cli.progress import watching
from tuner.records.files import REPORT


def compare(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="TABLE | MAP",
            help="One or more maps, or a table with a column of labels for each model.",
        ),
    ],
    reference: Annotated[
        str, Option(metavar="COLUMN", help="The column of a table that holds the true labels.")
    ] = "reference",
    labels: options.Labels = None,
    label: options.Label = None,
    group: options.Group = None,
    legend: Annotated[
        Files,
        Option(
            metavar="FILE...",
            help="A table that renames the classes of the maps and the labels, so that they match.",
        ),
    ] = None,
    agreement: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write a raster of how many maps give each pixel its commonest class.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="Write a report on the maps, with its tables, into this folder."
        ),
    ] = None,
    probability_sample: Annotated[
        bool,
        Option(
            "--probability-sample",
            help="Declare that the points are a random or systematic sample of the first map, "
            "so that areas can be estimated. Points from `tuner sample` do not need this.",
        ),
    ] = False,
    crs: options.Crs = None,
    ignore: options.Ignore = None,
    method: Annotated[
        Literal["exact", "chi2", "corrected"],
        Option(
            help="The form of McNemar's test: exact, or chi-square without or with the "
            "continuity correction."
        ),
    ] = "exact",
    interval: Annotated[
        Literal["wilson", "normal"],
        Option(help="The method for the 95% interval of the overall accuracy."),
    ] = "wilson",
    label_case: options.LabelCase = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Assess maps, or columns of labels, against a reference, and test each pair of them."""
    keywords = given(locals(), "inputs", "reference", "labels", "json")

    from rich.console import Console

    from tuner.report.console import print_comparison

    inputs = expand(inputs)
    if options.is_table(inputs[0]):
        from tuner.apply.compare_table import compare_table

        if len(inputs) > 1 or labels or label or legend or agreement or out or probability_sample:
            raise InputError("Give one table and its --reference, without the options for maps.")
        found = compare_table(inputs[0], reference, group, method, interval, label_case)
    else:
        from tuner._common.validation import split_commas
        from tuner.apply.compare_maps import compare_maps

        keywords["label"] = label or "class"
        keywords |= {"legend": options.one_or_all(legend), "ignore": split_commas(ignore)}
        with watching() as watch:
            found = compare_maps(inputs, options.one_or_all(labels), watch=watch, **keywords)
    if json:
        options.print_json(found.model_dump_json(indent=1) + "\n")
    else:
        print_comparison(Console(), found)
    if out:
        print(f"Report: {out / REPORT}", file=sys.stderr)


def change(
    earlier: Annotated[Path, Argument(help="The map of classes at the earlier date.")],
    later: Annotated[Path, Argument(help="The map of the same ground at the later date.")],
    out: Annotated[
        Path,
        Option(
            metavar="FOLDER",
            help="The folder for the raster of transitions, its tables and a report.",
        ),
    ],
    labels: Annotated[
        Files,
        Option(
            metavar="FILE...",
            help="Sampled points with their true classes in the fields earlier and later. They "
            "correct the areas for the maps' errors.",
        ),
    ] = None,
    legend: Annotated[
        Files,
        Option(
            metavar="FILE...",
            help="A table that renames the classes of both maps, so that they match.",
        ),
    ] = None,
    probability_sample: Annotated[
        bool,
        Option(
            "--probability-sample",
            help="Declare that the points are a random or systematic sample of the "
            "transitions. Points from `tuner sample` do not need this.",
        ),
    ] = False,
    crs: options.Crs = None,
    label_case: options.LabelCase = None,
    json: options.Json = False,
) -> None:
    """Map and tabulate the change between two maps."""
    keywords = given(locals(), "earlier", "later", "out", "json")

    from rich.console import Console

    from tuner.apply.change import map_change
    from tuner.report.console import print_change

    with watching() as watch:
        found = map_change(earlier, later, out, watch=watch, **keywords)
    if json:
        options.print_json(found.model_dump_json(indent=1) + "\n")
    else:
        print_change(Console(), found)
    print(f"Report: {out / REPORT}", file=sys.stderr)


def sample(
    source: Annotated[
        Path,
        Argument(
            metavar="MAP",
            help="A raster of classes, or for the design uncertain a raster of probabilities.",
        ),
    ],
    out: Annotated[
        Path,
        Option(metavar="FILE", help="The file for the points: .gpkg, .geojson, .shp or a table."),
    ],
    design: Annotated[
        Literal["equal", "proportional", "systematic", "uncertain"],
        Option(
            help="Draw as many points in each class, or by each class's area, or on a lattice, "
            "or where the model is least sure."
        ),
    ] = "proportional",
    size: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The number of points in all.  [default: enough for --margin, or 50 for the "
            "design uncertain]",
        ),
    ] = None,
    margin: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="Without --size, draw enough points to know the accuracy to within plus or "
            "minus this much.",
        ),
    ] = 0.05,
    confidence: Annotated[
        float, Option(metavar="SHARE", help="The confidence with which --margin should hold.")
    ] = 0.95,
    expected: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The accuracy that you expect, for --margin. 0.5 needs the most points.",
        ),
    ] = 0.5,
    spacing: Annotated[
        Text,
        Option(
            metavar="SIZE",
            help="In place of --size, the step of a systematic sample: 300m, 10px, or for each "
            "class forest=600,water=90.",
        ),
    ] = None,
    seed: Annotated[
        int, Option(min=0, metavar="N", help="The seed that fixes which points are drawn.")
    ] = 0,
) -> None:
    """Draw points from a map for you to label, to assess the map or to train a better one."""
    from rich.console import Console

    from tuner.geo.maps.sampling import STRATUM, UNCERTAIN, Spacing, sample_map
    from tuner.report.console import table
    from tuner.report.sheets import Heading, Sheet
    from tuner.stats.areas import cochran_size

    steps: Spacing | None = spacing
    if spacing and "=" in spacing:
        pairs = [part.rpartition("=") for part in spacing.split(",")]
        if not all(name for name, _, _ in pairs):
            raise InputError(f"--spacing {spacing!r}: write it as forest=600,water=90.")
        steps = {name.strip(): length for name, _, length in pairs}
    if size is None and spacing is None and design != UNCERTAIN:
        size = cochran_size(margin, confidence, expected)
    points = sample_map(source, design, size, spacing=steps, seed=seed, out=out)
    kind, blanks = (
        "likeliest" if design == UNCERTAIN else STRATUM,
        points.columns[(points == "").all()],
    )
    rows = list(points[kind].value_counts().items())
    headings = [Heading(kind), Heading("points", "d")]
    Console().print(table(Sheet(f"A sample of the {design} design", headings, rows)))
    print(
        f"Wrote {len(points):,} points to {out}. Fill in their `{'` and `'.join(blanks)}`.",
        file=sys.stderr,
    )
