"""The fields and geometry of a vector layer, and the CRS that a GeoParquet file declares."""

import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tuner._common.arrays import Ints
from tuner._common.errors import InputError, listed, unknown
from tuner._common.limits import LARGEST_TABLE, check_limit

LAYERS = (".gpkg", ".shp", ".dbf", ".geojson", ".fgb", ".sqlite", ".gdb", ".zip")
ZIPS = (".zip", ".kmz", ".xlsx", ".xlsm", ".ods")
GEOMETRY = "geometry"  # the column that holds a file's own shapes, as WKB


def zipped_shapefiles(file: Path) -> list[Path]:
    """GDAL's paths for the Shapefiles in a zip, since it does not look into the folders there."""
    if file.suffix.lower() != ".zip" or not zipfile.is_zipfile(file):
        return []
    with zipfile.ZipFile(file) as archive:
        members = [name for name in archive.namelist() if name.lower().endswith(".shp")]
    return [
        Path(f"/vsizip/{{{file.resolve()}}}/{member}")
        for member in members
        if not Path(member).name.startswith("._")  # macOS adds these
    ]


def check_unpacked(file: Path) -> None:
    """A small zip or workbook may hold far more than fits in memory."""
    if file.suffix.lower() in ZIPS:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:  # its reader will say
            size = sum(member.file_size for member in archive.infolist())
            check_limit(
                size, LARGEST_TABLE, f"{file} unpacks to {{}} bytes", "Split it into parts."
            )


def _chosen(file: Path, named: str | None, fit: Callable[[Iterable[str]], int]) -> tuple[str, Path]:
    """The named layer, else the one whose fields `fit` best, and the path that opens it."""
    import pyogrio

    paths = zipped_shapefiles(file) if file.suffix.lower() == ".zip" else [file]
    layers = {str(name): path for path in paths for name, _ in pyogrio.list_layers(path)}
    if named is not None:
        if named not in layers:
            raise InputError(f"{file}: {unknown('layer', named, layers)}")
        return named, layers[named]
    if not layers:
        unpack = " Unpack it, and name the table inside." * (not paths)
        raise InputError(f"{file} holds no layer of samples.{unpack}")
    fits = {name: fit(pyogrio.read_info(layers[name], layer=name)["fields"]) for name in layers}
    best = [name for name in layers if fits[name] == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{file}: the layers {listed(best)} could each be the table. "
            f"Name one after the file, as in {file.name}#{best[0]}"
        )
    return best[0], layers[best[0]]


def read_layer(
    file: Path, named: str | None, fit: Callable[[Iterable[str]], int]
) -> tuple[dict[str, Any], Ints, str | None]:
    """A layer's columns, its features' ids and its CRS."""
    import pyogrio  # which loads GDAL
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings(action="ignore"):  # of Z and M values and a missing CRS
            layer, path = _chosen(file, named, fit)
            meta, content = pyogrio.read_arrow(
                path, layer=layer, return_fids=True, read_geometry=False
            )
            # Unlike the Arrow reader, this one turns curves into lines.
            shapes = pyogrio.raw.read(path, layer=layer, columns=[], return_fids=True)[2]
        content.validate(full=True)
        columns = {name: content[name].combine_chunks() for name in meta["fields"]}
    except (DataSourceError, DataLayerError) as error:
        cause = str(error).split("; It might help")[0]
        raise InputError(f"{file} cannot be read as a table: {cause}") from error
    except (pa.ArrowInvalid, UnicodeError, KeyError):
        raise InputError(
            f"{file} does not say rightly how its text is encoded. Save it as UTF-8, or for a "
            f"Shapefile let {file.stem}.cpg beside it hold just the code page, such as 1252."
        ) from None
    if shapes is not None:
        columns[GEOMETRY] = pa.array(shapes, pa.binary())
    return columns, np.asarray(content.column(0)), meta["crs"]


def parquet_geometry(metadata: Mapping[bytes, bytes] | None) -> tuple[str | None, str | None]:
    """The main geometry column of a GeoParquet file and its CRS, as far as it declares them."""
    try:
        declared = json.loads((metadata or {})[b"geo"])
        name = declared["primary_column"]
        crs = declared["columns"][name].get("crs", "OGC:CRS84")  # null means unknown
    except (KeyError, TypeError, ValueError, AttributeError):
        return None, None
    return name, json.dumps(crs) if isinstance(crs, dict) else crs
