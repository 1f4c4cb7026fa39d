"""A table file as named columns of cells, whatever was saved above and around them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from tuner._common.arrays import Ints, Mask
from tuner._common.errors import InputError, listed, unknown
from tuner._common.files import existing, split_part
from tuner._common.limits import LARGEST_TABLE, LARGEST_WORKBOOK, MOST_COLUMNS, check_limit
from tuner.data.layers import GEOMETRY, LAYERS, parquet_geometry, read_layer

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS, *PARQUET)
ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".tar")
DELIMITERS = "\t;,| "
ID_HEADER = re.compile(r"(?i)(id|no|nr|index|row|name|sample|site|plot|point|field|file)$")
HEAD = 100  # rows in which the header is looked for

Column = Any  # a pyarrow array: trimmed text, or the file's own type in Parquet


def name_key(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return " ".join(name.split()).casefold()


def mask(flags: Column) -> Mask:
    return np.asarray(pc.fill_null(flags, False))


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, Column]
    lines: Ints  # each row's number as a spreadsheet shows it, or a layer's feature ids
    crs: str | None = None  # of the column GEOMETRY, if the file declares one

    def find(self, name: str) -> str | None:
        """The column's name as this table spells it."""
        if name in self.columns:
            return name
        matches = [spelt for spelt in self.columns if name_key(spelt) == name_key(name)]
        if len(matches) > 1:
            raise InputError(f"{self.path}: {name!r} could be {listed(matches)}. Spell it exactly.")
        return matches[0] if matches else None

    def require(self, name: str, remedy: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.path}: {unknown('column', name, self.columns)} {remedy}")
        return found

    def where(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        columns = {name: cells.filter(keep) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[keep])


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit

    content = path.read_bytes()
    if not content:  # which the library would log as undecodable
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None:
        raise InputError(f"{path} is not readable as text. Save it as UTF-8.")
    return text


def _from_rows(rows: Iterable[Sequence[str]]) -> list[Column]:
    return [pa.array(cells, pa.string()) for cells in zip_longest(*rows, fillvalue="")]


def _header_width(rows: Iterable[Sequence[object]], expected: Collection[str]) -> int:
    """The cells in the fullest row that names an expected column; 0 if none does."""
    keys = set(map(name_key, expected))
    heads = ({name_key(str(cell)) for cell in row} - {""} for row in rows)
    return max((len(head) for head in heads if head & keys), default=0)


def _delimiter(head: list[str], expected: Collection[str]) -> str:
    """The mark that sets an expected name apart. Decimal commas and titles cannot mislead that."""
    for mark in DELIMITERS:
        if _header_width(csv.reader(head, delimiter=mark, skipinitialspace=True), expected) > 1:
            return mark
    return max(DELIMITERS[:-1], key="".join(head).count)


def _check_width(path: Path, columns: int) -> None:
    check_limit(
        columns, MOST_COLUMNS, f"{path} has {{}} columns", "It needs a row for each sample."
    )


def _has_row_names(header: list[str], columns: list[Column], quoted: bool) -> bool:
    """R writes a name before each row, in quotes by default, and no header cell for them."""
    if not header or len(header) != len(columns) - 1:
        return False
    names, last = (pc.utf8_trim_whitespace(column) for column in (columns[0], columns[-1]))
    names = names.filter(pc.not_equal(names, ""))
    if pc.count_distinct(names).as_py() < len(names) or not mask(pc.not_equal(last, "")).any():
        return False
    # Otherwise it may be the last column that lacks a name, and the first one that holds ids.
    worded = mask(pc.match_substring_regex(names, r"^\d+$|^\pL[\w.-]*$")).all()
    return quoted or bool(worded and not ID_HEADER.search(header[0]))


def _delimited(path: Path, expected: Collection[str]) -> list[Column]:
    text = read_text(path)
    if not text.strip():
        return []
    head = list(islice(io.StringIO(text[: 2**20], newline=None), HEAD))
    delimiter = _delimiter(head, expected)
    width = mode([len(row) for row in csv.reader(head, delimiter=delimiter) if row] or [1])
    _check_width(path, width)
    ragged: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = next(csv.reader([row.text], delimiter=delimiter), [])
        return "skip"

    names = [str(column) for column in range(width)]
    body = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**26),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [column.combine_chunks() for column in body.columns]
    if not ragged:
        return columns
    _check_width(path, max(map(len, ragged.values())))
    for number, row in ragged.items():
        quoted = any(line.startswith('"') for line in head[number + 1 : number + 2])
        if (
            number < HEAD
            and _header_width([row], expected)
            and _has_row_names(row, columns, quoted)
        ):
            row.insert(0, "")
            break
    aside = np.zeros(len(body) + len(ragged), bool)
    aside[list(ragged)] = True
    order = np.where(aside, len(body) + np.cumsum(aside), np.cumsum(~aside)) - 1
    parts = zip_longest(columns, _from_rows(ragged.values()))
    return [
        pa.concat_arrays(
            [
                pa.repeat("", len(body)) if even is None else even,
                pa.repeat("", len(ragged)) if odd is None else odd,
            ]
        ).take(order)
        for even, odd in parts
    ]


