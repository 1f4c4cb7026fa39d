"""What keeps a job to the files under the service's root.

Paths are checked here. Files can name other files too, so GDAL is left with the formats that
cannot, and with VRT, which tuner needs for itself and which is recognised and refused.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tuner._common.errors import InputError, listed, printable
from tuner._common.files import as_url, expand, split_part
from tuner.data.source import example_data
from tuner.geo.products.kinds import is_metadata, is_stac
from tuner.geo.products.metadata import metadata_files
from tuner.job.config.reading import DATA_KEYS, IMAGES, named_files, read_job
from tuner.job.config.schema import Job
from tuner.models.family import FAMILIES, is_import_path
from tuner.service.settings import Settings

DRIVERS = {"GTiff", "COG", "JP2OpenJPEG", "PNG", "JPEG", "ENVI", "MEM", "Memory", "VRT"}
DRIVERS |= {"GPKG", "ESRI Shapefile", "GeoJSON", "FlatGeobuf"}
THE_SERVICES = ("out", "tracking_uri", "scheduler")
SPECIAL = "!<\\{}"  # GDAL would take such a name for an archive's member, or for XML
HEADER = 2**16  # bytes, far more than GDAL looks at to tell a format


def confine_gdal() -> None:
    """For the processes that this one starts."""
    import pyogrio
    import rasterio

    with rasterio.Env() as gdal:
        known = {*gdal.drivers(), *pyogrio.list_drivers()}
    os.environ["GDAL_SKIP"] = ",".join(sorted(known - DRIVERS))
    # GeoJSON may give its CRS as a link. curl refuses this proxy without connecting to anything.
    os.environ |= dict.fromkeys(["GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY"], "none://none")
    os.environ["PROJ_NETWORK"] = "OFF"


@contextmanager
def without_exceptions_to_the_proxy() -> Iterator[None]:
    """For the time that a job reads its labels. MLflow needs them again afterwards."""
    saved = {name: os.environ.pop(name) for name in ("no_proxy", "NO_PROXY") if name in os.environ}
    try:
        yield
    finally:
        os.environ |= saved


def check_content(path: Path, name: str) -> None:
    with path.open("rb") as file:
        if b"<vrtdataset" in file.read(HEADER).lower():
            raise InputError(f"{name} is a VRT, which the service does not open. Give its files.")


def check_inside(path: Path, root: Path, name: object) -> None:
    try:
        inside = path.resolve().is_relative_to(root)
    except (OSError, RuntimeError, ValueError):  # a loop of links, or no name for a file
        inside = False
    if not inside:
        raise InputError(f"{name} leads outside the service's root. Upload the file.")


def _check_written(written: str, root: Path) -> None:
    """Before any pattern in it is expanded."""
    if (
        "://" in written
        or as_url(written)
        or written.startswith("~")
        or ".." in Path(written).parts
    ):
        raise InputError(f"{written} leads outside the service's root. Upload the file.")
    if not written.isprintable() or any(len(part.encode()) > 255 for part in Path(written).parts):
        raise InputError(f"{written[:80]!r} cannot name a file.")
    check_inside(root / written, root, written)


def _check_file(path: Path, root: Path, is_image: bool) -> None:
    """With the files that GDAL would read along with it."""
    file = split_part(path)[0]
    check_inside(file, root, file.name)
    name = str(path.relative_to(root) if path.is_relative_to(root) else path.name)
    if set(name) & set(SPECIAL):
        raise InputError(f"{name}: the service takes no path with any of {SPECIAL}. Rename it.")
    if not file.is_file():
        raise InputError(f"The service has no file {name}. Upload it.")
    if is_stac(file):  # whose assets may lie anywhere
        raise InputError(f"{name} is STAC, whose links the service does not follow. Give products.")
    if is_metadata(file.name) and is_image:
        raise InputError(f"{name} describes a product. Give the service its zip, tar or bands.")
    stem = file.stem.casefold()
    for other in file.parent.iterdir():
        if other == file or other.name.casefold().startswith(stem + "."):
            check_inside(other, root, other.name)
            if other.is_file() and (other == file or other.suffix.lower() != ".vrt"):
                check_content(other, other.name)


def written_paths(content: Mapping[str, Any]) -> list[str | Path]:
    """Those of a job or a prediction, as they were submitted."""
    data = content.get("data")
    section = data if isinstance(data, Mapping) else {"train": data, "image": content.get("input")}
    return [
        path for one in (content, section) for item in one.items() for path in named_files(*item)
    ]


def shown_from(home: Path, message: object) -> str:
    """With its paths as the user wrote them."""
    return printable(str(message).replace(f"{home}{os.sep}", ""))


def check_size(job: Job, budget: int, settings: Settings) -> None:
    trials = budget * len(job.strategies) * len(job.families) * job.repeats
    if trials > settings.max_trials:
        raise InputError(
            f"Budget, strategies, models and repeats make {trials:,} trials, over the service's "
            f"limit of {settings.max_trials:,}."
        )


def admitted_files(written: str | Sequence[str], home: Path, is_image: bool) -> list[Path]:
    names = [written] if isinstance(written, str) else written
    for name in names:
        _check_written(name, home)
    for file in (files := expand(names, home)):
        for part in file, *metadata_files(file):
            _check_file(part, home, is_image and part is file)
    return files


def admit(content: Mapping[str, Any], settings: Settings, root: Path) -> Job:
    """The job, with its paths from its owner's `root`, unless it asks for more than it may."""
    data = content.get("data")
    for key in THE_SERVICES:
        if content.get(key) is not None:
            raise InputError(f"{key} is the service's own to choose. Leave it out of the job.")
    if data is None:
        raise InputError('The job has no data. Add "data": {"train": "uploads/…/train.csv"}.')
    section = data if isinstance(data, Mapping) else {}
    for written in written_paths(content):
        _check_written(str(written), root)
    # A key of `data` may stand beside it, as the command's options do.
    options = {key: content[key] for key in (*DATA_KEYS, "kernel") if key in content}
    rest = {key: value for key, value in content.items() if key not in options}
    job = read_job(rest, root, **options)
    for name in filter(is_import_path, job.families):
        raise InputError(f"model: the service imports no {name}. Choose from {listed(FAMILIES)}.")
    # A CRS may be given as a file or a link, too.
    if not re.fullmatch(r"(\w+:)?\d+", getattr(job.data, "crs", None) or "0"):
        raise InputError("data.crs: the service takes only a code, such as EPSG:32632.")
    shipped = example_data(str(section["example"])).values() if section.get("example") else ()
    images = [path for key in IMAGES for path in getattr(job.source, key, ())]
    for path in job.source.files:
        if str(path) not in shipped:
            _check_file(path, root, path in images)
    check_size(job, job.budget or 1, settings)
    return job
