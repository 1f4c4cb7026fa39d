"""Polygons and points in files: any format that GDAL reads, or a table with coordinates."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS
from rasterio.errors import CRSError

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError, listed, unknown
from tuner._common.files import existing, incomplete, split_part
from tuner.data.columns import GEOMETRIES, PLAIN_PAIR
from tuner.data.labels import as_text
from tuner.data.layers import GEOMETRY, check_unpacked, read_layer, zipped_shapefiles
from tuner.data.numbers import is_text
from tuner.data.places import table_shapes
from tuner.data.table import PARQUET, Column, Table, name_key, named_as_table, read_table
from tuner.geo.io.gdal import check_shapefile, is_raster, reporting
from tuner.geo.io.grid import Grid, is_located, reproject

WGS84 = CRS.from_epsg(4326)
DEFAULT_LABEL = "class"
KML = (".kml", ".kmz")
AS_THE_SCENE = "scene"
DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}
SRID = r"(?i)^SRID=(?P<code>\d+); *"  # which starts PostGIS's extended WKT


@dataclass(frozen=True)
class Vectors:
    table: Table  # its `lines` are the features' ids
    shapes: Array  # None for a feature without one
    crs: Any  # None if it has none; AS_THE_SCENE for a table that leaves it open

    @property
    def lacks_crs(self) -> bool:
        """Or has one that its coordinates belie, as GeoJSON in metres does."""
        if not isinstance(self.crs, CRS):
            return True
        return self.crs.is_geographic and bool((np.abs(shapely.bounds(self.shapes)) > 360).any())

    def in_crs(self, crs: str) -> "Vectors":
        """With the same coordinates."""
        try:
            with reporting(self.table.path):
                return replace(self, crs=CRS.from_user_input(int(crs) if crs.isdigit() else crs))
        except CRSError as error:
            raise InputError(f"crs: {crs!r} is not a known CRS. Write it as EPSG:32632.") from error

    def crs_on(self, grid: Grid) -> Any:
        """The CRS in which the shapes are taken."""
        if self.crs is None and is_located(grid.crs):
            raise InputError(
                f"{self.table.path} has no CRS, so it cannot be placed on the scene. Say which it "
                "is with --crs, such as --crs EPSG:4326 (data.crs in a job file)."
            )
        return grid.crs if isinstance(self.crs, str | None) or not grid.crs else self.crs

    def take(self, rows: Ints) -> "Vectors":
        columns = {name: cells.take(rows) for name, cells in self.table.columns.items()}
        table = replace(self.table, columns=columns, lines=self.table.lines[rows])
        return Vectors(table, self.shapes[rows], self.crs)


class Layer(NamedTuple):
    dataset: Path
    name: str


@contextmanager
def _reporting(path: Path, action: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of Z and M values and a missing CRS
            yield
    except (
        DataSourceError,
        DataLayerError,
        OSError,
        pa.ArrowException,
        UnicodeError,
        zipfile.BadZipFile,
    ) as error:
        cause = str(error).split("; It might help")[0]
        cause += " Unpack it, and name the file inside." * (path.suffix.lower() == ".zip")
        raise InputError(f"{path} cannot be {action}: {cause}") from error


def holds_vectors(path: Path) -> bool:
    return named_as_table(path) or path.suffix.lower() in DRIVERS or not is_raster(path)


def moved(shapes: Array, source: Any, target: Any) -> Array:
    """The shapes in another CRS, if both are known."""
    if not (is_located(source) and is_located(target)) or source == target:
        return shapes
    return np.asarray(shapely.transform(shapes, lambda xy: reproject(source, target, xy)))


def in_pixels(shapes: Array, crs: Any, grid: Grid) -> Array:
    """Valid shapes in the grid's columns and rows; None for one that has no place there."""
    xy, owner = shapely.get_coordinates(shapes, return_index=True)
    xy = grid.to_pixels(xy, crs)
    placed: Array = shapely.set_coordinates(shapely.force_2d(shapes), np.nan_to_num(xy))
    placed[owner[~np.isfinite(xy).all(axis=1)]] = None
    broken = ~shapely.is_valid(placed)
    placed[broken] = shapely.make_valid(placed[broken], method="structure")
    return placed


def joint_path(paths: Sequence[Path]) -> Path:
    """What messages call several files."""
    first, *others = dict.fromkeys(paths)
    more = others[0].name if len(others) == 1 else f"{len(others)} more files"
    return first.with_name(f"{first.name} and {more}") if others else first


def _joined_column(tables: Sequence[Table], name: str) -> Column:
    found = [table.columns.get(table.find(name) or name) for table in tables]
    kinds = {cells.type for cells in found if cells is not None}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    parts = [
        pa.nulls(len(table.lines), kind) if cells is None else cells
        for table, cells in zip(tables, found, strict=True)
    ]
    return pa.concat_arrays([p if p.type == kind else pa.array(as_text(p), kind) for p in parts])


