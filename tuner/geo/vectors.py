"""Polygons and points in files: any format that GDAL reads, or a table with coordinates."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS
from rasterio.errors import CRSError

from tuner.arrays import Array, Ints
from tuner.data.places import table_shapes
from tuner.data.table import Column, Table, name_key, named_as_table, read_table
from tuner.errors import InputError, listed, unknown
from tuner.files import existing
from tuner.geo.gdal import is_raster, reporting
from tuner.geo.grid import is_located

WGS84 = CRS.from_epsg(4326)
AS_THE_SCENE = "scene"
DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}


@dataclass(frozen=True)
class Vectors:
    table: Table  # its `lines` are the features' ids
    shapes: Array  # None for a feature without one
    crs: Any  # None if it has none; AS_THE_SCENE for a table that leaves it open


@contextmanager
def _reporting(path: Path, action: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of Z and M values and a missing CRS
            yield
    except (DataSourceError, DataLayerError, OSError, pa.ArrowException, UnicodeError) as error:
        cause = str(error).split("; It might help")[0]
        cause += " Unpack it, and name the file inside." * (path.suffix.lower() == ".zip")
        raise InputError(f"{path} cannot be {action}: {cause}") from error


def holds_vectors(path: Path) -> bool:
    return named_as_table(path) or path.suffix.lower() in DRIVERS or not is_raster(path)


def _layer(file: Path, named: str | None, label: str) -> str:
    """The named layer, else the only one, else the only one that has the label's field."""
    layers = [str(name) for name, kind in pyogrio.list_layers(file) if kind]
    if named is not None:
        if named not in layers:
            raise InputError(f"{file}: {unknown('layer', named, layers)}")
        return named
    if not layers:
        raise InputError(f"{file} holds no polygons or points.")
    fields = {name: pyogrio.read_info(file, layer=name)["fields"] for name in layers}
    fitting = [name for name in layers if name_key(label) in map(name_key, fields[name])] or layers
    if len(fitting) > 1:
        raise InputError(
            f"{file}: the layers {listed(fitting)} could each hold the labels. "
            f"Name one after the file, as in {file.name}#{fitting[0]}, or merge them into one."
        )
    return fitting[0]


def _read_layer(path: Path, label: str) -> Vectors:
    file, part = existing(path)
    with _reporting(path, "read as polygons or points"):
        layer = _layer(file, part, label)
        meta, content = pyogrio.read_arrow(file, layer=layer, return_fids=True, read_geometry=False)
        # Unlike the Arrow reader, this one turns curves into lines.
        binary = pyogrio.raw.read(file, layer=layer, columns=[])[2]
    try:
        content.validate(full=True)
        fields = {name: content[name].combine_chunks() for name in meta["fields"]}
    except (pa.ArrowInvalid, UnicodeError, KeyError):
        raise InputError(
            f"{path} does not say rightly how its text is encoded. Save it as UTF-8, or for a "
            f"Shapefile let {file.stem}.cpg beside it hold just the code page, such as 1252."
        ) from None
    ids = np.asarray(content.column(0))
    shapes = shapely.from_wkb(binary, on_invalid="fix")
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    return Vectors(Table(path, fields, ids), shapes, crs if is_located(crs) else None)


def read_vectors(path: Path, label: str, crs: str | None, decimal: str | None) -> Vectors:
    """`crs` replaces the file's own."""
    if named_as_table(path):
        table = read_table(path, [label])
        shapes, degrees = table_shapes(table, decimal)
        vectors = Vectors(table, shapes, WGS84 if degrees else AS_THE_SCENE)
    else:
        vectors = _read_layer(path, label)
    if crs is None:
        return vectors
    try:
        with reporting(path):
            given = CRS.from_user_input(int(crs) if crs.isdigit() else crs)
    except CRSError as error:
        raise InputError(f"crs: {crs!r} is not a known CRS. Write it as EPSG:32632.") from error
    return Vectors(vectors.table, vectors.shapes, given)


def write_vectors(
    path: Path, layer: str, shapes: Array, crs: Any, fields: Mapping[str, Column | Ints]
) -> None:
    """Write one layer. A GeoPackage keeps its others."""
    kinds = {shape.geom_type for shape in shapes}
    content = pa.table({**fields, "geometry": pa.array(shapely.to_wkb(shapes), pa.binary())})
    driver = DRIVERS[path.suffix.lower()]
    with _reporting(path, "written"):
        pyogrio.write_arrow(
            content,
            path,
            layer=layer,
            driver=driver,
            geometry_name="geometry",
            geometry_type=kinds.pop() if len(kinds) == 1 else "Unknown",
            crs=crs.to_wkt() if crs else None,
            # Long-term releases of QGIS warn of a later version.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
        )
