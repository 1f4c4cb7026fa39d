"""A table's geometries, with the CRS that the file declares for them."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import shapely
from rasterio.crs import CRS

from tuner._common.arrays import Array
from tuner._common.errors import InputError, listed
from tuner._common.files import split_part
from tuner.data.layers import GEOMETRY
from tuner.data.numbers import is_text
from tuner.data.places import table_shapes
from tuner.data.table import PARQUET, Column, Table
from tuner.geo.io.gdal import reporting

SRID = r"(?i)^SRID=(?P<code>\d+); *"  # which starts PostGIS's extended WKT


def _from_geoarrow(cells: Column, kind: str) -> Array:
    """Nested lists of x and y, whose offsets are those of shapely's ragged arrays."""
    offsets, missing = [], np.asarray(cells.is_null())
    while not pa.types.is_struct(cells.type):
        offsets.append(np.asarray(cells.offsets))
        cells = cells.values
    xy = np.column_stack([cells.field(axis).to_numpy(zero_copy_only=False) for axis in "xy"])
    shapes = shapely.from_ragged_array(
        shapely.GeometryType[kind.upper()], xy, offsets[::-1] or None
    )
    shapes[missing] = None
    return np.asarray(shapes)


def _geoparquet(table: Table, description: bytes) -> tuple[Array, Any]:
    geo = json.loads(description)
    name = geo["primary_column"]
    cells = table.columns[name if name in table.columns else GEOMETRY]
    if (encoding := geo["columns"][name]["encoding"]) == "WKB":
        shapes = shapely.from_wkb(cells.to_pylist(), on_invalid="fix")
    else:
        shapes = _from_geoarrow(cells, encoding)
    if table.crs is None:
        return shapes, None
    # GDAL would take other text for the name of a file or a link. Early versions have WKT.
    plain = re.fullmatch(r"\{.*\}|\w+:\w+", table.crs)
    return shapes, CRS.from_user_input(table.crs) if plain else CRS.from_wkt(table.crs)


def _without_srids(table: Table) -> tuple[Table, set[int]]:
    columns, codes = dict(table.columns), set[int]()
    for name, cells in table.columns.items():
        if is_text(cells) and len(found := pc.extract_regex(cells, SRID).drop_null()):
            codes.update(map(int, found.field("code").unique().to_pylist()))
            columns[name] = pc.replace_substring_regex(cells, SRID, "")
    return replace(table, columns=columns), codes


def _declared(table: Table, decimal: str | None) -> tuple[Array, Any]:
    file = split_part(table.path)[0]
    stored = pyarrow.parquet.read_metadata(file).metadata if file.suffix.lower() in PARQUET else {}
    if stored and b"geo" in stored:
        return _geoparquet(table, stored[b"geo"])
    table, codes = _without_srids(table)
    shapes, degrees = table_shapes(table, decimal)
    codes = {code for code in {*codes, *np.unique(shapely.get_srid(shapes)).tolist()} if code > 0}
    if len(codes) > 1:
        raise InputError(f"{table.path} mixes the SRIDs {listed(sorted(codes))}. Save it in one.")
    code = codes.pop() if codes else 4326 if degrees else None
    return shapes, code and CRS.from_epsg(code)


def placed_shapes(table: Table, decimal: str | None) -> tuple[Array, Any]:
    """Each row's geometry or None, and their CRS or None."""
    try:
        with reporting(table.path, "read as polygons or points"):
            return _declared(table, decimal)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise InputError(
            f"{table.path} does not rightly describe its geometries or their CRS ({error}). "
            "Save it again, or as a GeoPackage."
        ) from error
