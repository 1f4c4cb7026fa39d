"""Columns written as a table, in the format that the file's name asks for."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

from tuner.data.table import PARQUET, Column
from tuner.errors import InputError, unknown
from tuner.files import replacing, unwritable

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
FORMATS = (*DELIMITERS, ".xlsx", *PARQUET)
WORKBOOK_ROWS = 2**20 - 1


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: {unknown('table format', path.suffix, FORMATS)}")


def _write_workbook(table: pa.Table, path: Path) -> None:
    if len(table) > WORKBOOK_ROWS:
        raise InputError(f"A sheet holds {WORKBOOK_ROWS:,} rows. Write CSV or Parquet instead.")
    # Text stays text: no label may become a formula or a link.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, table.column_names)
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        for number, row in enumerate(rows, start=1):
            sheet.write_row(number, 0, row)


def write_table(columns: Mapping[str, Column], path: Path) -> None:
    table, suffix = pa.table(dict(columns)), path.suffix.lower()
    try:
        with replacing(path) as scratch:
            if suffix in PARQUET:
                pyarrow.parquet.write_table(table, scratch)
            elif suffix in DELIMITERS:
                options = pyarrow.csv.WriteOptions(delimiter=DELIMITERS[suffix])
                pyarrow.csv.write_csv(table, scratch, options)
            else:
                _write_workbook(table, scratch)
    except (OSError, TypeError, pa.ArrowException, xlsxwriter.exceptions.FileCreateError) as error:
        raise unwritable(path, error) from error
