"""The names that a raster gives its codes: as categories, or in an attribute table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from tuner._common.errors import InputError

NAME_USAGE, VALUE_USAGE = "2", "5"  # GDAL's, for a table's columns
NAME_COLUMN = re.compile(r"(.*[_ ])?(class|class_?names?|category|label|(land[_ ]?)?cover)|name")
ESRI_TABLE = ".vat.dbf"


def _from_columns(columns: dict[str, Sequence[Any]], rows: Sequence[float]) -> dict[int, str]:
    """`rows` are the codes if no column has them."""
    texts = (
        values
        for name, values in columns.items()
        if NAME_COLUMN.fullmatch(name) and any(isinstance(value, str) for value in values)
    )
    pairs = zip(columns.get("value", rows), next(texts, ()), strict=False)
    return {int(float(code)): name for code, name in pairs if name}


def _gdal_table(table: Element) -> dict[int, str]:
    rows = [[cell.text or "" for cell in row] for row in table.iterfind("Row")]
    columns: dict[str, Sequence[Any]] = {}
    for field, values in zip(table.iterfind("FieldDefn"), zip(*rows, strict=False), strict=False):
        name, usage = field.findtext("Name", "").casefold(), field.findtext("Usage")
        if usage == NAME_USAGE:
            columns = {"name": values} | {k: v for k, v in columns.items() if k != "name"}
        elif usage == VALUE_USAGE or name == "value":
            columns["value"] = values
        elif field.findtext("Type") == "2":  # text
            columns.setdefault(name, values)
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    return _from_columns(columns, [first + step * row for row in range(len(rows))])


def _esri_table(file: Path) -> dict[int, str]:
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        meta, _, _, values = pyogrio.raw.read(file, read_geometry=False)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{file} cannot be read ({error}). Mend or remove it.") from error
    return _from_columns(dict(zip(map(str.casefold, meta["fields"]), values, strict=True)), ())


def category_names(band: Element, file: Path) -> dict[int, str]:
    """`band` is that of a virtual copy of the file."""
    entries = band.iterfind("CategoryNames/Category")
    if names := {code: entry.text for code, entry in enumerate(entries) if entry.text}:
        return names
    try:
        if (table := band.find("GDALRasterAttributeTable")) is not None:
            names = _gdal_table(table)
        beside = file.with_name(file.name + ESRI_TABLE)
        return _esri_table(beside) if not names and beside.is_file() else names
    except (ValueError, TypeError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{file}: its attribute table has a value that is no code.") from error
