"""The commands for maps, tables, reports, comparisons and features."""

import sys
from pathlib import Path
from shlex import quote
from typing import Annotated, Literal

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner._common.files import check_outputs, expand
from tuner._common.keywords import given
from tuner.cli import options
from tuner.cli.options import Files, Text
from tuner.cli.progress import watching
from tuner.records.files import REPORT

FOR_TABLES = {"use", "probabilities", "interval", "force", "workers"}


def predict(
    result: Annotated[Path, Argument(help="The result folder of a job.")],
    out: Annotated[
        Path, Option(help="A .tif for a scene; .csv, .tsv, .xlsx or .parquet for a table.")
    ],
    inputs: Annotated[
        Files,
        Argument(
            metavar="[INPUT]...", help="A table, or a scene's files.  [default: the job's scene]"
        ),
    ] = None,
    use: Annotated[
        Text, Option(metavar="NAME", help="A model, such as ga.  [default: the best]")
    ] = None,
    probabilities: Annotated[
        Path | None, Option(help="Also write each class's calibrated probability.")
    ] = None,
    novelty: Annotated[
        Path | None, Option(help="Also write how unlike the training samples each pixel is.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="For a regression, also write an interval, such as 0.9."),
    ] = None,
    min_unit: Annotated[
        Text, Option(metavar="AREA", help="The smallest patch to keep: 9px, 0.5ha.")
    ] = None,
    mask: options.Mask = None,
    mask_values: options.MaskValues = None,
    mask_bits: options.MaskBits = None,
    nodata: options.Nodata = None,
    dates: options.Dates = None,
    aoi: Annotated[
        Path | None, Option(help="Polygons to map, or none.  [default: the job's]")
    ] = None,
    year: options.Year = None,
    force: Annotated[
        bool, Option("--force", help="Map a scene that does not seem to fit the model.")
    ] = False,
    decimal: options.Decimal = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Map a scene, or copy a table with the column `predicted` added."""
    keywords = given(locals(), "result", "out", "inputs", "decimal")

    from tuner.result.folder import load

    found, inputs = load(result), expand(inputs or ())
    if inputs and options.is_table(inputs[0]):
        from tuner.apply.inputs import job_files
        from tuner.apply.tables import predict_table

        if len(inputs) > 1 or keywords.keys() - FOR_TABLES:
            raise InputError("Give one table, without the options that are for scenes.")
        model, kept = found.model(use), job_files(found)
        rows = predict_table(model, inputs[0], out, probabilities, decimal, workers, kept, interval)
        print(f"Wrote {rows:,} rows to {out}", file=sys.stderr)
        return
    from tuner.apply.mapping import predict_map

    with watching() as watch:
        counts = predict_map(found, inputs, out, watch=watch, **keywords)
    out, done = counts.maps[-1], f"Mapped {sum(counts.values()):,} pixels to "
    done += ", ".join(map(str, counts.maps))
    if found.continuous:
        print(done, file=sys.stderr)
        return
    print(f"{done}; see {out.with_suffix('.png')}", file=sys.stderr)
    print(
        "The job's accuracy is that of its labels. The map's needs `tuner sample "
        f"{quote(str(out))} --out points.gpkg` and, with those points labelled, `tuner compare "
        f"{quote(str(out))} --labels points.gpkg --out report`.",
        file=sys.stderr,
    )


def report(
    result: Annotated[Path, Argument(help="The result folder of a job.")],
    map: Annotated[Path | None, Option(help="A map from `tuner predict`, to show in it.")] = None,
    out: Annotated[Path | None, Option(help="[default: report.html in the folder]")] = None,
) -> None:
    """Draw a result's report again, as with a finished map."""
    from tuner.apply.reports import write_report

    print(f"Report: {write_report(result, out, map=map)}", file=sys.stderr)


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
    legend: Annotated[Files, Option(help="A table that harmonises the classes.")] = None,
    agreement: Annotated[Path | None, Option(help="Write where the maps agree.")] = None,
    out: Annotated[Path | None, Option(help="A folder for the maps' report.")] = None,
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
    earlier: Annotated[Path, Argument(help="A map of classes.")],
    later: Annotated[Path, Argument(help="A later map of the same ground.")],
    out: Annotated[Path, Option(help="A folder for the transitions, their table and a report.")],
    labels: Annotated[
        Files, Option(help="A probability sample, with the fields earlier and later.")
    ] = None,
    legend: Annotated[Files, Option(help="A table that harmonises the classes.")] = None,
    probability_sample: Annotated[
        bool, Option("--probability-sample", help="The points are one, of the transitions.")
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
        Path, Argument(metavar="MAP", help="A raster of classes; for uncertain, of probabilities.")
    ],
    out: Annotated[Path, Option(help="The points: .gpkg, .geojson, .shp or a table.")],
    design: Annotated[
        Literal["equal", "proportional", "systematic", "uncertain"], Option()
    ] = "proportional",
    size: Annotated[
        int | None, Option(help="Points in all.  [default: Cochran's; 50 if uncertain]")
    ] = None,
    margin: Annotated[float, Option(help="For Cochran's size: half the interval's width.")] = 0.05,
    confidence: Annotated[float, Option(help="For Cochran's size.")] = 0.95,
    expected: Annotated[float, Option(help="For Cochran's size: the likely accuracy.")] = 0.5,
    spacing: Annotated[
        Text, Option(help="Systematic, for a size: 300m, 10px, or forest=600,water=90.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Draw points to label: a stratified sample of a map, or where it is most in doubt."""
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


def features(
    out: Annotated[Path, Option(help="A .tif of the scene, or a table of the labelled pixels.")],
    sources: Annotated[
        Files, Argument(metavar="[JOB]", help="A job file, or a result folder.")
    ] = None,
    image: options.Image = None,
    features: options.Features = None,
    mask: options.Mask = None,
    mask_values: options.MaskValues = None,
    mask_bits: options.MaskBits = None,
    nodata: options.Nodata = None,
    dates: options.Dates = None,
    aoi: options.Aoi = None,
    season: options.Season = None,
    year: options.Year = None,
    labels: options.Labels = None,
    label: options.Label = None,
    label_case: options.LabelCase = None,
    crs: options.Crs = None,
    ignore: options.Ignore = None,
    workers: options.Workers = None,
) -> None:
    """Write a scene's features as a raster, or those of its labelled pixels as a table."""
    overrides = given(locals(), "sources", "out")
    jobs, overrides["image"] = options.job_and_images(sources, image)
    if len(jobs) > 1:
        raise InputError(f"{jobs[1]} is an argument too many. Give a scene's files with --image.")
    source: Path | dict[str, object] = jobs[0] if jobs else {}

    from tuner.apply.features import extract, write_features
    from tuner.data.writing import FORMATS, write_table
    from tuner.geo.io.parts import with_parts
    from tuner.job.config.reading import read_job

    with watching() as watch:
        if out.suffix.lower() in FORMATS:
            data = read_job(source, **overrides).data
            check_outputs([out], with_parts(data.files if data else []))
            pixels = extract(source, watch=watch, **overrides)
            write_table(dict(pixels), out)
            written = f"{len(pixels):,} pixels"
        else:
            written = f"{len(write_features(source, out, watch=watch, **overrides))} features"
    print(f"Wrote {written} to {out}", file=sys.stderr)
