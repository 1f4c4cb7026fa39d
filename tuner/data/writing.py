"""Columns written as a table, in the format that the file's name asks for."""

import io
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

from tuner._common.errors import InputError, unknown
from tuner._common.files import replacing_all, scratch_folder, unwritable
from tuner.data.table import PARQUET, Column

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
FORMATS = (*DELIMITERS, ".xlsx", *PARQUET)
WORKBOOK_ROWS = 2**20 - 1


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: {unknown('table format', path.suffix, FORMATS)}")


class _Archive(io.BytesIO):
    """After a failure, xlsxwriter's open ZipFile writes on as it is collected, or complains."""

    def close(self) -> None:
        pass


def _write_workbook(table: pa.Table, path: Path) -> None:
    if len(table) > WORKBOOK_ROWS:
        raise InputError(f"A sheet holds {WORKBOOK_ROWS:,} rows. Write CSV or Parquet instead.")
    # Text stays text: no label may become a formula or a link.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    content = _Archive()
    with (
        scratch_folder(path.parent) as parts,
        xlsxwriter.Workbook(content, options | {"tmpdir": str(parts)}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, table.column_names)
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        for number, row in enumerate(rows, start=1):
            sheet.write_row(number, 0, row)
    path.write_bytes(content.getvalue())


def _write(table: pa.Table, path: Path) -> None:
    if (suffix := path.suffix.lower()) in PARQUET:
        pyarrow.parquet.write_table(table, path)
    elif suffix in DELIMITERS:
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(delimiter=DELIMITERS[suffix]))
    else:
        _write_workbook(table, path)


def write_tables(tables: Mapping[Path, Mapping[str, Column]]) -> None:
    """All of them, or none."""
    failures = OSError, TypeError, pa.ArrowException, xlsxwriter.exceptions.FileCreateError
    with replacing_all(list(tables)) as drafts:
        for (path, columns), draft in zip(tables.items(), drafts, strict=True):
            try:
                _write(pa.table(dict(columns)), draft)
            except failures as error:
                raise unwritable(path, error) from error


def write_table(columns: Mapping[str, Column], path: Path) -> None:
    write_tables({path: columns})
