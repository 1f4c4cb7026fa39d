"""Drawing a result's report again, as with a finished map."""

from pathlib import Path

import numpy as np

from tuner._common.errors import InputError, listed, outages
from tuner._common.files import check_outputs
from tuner.apply.inputs import job_files
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.raster import Raster
from tuner.geo.maps.classmap import ClassMap
from tuner.geo.maps.palette import make_palette, ramp, ramp_codes
from tuner.geo.maps.picture import Picture, picture_shape
from tuner.records.files import REPORT
from tuner.report.page import write_page
from tuner.result.folder import load
from tuner.result.result import Result


def _finished(path: Path, result: Result) -> Picture:
    if result.continuous:
        raster = Raster(path)
        values = raster.overview(picture_shape(raster.grid))
        known = values[np.isfinite(values)]
        return Picture.of(
            ramp_codes(values, known), ramp(known), raster.grid, f"The map {path.name}."
        )
    with bounded_cache():
        source = ClassMap(path)
        codes = source.overview(picture_shape(source.grid))
    numbers = {name: code for code, name in source.names.items()}
    if foreign := [name for name in numbers if name not in result.classes]:
        raise InputError(
            f"{path} has the classes {listed(foreign, 3)}, which this result lacks. Give a map "
            "that `tuner predict` made with it."
        )
    colours = {source.names[code]: colour for code, colour in source.colours.items()}
    palette = make_palette(list(numbers), numbers, colours)
    return Picture.of(codes, palette, source.grid, f"The map {path.name}.")


@outages()
def write_report(
    result: Result | str | Path, out: str | Path | None = None, *, map: str | Path | None = None
) -> Path:
    """Write a result's report again, and return the page's path.

    Args:
        result: A `Result`, or its folder.
        out: The page to write. By default it is `report.html` in the result's folder.
        map: A map from `predict_map` to show in the report.
    """
    result = result if isinstance(result, Result) else load(result)
    path = Path(out) if out else (result.folder or Path()) / REPORT
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report is a web page. End the name in .html.")
    check_outputs([path], [*job_files(result), *([Path(map)] if map else [])])
    write_page(
        result.model_copy(update={"picture": _finished(Path(map), result)}) if map else result, path
    )
    return path
