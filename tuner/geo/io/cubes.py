"""NetCDF files: their variables, and the dates of a time axis by the CF conventions."""

import re
from pathlib import Path
from typing import Any

from tuner._common.errors import InputError
from tuner._common.files import split_part
from tuner.geo.io.gdal import open_dataset, reporting

SUFFIXES, DIMENSION = (".nc", ".nc4", ".cdf"), "NETCDF_DIM_"
COORDINATES = re.compile(r"lat(itude)?|lon(gitude)?|.*_(bnds|bounds)|crs|spatial_ref", re.I)


def subdatasets(dataset: Any) -> dict[str, str]:
    return {name.rpartition(":")[2].strip('"/'): name for name in dataset.subdatasets}


def variables(path: Path) -> list[Path]:
    """A cube as `cube.nc#name` for each of its rasters. Any other path stays as it is."""
    if path.suffix.lower() not in SUFFIXES or split_part(path)[1] or not path.is_file():
        return [path]
    with reporting(path), open_dataset(path) as dataset:
        names = [name for name in subdatasets(dataset) if not COORDINATES.fullmatch(name)]
    return [path.with_name(f"{path.name}#{name}") for name in names] or [path]


def dated_names(path: Path, dataset: Any) -> list[str]:
    """Each band's variable and date; nothing if time is not the one further dimension."""
    tags = dataset.tags()
    axes = [key.removeprefix(DIMENSION) for key in dataset.tags(1) if key.startswith(DIMENSION)]
    if len(axes) != 1 or " since " not in (units := tags.get(f"{axes[0]}#units", "")):
        return []
    import cftime

    name, calendar = dataset.tags(1)["NETCDF_VARNAME"], tags.get(f"{axes[0]}#calendar", "standard")
    try:
        steps = [float(dataset.tags(number)[DIMENSION + axes[0]]) for number in dataset.indexes]
        if units.startswith("nano"):  # as xarray may write, and cftime does not know
            steps, units = [step / 1000 for step in steps], units.replace("nano", "micro")
        times = cftime.num2date(steps, units, calendar.lower())
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: its time axis cannot be read ({error}).") from error
    days = [time.strftime("%Y-%m-%d") for time in times]
    if len(days) == 1:
        return [name]
    unique = len(set(days)) == len(days)
    return [
        f"{name} {d if unique else t.isoformat()[:19]}" for d, t in zip(days, times, strict=True)
    ]
