"""Where samples are: lengths, a table's coordinates, and spatial blocks."""

import re
from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from tuner.arrays import Array, Floats, Ints
from tuner.data.columns import DEGREES, PLACES, bare_name
from tuner.data.labels import as_text
from tuner.data.numbers import NumberReader, is_text
from tuner.data.table import Table
from tuner.errors import InputError
from tuner.stats.labels import group_codes

PIXELS = None
LENGTHS = {"": 1.0, "m": 1.0, "km": 1000.0, "px": PIXELS}
AREAS = {"": PIXELS, "px": PIXELS, "m2": 1.0, "ha": 1e4, "km2": 1e6}
METRES_PER_DEGREE = 111_195.0


def measure(text: str, units: Mapping[str, float | None]) -> tuple[float, bool]:
    """A size such as "2 km" in metres or square metres, and whether it is in pixels instead."""
    match = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) ?(\w*)", str(text).strip().lower())
    if not match or match[2] not in units or not 0 < float(match[1]) < np.inf:
        names = ", ".join(filter(None, units))
        raise InputError(f"{text!r} is not a size. Write a positive number with one of {names}.")
    factor = units[match[2]]
    return float(match[1]) * (factor or 1), factor is PIXELS


def _length(text: str) -> str:
    measure(text, LENGTHS)
    return text


Length = Annotated[str, AfterValidator(_length)]


def _parsed_shapes(table: Table, name: str) -> Array:
    import shapely

    cells = table.columns[name]
    try:
        if not is_text(cells):
            return np.asarray(shapely.from_wkb(cells.to_pylist()))
        texts = as_text(cells)
        parse = shapely.from_geojson if any(t[:1] == "{" for t in texts) else shapely.from_wkt
        return np.asarray(parse([text or None for text in texts]))
    except (shapely.errors.ShapelyError, TypeError, NotImplementedError) as error:
        raise InputError(f"{table.path}, column {name!r}: not a geometry ({error}).") from error


def table_shapes(table: Table, decimal: str | None) -> tuple[Array, bool]:
    """Each row's geometry, None if it has none, and whether the columns say they are degrees."""
    import shapely

    spelt = {bare_name(name): name for name in table.columns}
    place = next((p for p in PLACES if set(p) <= set(spelt) and p != ("col", "row")), None)
    if place is None:
        raise InputError(
            f"{table.path} has no coordinates. Name the columns x and y, or lon and lat."
        )
    names = [spelt[bare] for bare in place]
    if len(names) == 1:
        return _parsed_shapes(table, names[0]), place == ("geo",)  # Earth Engine's is in degrees
    xy = NumberReader(table, names, decimal).matrix(names)
    points = shapely.points(xy)
    points[~np.isfinite(xy).all(axis=1)] = None
    return points, place in DEGREES


def block_names(places: Floats, units: Ints, whole: bool) -> Array:
    """Each sample's block, from its (x, y) in block lengths.

    A unit, such as a polygon, goes whole to the block of its middle. One that is larger than a
    block is cut, unless all must stay `whole`.
    """
    by_unit = pd.DataFrame(places).groupby(units)
    low, high = (by_unit.transform(end).to_numpy() for end in ("min", "max"))
    fits = whole | (high - low <= 1).all(axis=1, keepdims=True)
    cells = np.floor(np.where(fits, (low + high) / 2, places)).astype(np.int64)
    distinct, numbers = np.unique(cells, axis=0, return_inverse=True)
    return np.array([f"block {x} {y}" for x, y in distinct], object).take(numbers)


def table_blocks(table: Table, groups: Array | None, size: str, decimal: str | None) -> Array:
    """Each row's block. `groups` stay whole."""
    import shapely

    side, in_pixels = measure(size, LENGTHS)
    if in_pixels:
        raise InputError(
            "A table has no pixels. Give blocks in metres, or in the units of x and y."
        )
    shapes, degrees = table_shapes(table, decimal)
    bounds = shapely.bounds(shapes)
    places = (bounds[:, :2] + bounds[:, 2:]) / 2
    if (missing := np.isnan(places[:, 0])).any():
        line = table.lines[missing.argmax()]
        raise InputError(f"{table.path}, row {line}: blocks need its coordinates. Fill them in.")
    if degrees:  # each row of blocks has the metres of its own latitude
        places *= METRES_PER_DEGREE
        middle = (np.floor(places[:, 1] / side) + 0.5) * side / METRES_PER_DEGREE
        places[:, 0] *= np.cos(np.radians(middle))
    return block_names(places / side, group_codes(groups, len(places)), whole=True)