def joined(members: Sequence[Vectors], names: Sequence[object], crs: Any) -> Vectors:
    """The features of all, in `crs`. Their ids start with the `names`."""
    tables = [member.table for member in members]
    fields = {name_key(name): name for table in tables for name in table.columns}.values()
    ids = [f"{name}:{n}" for name, table in zip(names, tables, strict=True) for n in table.lines]
    table = Table(
        joint_path([table.path for table in tables]),
        {name: _joined_column(tables, name) for name in fields},
        np.array(ids, object),
    )
    return Vectors(table, np.concatenate([moved(m.shapes, m.crs, crs) for m in members]), crs)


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


def _placed_shapes(table: Table, decimal: str | None) -> tuple[Array, Any]:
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


def _layers(file: Path, named: str | None, label: str) -> list[Layer]:
    """The named layer, else the only one, else the only one that has the label's field.

    KML's folders are layers to GDAL, and all of them count.
    """
    layers = [
        Layer(dataset, str(name))
        for dataset in zipped_shapefiles(file) or [file]
        for name, kind in pyogrio.list_layers(dataset)
        if kind
    ]
    if named is not None:
        if named not in (names := [layer.name for layer in layers]):
            raise InputError(f"{file}: {unknown('layer', named, names)}")
        layers = [layer for layer in layers if layer.name == named]
    if not layers:
        raise InputError(f"{file} holds no polygons or points.")
    found = {layer: pyogrio.read_info(layer.dataset, layer=layer.name) for layer in layers}
    fitting = [
        layer for layer in layers if name_key(label) in map(name_key, found[layer]["fields"])
    ]
    if file.suffix.lower() in KML:
        return [layer for layer in fitting or layers if found[layer]["features"]] or layers[:1]
    if len(names := [layer.name for layer in fitting or layers]) > 1:
        raise InputError(
            f"{file}: the layers {listed(names)} could each hold the labels. "
            f"Name one after the file, as in {file.name}#{names[0]}, or merge them into one."
        )
    return fitting or layers


def _read_layer(path: Path, layer: Layer) -> Vectors:
    fields, ids, declared = read_layer(layer.dataset, layer.name, lambda _: 0)
    shapes = shapely.from_wkb(fields.pop(GEOMETRY).to_pylist(), on_invalid="fix")
    crs = CRS.from_user_input(declared) if declared else None
    return Vectors(Table(path, fields, ids), shapes, crs if is_located(crs) else None)


def _read_layers(path: Path, label: str) -> Vectors:
    file, part = existing(path)
    with _reporting(path, "read as polygons or points"):
        check_unpacked(file)
        layers = _layers(file, part, label)
        check_shapefile(file)
        members = [_read_layer(path, layer) for layer in layers]
    if len(members) == 1:
        return members[0]
    names = [layer.name for layer in layers]
    vectors = joined(members, names, members[0].crs)
    if label == DEFAULT_LABEL and not vectors.table.find(label):  # a folder for each class
        classes = np.repeat(names, [len(member.shapes) for member in members])
        vectors.table.columns[label] = pa.array(classes)
    return vectors


def read_vectors(path: Path, label: str, decimal: str | None) -> Vectors:
    if named_as_table(path):
        table = read_table(path, [label] if label else [*GEOMETRIES, *PLAIN_PAIR])
        shapes, declared = _placed_shapes(table, decimal)
        return Vectors(table, shapes, declared if is_located(declared) else AS_THE_SCENE)
    return _read_layers(path, label)


def write_vectors(
    path: Path, layer: str, shapes: Array, crs: Any, fields: Mapping[str, Column | Array]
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


def write_layer(
    draft: Path,
    output: Path,
    layer: str,
    shapes: Array,
    crs: Any,
    fields: Mapping[str, Column | Ints],
) -> None:
    """Write a layer into the `draft` of `output` and read it back, as GDAL may miss a failed write.

    All is our own, so no failure is the input's.
    """
    try:
        write_vectors(draft, layer, shapes, crs, fields)
        with warnings.catch_warnings(action="ignore"):
            named = layer if draft.suffix.lower() == ".gpkg" else None
            meta, _, found, columns = pyogrio.raw.read(draft, layer=named)
            # A GeoPackage's index is written as it closes, where errors go unseen.
            info = pyogrio.read_info(draft, layer=named) if named else None
    except (InputError, DataLayerError, DataSourceError) as error:
        raise incomplete(output, error) from error
    whole = len(found) == len(shapes) and all(found) and len(columns) == len(fields)
    empty = any(not part.stat().st_size for part in draft.parent.glob("[!.]*"))
    unindexed = info and not info["capabilities"]["fast_spatial_filter"]
    if not whole or empty or unindexed or (crs and not meta["crs"]):
        raise incomplete(output)
