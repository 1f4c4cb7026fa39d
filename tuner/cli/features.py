import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner.cli import options
from tuner.cli.progress import watching


def features(
    out: Annotated[Path, Option(help="A .tif of the scene, or a table of the labelled pixels.")],
    sources: Annotated[
        list[Path] | None, Argument(metavar="[JOB]", help="A job file, or a result folder.")
    ] = None,
    image: options.Image = None,
    features: options.Features = None,
    mask: options.Mask = None,
    mask_values: options.MaskValues = None,
    mask_bits: options.MaskBits = None,
    nodata: options.Nodata = None,
    dates: options.Dates = None,
    labels: options.Labels = None,
    label: options.Label = None,
    label_case: options.LabelCase = None,
    crs: options.Crs = None,
    ignore: options.Ignore = None,
    workers: options.Workers = None,
) -> None:
    """Write a scene's features as a raster, or those of its labelled pixels as a table."""
    overrides = dict(locals())
    del overrides["sources"], overrides["out"]
    jobs, overrides["image"] = options.job_and_images(sources, image)
    if len(jobs) > 1:
        raise InputError(f"{jobs[1]} is an argument too many. Give a scene's files with --image.")
    source = jobs[0] if jobs else None

    from tuner._common.files import check_outputs
    from tuner.apply.features import extract, write_features
    from tuner.data.writing import FORMATS, write_table
    from tuner.geo.io.parts import with_parts
    from tuner.job.config.reading import read_job

    with watching() as watch:
        if out.suffix.lower() in FORMATS:
            data = read_job(source or {}, **overrides).data
            check_outputs([out], with_parts(data.files if data else []))
            pixels = extract(source or {}, watch=watch, **overrides)
            write_table(dict(pixels), out)
            written = f"{len(pixels):,} pixels"
        else:
            written = f"{len(write_features(source or {}, out, watch=watch, **overrides))} features"
    print(f"Wrote {written} to {out}", file=sys.stderr)
