"""Where samples are: lengths, a table's coordinates, and spatial blocks."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import AfterValidator

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.data.columns import DEGREES, GEOMETRIES, PAIRS, PIXEL_NUMBERS, Pairs, bare_name
from tuner.data.fills import LARGEST_VALUE
from tuner.data.labels import as_text
from tuner.data.layers import GEOMETRY
from tuner.data.numbers import NumberReader, is_text
from tuner.data.table import Column, Runs, Table

PIXELS = None
LENGTHS = {"": 1.0, "m": 1.0, "km": 1000.0, "px": PIXELS}
AREAS = {"": PIXELS, "px": PIXELS, "m2": 1.0, "ha": 1e4, "km2": 1e6}
METRES_PER_DEGREE = 111_195.0
MAP_PAIRS = tuple(pair for pair in PAIRS if pair not in PIXEL_NUMBERS)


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
        places, texts = pd.factorize(as_text(cells))
        parse = shapely.from_geojson if any(t[:1] == "{" for t in texts) else shapely.from_wkt
        if any(text[:2] in ("00", "01") for text in texts):  # as PostGIS exports them
            parse = shapely.from_wkb
        return np.asarray(parse([text or None for text in texts]))[places]
    except (shapely.errors.ShapelyError, TypeError, NotImplementedError) as error:
        raise InputError(f"{table.path}, column {name!r}: not a geometry ({error}).") from error


def _middles(shapes: Array) -> Floats:
    import shapely

    bounds: Floats = shapely.bounds(shapes)
    return (bounds[:, :2] + bounds[:, 2:]) / 2


def _metres_in_unit(crs: str) -> float | None:
    """None for degrees."""
    from rasterio.crs import CRS  # which loads GDAL

    with suppress(ValueError):  # a local or unknown system
        system = CRS.from_user_input(crs)
        return None if system.is_geographic else float(system.linear_units_factor[1])
    return 1.0


def _located(table: Table, decimal: str | None, pairs: Pairs) -> tuple[Array, bool]:
    """Each row's geometry, or else its (x, y), and whether they are in degrees."""
    spelt = {bare_name(name): name for name in table.columns}
    pair = next(filter(set(spelt).issuperset, pairs), None)

    def coordinates() -> Floats:
        names = [spelt[bare] for bare in pair or ()]
        xy = NumberReader(table, names, decimal).matrix(names)
        return np.where(np.isfinite(xy).all(axis=1, keepdims=True), xy, np.nan)

    for bare in filter(spelt.__contains__, GEOMETRIES):
        try:
            middles = _middles(shapes := _parsed_shapes(table, spelt[bare]))
        except InputError:
            if pair is None or any(
                t[:1] == "{" or "((" in t for t in as_text(table.columns[spelt[bare]])
            ):
                raise
            continue  # such as R's c(1, 2), or only the kind of shape
        if pair and np.isnan(middles).all():  # Earth Engine's are empty unless asked for
            continue
        if table.crs and bare == GEOMETRY:
            return shapes, _metres_in_unit(table.crs) is None
        if pair in DEGREES:  # a shape that lies at its row's longitude and latitude is in degrees
            gaps = np.abs(middles - coordinates()).max(axis=1)
            return shapes, bool((gaps < 1).sum() > (gaps >= 1).sum()) or bare == "geo"
        return shapes, bare == "geo"  # Earth Engine's
    if pair is None:
        raise InputError(
            f"{table.path} has no coordinates. Name the columns x and y, or lon and lat."
        )
    return coordinates(), pair in DEGREES


def table_shapes(table: Table, decimal: str | None) -> tuple[Array, bool]:
    """Each row's geometry, None if it has none, and whether the table says they are degrees."""
    import shapely

    found, degrees = _located(table, decimal, MAP_PAIRS)
    if found.ndim == 1:
        return found, degrees
    points = np.asarray(shapely.points(found))
    points[np.isnan(found[:, 0])] = None
    return points, degrees


