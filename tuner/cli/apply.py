"""The commands that write predictions, reports and features."""

import sys
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner._common.files import expand
from tuner._common.keywords import given
from tuner.cli import options
from tuner.cli.options import Files, Text
from tuner.cli.progress import watching

FOR_TABLES = {"use", "probabilities", "interval", "force", "workers"}


def predict(
    result: Annotated[Path, Argument(help="The result folder of a job.")],
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="The file to write: .tif for a scene, and .csv, .tsv, .xlsx or .parquet for a "
            "table.",
        ),
    ],
    inputs: Annotated[
        Files,
        Argument(
            metavar="INPUT",
            help="A table, or the files of a scene.  [default: the job's scene]",
        ),
    ] = None,
    use: Annotated[
        Text,
        Option(
            metavar="NAME",
            help="Use another of the job's models, such as ga or default.  [default: the best]",
        ),
    ] = None,
    probabilities: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write each class's calibrated probability to this file."),
    ] = None,
    novelty: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write a raster of how unlike the training samples each pixel is.",
        ),
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="COVERAGE",
            help="For a regression, also write an interval that holds this share of the true "
            "values, such as 0.9.",
        ),
    ] = None,
    min_unit: Annotated[
        Text,
        Option(
            metavar="AREA",
            help="Merge patches under this size, such as 9px or 0.5ha, into their largest "
            "neighbour.",
        ),
    ] = None,
    mask: options.Mask = None,
    mask_values: options.MaskValues = None,
    mask_bits: options.MaskBits = None,
    nodata: options.Nodata = None,
    dates: options.Dates = None,
    aoi: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Map only what these polygons enclose, or with none the whole scene.  "
            "[default: the job's area]",
        ),
    ] = None,
    year: options.Year = None,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Map the scene even if its values are unlike those that the model was trained on.",
        ),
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
    map: Annotated[
        Path | None,
        Option(metavar="FILE", help="A map from `tuner predict` to show in the report."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The page to write.  [default: report.html in the result folder]"
        ),
    ] = None,
) -> None:
    """Write a result's report again, for example to show a finished map in it."""
    from tuner.apply.reports import write_report

    print(f"Report: {write_report(result, out, map=map)}", file=sys.stderr)


def features(
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="A .tif for the whole scene's features, or a table for those of the labelled "
            "pixels.",
        ),
    ],
    sources: Annotated[
        Files,
        Argument(
            metavar="JOB",
            help="A job file or a result folder, whose scene and features are used.",
        ),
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

    from tuner.apply.features import write_features, write_pixels
    from tuner.data.writing import FORMATS

    with watching() as watch:
        if out.suffix.lower() in FORMATS:
            written = f"{write_pixels(source, out, overrides, watch):,} pixels"
        else:
            written = f"{len(write_features(source, out, watch=watch, **overrides))} features"
    print(f"Wrote {written} to {out}", file=sys.stderr)