def _cell_text(value: object) -> str:
    # A workbook stores the code 1 as 1.0.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _sheet_rows(book: CalamineWorkbook, name: str, merges: bool) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False)
    # A label that is merged down several rows belongs to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _sheet(path: Path, sheet: str | None, expected: Collection[str]) -> list[Column]:
    """The named sheet, else the only one that has an expected column."""
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path}: {unknown('sheet', sheet, book.sheet_names)}")
        sheets = {
            name: _sheet_rows(book, name, merges=path.suffix.lower() != ".ods")
            for name in ([sheet] if sheet else book.sheet_names)
        }
    fit = {name: _header_width(rows[:HEAD], expected) for name, rows in sheets.items()}
    best = max(sheets, key=lambda name: (fit[name], len(sheets[name])))
    rivals = [name for name in sheets if fit[name] == fit[best] > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {listed(rivals)} could each be the table. "
            f"Name one after the file, as in {path.name}#{rivals[0]}"
        )
    _check_width(path, max(map(len, sheets[best]), default=0))
    return _from_rows([_cell_text(cell) for cell in row] for row in sheets[best])


def _header_row(columns: list[Column], expected: Collection[str]) -> int:
    """The fullest early row that names an expected column, else the first that is nearly full."""
    rows = list(zip(*(column[:HEAD].to_pylist() for column in columns), strict=True))
    keys = set(map(name_key, expected))
    widths = [sum(map(bool, row)) for row in rows]
    named = [r for r, row in enumerate(rows) if keys & set(map(name_key, row))]
    if named:
        return max(named, key=widths.__getitem__)
    return next(r for r, width in enumerate(widths) if width >= max(1, max(widths) - 1))


def _under_header(path: Path, cells: list[Column], expected: Collection[str]) -> Table:
    cells = [pc.utf8_trim_whitespace(column) for column in cells]
    filled = [mask(pc.not_equal(column, "")) for column in cells]
    keep = np.any(filled, axis=0)
    if not keep.any():
        raise InputError(f"{path} is empty. It needs a header row and a row for each sample.")
    start = int(keep.argmax())
    header = start + _header_row([column[start:] for column in cells], expected)
    keep[: header + 1] = False
    # Files that were joined end to end repeat their header.
    keep &= ~np.all([mask(pc.equal(column, column[header])) for column in cells], axis=0)
    columns: dict[str, Column] = {}
    for number, (column, used) in enumerate(zip(cells, filled, strict=True)):
        name, used = " ".join(column[header].as_py().split()), used & keep
        if name in columns:
            raise InputError(f"{path} has two columns named {name!r}. Rename one.")
        if not name and used.any() and columns and not any(f[header] for f in filled[number:]):
            raise InputError(
                f"{path}, row {used.argmax() + 1}: more cells than the header has names. "
                "Name every column, and put quotes round text that holds the delimiter."
            )
        if name or used.any():
            columns[name or f"Unnamed: {number}"] = column
    return Table(path, columns, np.arange(1, len(keep) + 1)).where(keep)


def named_as_table(path: Path) -> bool:
    return split_part(path)[0].suffix.lower() in TABLES


def _parquet(path: Path, file: Path) -> Table:
    stored = pyarrow.parquet.ParquetFile(file)
    _check_width(path, stored.metadata.num_columns)
    whole = stored.read()
    columns = {name: whole[name].combine_chunks() for name in whole.column_names}
    shapes, crs = parquet_geometry(stored.metadata.metadata)
    if shapes in columns and GEOMETRY not in columns:
        columns = {GEOMETRY if name == shapes else name: cells for name, cells in columns.items()}
    return Table(path, columns, np.arange(1, len(whole) + 1), crs)


def read_table(path: Path, expected: Collection[str]) -> Table:
    """Read CSV, TSV, a workbook, Parquet or a layer. `expected` names columns of the header."""
    file, sheet = existing(path)
    suffix = file.suffix.lower()
    try:
        limit = LARGEST_WORKBOOK if suffix in WORKBOOKS else LARGEST_TABLE
        check_limit(file.stat().st_size, limit, f"{path} has {{}} bytes", "Split it into parts.")
        if suffix in ARCHIVES:
            raise InputError(f"{path} is compressed. Unpack it, and name the table inside.")
        if suffix in PARQUET:
            return _parquet(path, file)
        if suffix in LAYERS:
            keys = set(map(name_key, expected))
            layer = read_layer(file, sheet, lambda fields: len(keys & set(map(name_key, fields))))
            _check_width(path, len(layer[0]))
            return Table(path, *layer)
        cells = _sheet(file, sheet, expected) if suffix in WORKBOOKS else _delimited(file, expected)
    except (OSError, KeyError, csv.Error, pa.ArrowException, CalamineError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    return _under_header(path, cells, expected)