def shapes_as_text(runs: Runs) -> Callable[[Table], Column]:
    """What gives a run's `table_shapes` as WKT, as the whole table would: GEOMETRY is binary."""
    shaped = broken = False
    for table in runs():
        try:
            shaped |= not np.isnan(_middles(_parsed_shapes(table, GEOMETRY))).all()
        except InputError:
            table_shapes(table, None)  # which raises it again, unless there are coordinates
            broken = True

    def texts(table: Table) -> Column:
        if broken:
            table = replace(
                table, columns={n: c for n, c in table.columns.items() if n != GEOMETRY}
            )
        own = shaped and not broken
        shapes = _parsed_shapes(table, GEOMETRY) if own else table_shapes(table, None)[0]
        return pa.array([None if shape is None else shape.wkt for shape in shapes], pa.string())

    return texts


def table_places(table: Table, decimal: str | None, pairs: Pairs) -> tuple[Floats, bool]:
    """Each row's (x, y), NaN if it has none, and whether they are degrees."""
    found, degrees = _located(table, decimal, pairs)
    if found.ndim == 2:
        return found, degrees
    return _middles(found) * ((_metres_in_unit(table.crs) or 1) if table.crs else 1), degrees


def rough_places(tables: Sequence[Table], decimal: str | None, pairs: Pairs) -> Floats | None:
    """The rows' (x, y) on one plane, good for telling which are close. None if none has any."""
    parts, latitude = [], None
    for table in tables:
        try:
            places, degrees = table_places(table, decimal, pairs)
        except InputError:  # nobody asked for them
            places, degrees = np.full((len(table.lines), 2), np.nan), False
        places = np.where(np.abs(places) < LARGEST_VALUE, places, np.nan)
        if degrees and np.isfinite(places).any():
            latitude = np.nanmedian(places[:, 1]) if latitude is None else latitude
            # Pixels may be square in metres or in degrees. The root suits both, even in the Arctic.
            places = places * METRES_PER_DEGREE * [abs(np.cos(np.radians(latitude))) ** 0.5, 1]
        parts.append(places)
    places = np.concatenate(parts)
    return places if np.isfinite(places).any() else None


def block_cells(places: Floats, units: Ints, whole: bool) -> Ints:
    """Each sample's block as a column and a row, from its (x, y) in block lengths.

    A unit, such as a polygon, goes whole to the block of its middle. One that is larger than a
    block is cut, unless all must stay `whole`.
    """
    by_unit = pd.DataFrame(places).groupby(units)
    low, high = (by_unit.transform(end).to_numpy() for end in ("min", "max"))
    fits = whole | (high - low <= 1).all(axis=1, keepdims=True)
    cells: Ints = np.floor(np.where(fits, (low + high) / 2, places)).astype(np.int64)
    return cells


def block_names(places: Floats, units: Ints, whole: bool) -> Array:
    """As `block_cells`, with a name for each block."""
    distinct, numbers = np.unique(block_cells(places, units, whole), axis=0, return_inverse=True)
    return np.array([f"block {x} {y}" for x, y in distinct], object).take(numbers)


def in_block_lengths(table: Table, size: str, decimal: str | None) -> Floats:
    """Each row's (x, y), in units of `size`."""
    side, in_pixels = measure(size, LENGTHS)
    if in_pixels:
        raise InputError(
            "A table has no pixels. Give blocks in metres, or in the units of x and y."
        )
    places, degrees = table_places(table, decimal, MAP_PAIRS)
    if (missing := np.isnan(places[:, 0])).any():
        line = table.lines[missing.argmax()]
        raise InputError(f"{table.path}, row {line}: blocks need its coordinates. Fill them in.")
    if degrees:  # each row of blocks has the metres of its own latitude
        places *= METRES_PER_DEGREE
        middle = (np.floor(places[:, 1] / side) + 0.5) * side / METRES_PER_DEGREE
        places[:, 0] *= np.cos(np.radians(middle))
    return places / side
