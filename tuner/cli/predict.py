import sys
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner._common.files import expand
from tuner.cli import options
from tuner.cli.progress import watching


def predict(
    result: Annotated[Path, Argument(help="The result folder of a job.")],
    out: Annotated[
        Path, Option(help="A .tif for a scene; .csv, .tsv, .xlsx or .parquet for a table.")
    ],
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="[INPUT]...", help="A table, or a scene's files.  [default: the job's scene]"
        ),
    ] = None,
    use: Annotated[
        str | None, Option(metavar="NAME", help="A model, such as ga.  [default: the best]")
    ] = None,
    probabilities: Annotated[
        Path | None, Option(help="Also write each class's calibrated probability.")
    ] = None,
    novelty: Annotated[
        Path | None, Option(help="Also write how unlike the training samples each pixel is.")
    ] = None,
    min_unit: Annotated[
        str | None, Option(metavar="AREA", help="The smallest patch to keep: 9px, 0.5ha.")
    ] = None,
    mask: options.Mask = None,
    mask_values: options.MaskValues = None,
    mask_bits: options.MaskBits = None,
    nodata: options.Nodata = None,
    dates: options.Dates = None,
    force: Annotated[
        bool, Option("--force", help="Map a scene that does not seem to fit the model.")
    ] = False,
    decimal: options.Decimal = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Map a scene, or copy a table with the column `predicted` added."""
    from tuner.result.folder import load

    found, inputs = load(result), expand(inputs or ())
    if inputs and options.is_table(inputs[0]):
        from tuner.apply.inputs import job_files
        from tuner.apply.tables import predict_table

        for_scenes = novelty, min_unit, mask, mask_values, mask_bits, nodata, dates, scheduler
        if len(inputs) > 1 or any(option is not None for option in for_scenes):
            raise InputError("Give one table, without the options that are for scenes.")
        model, kept = found.model(use), job_files(found)
        rows = predict_table(model, inputs[0], out, probabilities, decimal, workers, kept)
        print(f"Wrote {rows:,} rows to {out}", file=sys.stderr)
        return
    from tuner.apply.mapping import predict_map

    with watching() as watch:
        counts = predict_map(
            found,
            inputs,
            out,
            use=use,
            mask=mask,
            mask_values=mask_values,
            mask_bits=mask_bits,
            nodata=nodata,
            dates=dates,
            probabilities=probabilities,
            novelty=novelty,
            min_unit=min_unit,
            force=force,
            workers=workers,
            scheduler=scheduler,
            watch=watch,
        )
    preview = out.with_suffix(".png")
    print(f"Mapped {sum(counts.values()):,} pixels to {out}; see {preview}", file=sys.stderr)
    print(
        "The job's accuracy is that of its labels. The map's needs `tuner sample "
        f"{quote(str(out))} --out points.gpkg` and, with those points labelled, `tuner compare "
        f"{quote(str(out))} --labels points.gpkg`.",
        file=sys.stderr,
    )
