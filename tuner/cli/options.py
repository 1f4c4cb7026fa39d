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
Workers = Annotated[int | None, Option(min=1, help="Threads.  [default: all cores]")]
Memory = Annotated[Text, Option(metavar="SIZE", help="For kernel values.  [default: 2GB]")]
Scheduler = Annotated[Text, Option(metavar="ADDRESS", help="A Dask cluster to work on.")]
Server = Annotated[
    Text, Option(metavar="URL", help="A `tuner serve` to work on, with TUNER_TOKEN set.")
]
Tracking = Annotated[bool | None, Option(help="Log to MLflow.  [default: tracking]")]
Group = Annotated[
    Text, Option(metavar="COLUMN", help="Rows that belong together, such as a polygon's.")
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, if the table leaves it open.")
]
LabelCase = Annotated[
    Literal["merge", "keep"] | None, Option(help="What to do with 'Forest' beside 'forest'.")
]
TrackingUri = Annotated[
    Text,
    Option(metavar="URI", help="The MLflow store.  [default: MLFLOW_TRACKING_URI, or mlruns/]"),
]
Label = Annotated[
    Text, Option(metavar="COLUMN", help="The labels' column or field.  [default: class]")
]
Features = Annotated[
    Text,
    Option(
        metavar="A,B",
        help='Columns of a table; or for a scene, such as "bands, ndvi: {red: B4, nir: B8}".',
    ),
]

Image = Annotated[Files, Option(help="A scene: products, STAC items, or files of bands.")]
Aoi = Annotated[Path | None, Option(help="Polygons around the area of interest.")]
Year = Annotated[int | None, Option(help="The one season to take of a series of several.")]
Season = Annotated[
    Text, Option(metavar="MM-DD", help="A season's first day, or none.  [default: the labels']")
]
Labels = Annotated[Files, Option(help="Polygons, points or a raster of labels.")]
Crs = Annotated[Text, Option(help="The labels' CRS, if their file lacks it or is wrong.")]
Ignore = Annotated[Text, Option(metavar="A,B", help="Labels to leave out.")]
Mask = Annotated[Files, Option(help="Clouds, 0 where clear: a file, FILE#BAND, or one a date.")]
MaskValues = Annotated[Text, Option(metavar="3,8,9", help="The mask's values for cloud.")]
MaskBits = Annotated[Text, Option(metavar="1,3,4", help="The mask's bits for cloud.")]
Nodata = Annotated[float | None, Option(help="For files that declare none.")]
Dates = Annotated[Files, Option(help="A text file with a series' dates, one on each line.")]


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
