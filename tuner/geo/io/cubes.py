"""NetCDF files: their variables, axes and fill values, by the CF conventions."""

import calendar
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.errors import RasterioIOError

from tuner._common.errors import InputError
from tuner._common.files import split_part
from tuner._common.limits import MOST_BANDS, MOST_VARIABLES, check_limit
from tuner.geo.io.gdal import open_dataset, reporting
from tuner.geo.scene.dates import find_time

SUFFIXES, DIMENSION = (".nc", ".nc4", ".cdf"), "NETCDF_DIM_"
COORDINATES = re.compile(r"lat(itude)?|lon(gitude)?|.*_(bnds|bounds)|crs|spatial_ref", re.I)
ACROSS, DOWN = ("x", "lon", "longitude"), ("y", "lat", "latitude")  # what axes are called
FILLS = "_FillValue", "missing_value", "nodata"  # attributes. The last is the Open Data Cube's
SINCE = re.compile(r" *(\w+) +since +(.*)", re.I)
MONTHS = {"month": 1, "year": 12}


def subdatasets(dataset: Any) -> dict[str, str]:
    return {name.rpartition(":")[2].strip('"/'): name for name in dataset.subdatasets}


def check_bands(count: int, source: object) -> None:
    finding = f"{source} has {{}} bands, counting each date"
    check_limit(count, MOST_BANDS, finding, "Give fewer bands or dates.")


def variables(path: Path) -> list[Path]:
    """A cube as `cube.nc#name` for each of its rasters. Any other path stays as it is."""
    if path.suffix.lower() not in SUFFIXES or split_part(path)[1] or not path.is_file():
        return [path]
    with reporting(path), open_dataset(path) as dataset:
        names = [name for name in subdatasets(dataset) if not COORDINATES.fullmatch(name)]
        shapes = re.findall(
            r"(?m)^\[([\dx]+)\]", "\n".join(dataset.tags(ns="SUBDATASETS").values())
        )
    remedy = f"Name those that are needed, each as {path.name}#name."
    check_limit(len(names), MOST_VARIABLES, f"{path} has {{}} variables", remedy)
    check_bands(sum(math.prod(map(int, shape.split("x")[:-2])) for shape in shapes), path)
    return [path.with_name(f"{path.name}#{name}") for name in names] or [path]


def _further_axes(dataset: Any) -> list[str]:
    """Those beside the rows and the columns."""
    return [key.removeprefix(DIMENSION) for key in dataset.tags(1) if key.startswith(DIMENSION)]


def _is_transposed(file: Path, dataset: Any) -> bool:
    """Whether the values of the axis x are the places of the rows, and not of the columns."""
    left, bottom, right, top = dataset.bounds
    described = [name for key in dataset.tags() if (name := key.split("#")[0]).lower() in ACROSS]
    for name in dict.fromkeys([*described, *ACROSS]):
        with suppress(RasterioIOError), open_dataset(f'NETCDF:"{file}":{name}') as axis:
            if axis.height > 1 or axis.width != dataset.height or dataset.transform.is_identity:
                return False
            middle = axis.read(1).mean() * axis.scales[0] + axis.offsets[0]
            across, down = (abs(middle - (a + b) / 2) for a, b in ((left, right), (bottom, top)))
            return bool(down < abs(dataset.transform.e) < across)
    return False


def check_axes(file: Path, dataset: Any) -> None:
    """GDAL takes the last two dimensions for y and x, whatever they are."""
    further = {axis.lower() for axis in _further_axes(dataset)}
    if further & {*ACROSS, *DOWN} or _is_transposed(file, dataset):
        raise InputError(
            f"{file} does not have y and x as its last dimensions. Save it in that order, as "
            'xarray does after .transpose(..., "y", "x").'
        )


def stated_fills(dataset: Any) -> list[float]:
    """GDAL heeds one attribute at most, and without any it names the format's default."""
    texts = (dataset.tags(1).get(key, "").strip("{}").split(",") for key in FILLS)
    fills = []
    for text in (text for several in texts for text in several):
        with suppress(ValueError):
            fills.append(float(text))
    return fills


def _times(steps: list[float], units: str, kind: str) -> list[str]:
    """As real dates, in which a calendar's 30 February becomes the last day of that month."""
    import cftime

    if not (found := SINCE.fullmatch(units)):
        raise ValueError(f"its unit is {units!r}, and not such as 'days since 2021-01-01'")
    if not np.isfinite(steps).all():
        raise ValueError("some steps have no value")
    unit, factor = found[1].lower(), 1.0
    if unit.startswith("nano"):  # as xarray may write, and cftime does not know
        unit, factor = "microseconds", 1e-3
    elif months := MONTHS.get(unit.removesuffix("s")):  # which are equal in only one calendar
        unit, factor, kind = "months", months, "360_day"
    times = []
    for time in cftime.num2date(np.multiply(steps, factor), f"{unit} since {found[2]}", kind):
        day = min(time.day, calendar.monthrange(time.year, time.month)[1])
        if not find_time(text := time.replace(day=day).isoformat()[:19]):
            raise ValueError(f"{text[:10]} is not within the years 1900 to 2099")
        times.append(text)
    return times


def dated_names(dataset: Any) -> list[str]:
    """Each band's variable and date; nothing if no dimension is time.

    Raises ValueError with the cause if the dates cannot be told.
    """
    tags, axes = dataset.tags(), _further_axes(dataset)
    timed = [axis for axis in axes if SINCE.fullmatch(tags.get(f"{axis}#units", ""))]
    if not (clock := next(iter(timed or [a for a in axes if a.lower() == "time"]), None)):
        return []
    bands = [dataset.tags(number) for number in dataset.indexes]
    names = [
        "_".join([band["NETCDF_VARNAME"], *(band[DIMENSION + a] for a in axes if a != clock)])
        for band in bands
    ]
    steps = [float(band[DIMENSION + clock]) for band in bands]
    if len(set(steps)) == 1 and len(set(names)) == len(names):
        return names
    try:
        kind = tags.get(f"{clock}#calendar", "standard").lower()
        times = _times(steps, tags.get(f"{clock}#units", ""), kind)
    except (OverflowError, TypeError) as error:
        raise ValueError(str(error)) from error
    length = 10 if len({time[:10] for time in times}) == len(set(times)) else 19
    dated = [f"{name} {time[:length]}" for name, time in zip(names, times, strict=True)]
    if len(set(dated)) < len(dated):
        raise ValueError("several steps have the same time")
    return dated
