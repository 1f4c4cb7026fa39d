"""Columns written as a table, in the format that the file's name asks for."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

from tuner._common.errors import InputError, unknown
from tuner._common.files import replacing_all, scratch_folder, writing_to
from tuner.data.table import PARQUET, Column

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
FORMATS = (*DELIMITERS, ".xlsx", *PARQUET)
WORKBOOK_ROWS = 2**20 - 1
FAILURES = OSError, TypeError, pa.ArrowException, xlsxwriter.exceptions.FileCreateError


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: {unknown('table format', path.suffix, FORMATS)}")


class _Archive(io.BytesIO):
    """After a failure, xlsxwriter's open ZipFile writes on as it is collected, or complains."""

    def close(self) -> None:
        pass


def _write_workbook(table: pa.Table, path: Path) -> None:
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


class _Workbook:
    """It keeps its rows until it is closed, so that too many are refused without that work."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._runs: list[pa.Table] = []

    def write_table(self, run: pa.Table) -> None:
        self._runs.append(run)
        if sum(map(len, self._runs)) > WORKBOOK_ROWS:
            raise InputError(f"A sheet holds {WORKBOOK_ROWS:,} rows. Write CSV or Parquet instead.")

    def close(self) -> None:
        _write_workbook(pa.concat_tables(self._runs), self._path)


def _writer(path: Path, schema: pa.Schema, files: ExitStack) -> Any:
    if (suffix := path.suffix.lower()) not in (*PARQUET, *DELIMITERS):
        return _Workbook(path)
    file = files.enter_context(pa.OSFile(os.fsencode(path), "wb"))
    if suffix in DELIMITERS:
        options = pyarrow.csv.WriteOptions(delimiter=DELIMITERS[suffix])
        return pyarrow.csv.CSVWriter(file, schema, write_options=options)
    writer = pyarrow.parquet.ParquetWriter(file, schema)
    files.callback(_give_up, writer)
    return writer


def _give_up(writer: pyarrow.parquet.ParquetWriter) -> None:
    """One that is left open would write as it is collected, and complain."""
    with suppress(*FAILURES):
        writer.close()


def write_runs(paths: Sequence[Path], runs: Iterable[Sequence[Mapping[str, Column]]]) -> None:
    """All of the tables, or none. A run has some rows for each, and there is at least one."""
    with replacing_all(paths) as drafts, ExitStack() as files:
        writers: dict[Path, Any] = {}
        for run in runs:
            for path, draft, columns in zip(paths, drafts, run, strict=True):
                with writing_to(path, FAILURES):
                    table = pa.table(dict(columns))
                    if path not in writers:
                        writers[path] = _writer(draft, table.schema, files)
                    writers[path].write_table(table)
        for path, writer in writers.items():
            with writing_to(path, FAILURES):
                writer.close()


def write_tables(tables: Mapping[Path, Mapping[str, Column]]) -> None:
    write_runs(list(tables), [list(tables.values())])


def write_table(columns: Mapping[str, Column], path: Path) -> None:
    write_tables({path: columns})
