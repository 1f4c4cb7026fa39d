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
    """Each band's variable and date; nothing if no dimension is time."""
    tags = dataset.tags()
    axes = [key.removeprefix(DIMENSION) for key in dataset.tags(1) if key.startswith(DIMENSION)]
    axes.sort(key=lambda axis: " since " not in tags.get(f"{axis}#units", ""))
    if not axes or " since " not in (units := tags.get(f"{axes[0]}#units", "")):
        return []
    import cftime

    bands = [dataset.tags(number) for number in dataset.indexes]
    names = [
        "_".join([band["NETCDF_VARNAME"], *(band[DIMENSION + axis] for axis in axes[1:])])
        for band in bands
    ]
    try:
        steps = [float(band[DIMENSION + axes[0]]) for band in bands]
        if units.startswith("nano"):  # as xarray may write, and cftime does not know
            steps, units = [step / 1000 for step in steps], units.replace("nano", "micro")
        times = cftime.num2date(steps, units, tags.get(f"{axes[0]}#calendar", "standard").lower())
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: its time axis cannot be read ({error}).") from error
    days = {time.strftime("%Y-%m-%d") for time in times}
    length = 0 if len(set(steps)) == 1 else 10 if len(days) == len(set(steps)) else 19
    return [f"{n} {t.isoformat()[:length]}".strip() for n, t in zip(names, times, strict=True)]
