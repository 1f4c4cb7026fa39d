"""Layers that are read back once written, since GDAL's drivers may miss a failed write."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError
from tuner._common.files import incomplete
from tuner.data.table import Column
from tuner.geo.io.vectors import write_vectors


def write_layer(
    draft: Path,
    output: Path,
    layer: str,
    shapes: Array,
    crs: Any,
    fields: Mapping[str, Column | Ints],
) -> None:
    """Write a layer into the `draft` of `output`. All is our own, so no failure is the input's."""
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
