"""Options that several commands share."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tuner._common.errors import InputError
from tuner._common.files import JOB_SUFFIXES, expand
from tuner.records.files import JOB

Text = str | None
Files = list[Path] | None

Json = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
Workers = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The number of threads to work on.  [default: all cores]"),
]
Memory = Annotated[
    Text,
    Option(
        metavar="SIZE",
        help="The memory in which to keep kernel values. Less is slower, and gives the "
        "same result.  [default: 2GB]",
    ),
]
Scheduler = Annotated[
    Text, Option(metavar="ADDRESS", help="Work on the Dask cluster that has this scheduler.")
]
Server = Annotated[
    Text,
    Option(
        metavar="URL",
        help="Work on the service (`tuner serve`) at this address. Put your token in TUNER_TOKEN.",
    ),
]
Tracking = Annotated[
    bool | None, Option(help="Whether to log the job to MLflow.  [default: tracking]")
]
Group = Annotated[
    Text,
    Option(
        metavar="COLUMN",
        help="Keep samples with the same value in this column together, as the pixels of "
        "one polygon should be.",
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    Option(help="The table's decimal mark. It is needed only if 1,234 could mean either."),
]
LabelCase = Annotated[
    Literal["merge", "keep"] | None,
    Option(
        help="Whether labels such as 'Forest' and 'forest' merge into one class, or are kept apart."
    ),
]
TrackingUri = Annotated[
    Text,
    Option(
        metavar="URI",
        help="MLflow's store, as an address or a folder.  [default: MLFLOW_TRACKING_URI, "
        "or mlruns/]",
    ),
]
Label = Annotated[
    Text,
    Option(metavar="COLUMN", help="The column or field that holds the labels.  [default: class]"),
]
Features = Annotated[
    Text,
    Option(
        metavar="A,B",
        help="What the model sees: columns of a table, or for a scene a list such as "
        '"bands, ndvi: {red: B4, nir: B8}".',
    ),
]

Image = Annotated[
    Files,
    Option(metavar="FILE...", help="The scene: raster files, downloaded products or STAC items."),
]
Aoi = Annotated[
    Path | None,
    Option(metavar="FILE", help="Use only the area of interest that these polygons enclose."),
]
Year = Annotated[
    int | None, Option(metavar="YEAR", help="Use only this season of a series that covers several.")
]
Season = Annotated[
    Text,
    Option(
        metavar="MM-DD",
        help="The day on which each season of a series begins, or none to use all dates.  "
        "[default: from the labels' dates]",
    ),
]
Labels = Annotated[
    Files,
    Option(
        metavar="FILE...", help="The known classes on the ground, as polygons, points or a raster."
    ),
]
Crs = Annotated[
    Text,
    Option(
        metavar="CRS",
        help="The labels' coordinate system, such as EPSG:4326, if their file lacks it or "
        "has a wrong one.",
    ),
]
Ignore = Annotated[
    Text, Option(metavar="A,B", help="Leave out the pixels of a scene that have these labels.")
]
Mask = Annotated[
    Files,
    Option(
        metavar="FILE...",
        help="A raster that hides clouds wherever it is not 0. Give a file, FILE#BAND, or "
        "one file for each date.",
    ),
]
MaskValues = Annotated[
    Text, Option(metavar="3,8,9", help="Hide only the pixels where the mask has these values.")
]
MaskBits = Annotated[
    Text,
    Option(metavar="1,3,4", help="Hide only the pixels where the mask has one of these bits set."),
]
Nodata = Annotated[
    float | None,
    Option(
        metavar="VALUE", help="The value that marks a missing pixel, in files that declare none."
    ),
]
Dates = Annotated[
    Files,
    Option(
        metavar="FILE...", help="A text file with the dates of a time series, one on each line."
    ),
]


def is_job(path: Path) -> bool:
    """Whether it is a job file or a result folder. GeoJSON and some rasters are named as those."""
    from tuner.geo.products.kinds import is_product

    if not os.path.isfile(path / JOB) and is_product(path):  # noqa: PTH113  any name
        return False
    if path.is_dir():
        return path.suffix.lower() not in (".gdb", ".zarr", ".safe")
    if path.suffix.lower() == ".json" and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return b'"FeatureCollection"' not in file.read(2**12)
    return path.suffix.lower() in JOB_SUFFIXES


def job_and_images(sources: Files, image: Files) -> tuple[list[Path], Files]:
    """The job or its tables, and the images. Beside one --image, other arguments are images too."""
    sources = list(sources or [])
    if not image:
        return sources, None
    jobs = sources[:1] if sources and is_job(sources[0]) else []
    if (others := sources[len(jobs) :]) and len(image) > 1:
        raise InputError(f"{others[0]} is an argument too many. Put each file after its option.")
    return jobs, [*image, *others]


def one_or_all(paths: Files) -> Any:
    """The files that an option names, as a path if there is just one."""
    files = expand(paths or ())
    return files[0] if len(files) == 1 else files or None


def is_table(path: Path) -> bool:
    from tuner.data.table import named_as_table
    from tuner.geo.products.kinds import is_product

    if is_product(path):
        return False
    if named_as_table(path):
        return True
    from tuner.geo.io.gdal import is_raster

    return not is_raster(path)


def print_json(text: str) -> None:
    """JSON is UTF-8, whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
