"""A table file as named columns of cells, whatever was saved above and around them."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from tuner._common.arrays import Ints, Mask
from tuner._common.errors import InputError, listed, unknown
from tuner._common.files import existing, split_part
from tuner._common.limits import LARGEST_TABLE, LARGEST_WORKBOOK, MOST_COLUMNS, check_limit
from tuner.data.delimited import HEAD, Cells, Delimited, from_rows
from tuner.data.layers import GEOMETRY, LAYERS, check_unpacked, parquet_geometry, read_layer
from tuner.data.utf8 import from_disk, from_memory

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS, *PARQUET)
ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".tar")
ENCODINGS = ("utf-8", "cp1252")  # of a text without a byte order mark
RUN_CELLS, RUN_ROWS = 2**19, 1000  # read at once, unless a table is wanted whole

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


type Runs = Callable[[], Iterator[Table]]  # reads a table from its start: one run of rows or more


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit

    content = path.read_bytes()
    if not content:  # which the library would log as undecodable
        return ""
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup
    if text is None:
        raise InputError(f"{path} is not readable as text. Save it as UTF-8.")
    return text


def _header_width(rows: Iterable[Sequence[object]], expected: Collection[str]) -> int:
    """The cells in the fullest row that names an expected column; 0 if none does."""
    keys = set(map(name_key, expected))
    heads = ({name_key(str(cell)) for cell in row} - {""} for row in rows)
    return max((len(head) for head in heads if head & keys), default=0)


def _check_width(path: Path, columns: int) -> None:
    check_limit(
        columns, MOST_COLUMNS, f"{path} has {{}} columns", "It needs a row for each sample."
    )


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
    return from_rows([_cell_text(cell) for cell in row] for row in sheets[best])


def _filled(column: Column) -> Mask:
    return mask(pc.not_equal(column, ""))


def _header(path: Path, runs: Iterable[Cells], expected: Collection[str]) -> tuple[int, list[str]]:
    """The fullest early row that names an expected column, else the first that is nearly full.

    It comes with its place among all the rows.
    """
    rows: list[tuple[str, ...]] = []
    above = 0
    for cells in filter(None, runs):
        start = 0
        if not rows:
            filled = np.any(list(map(_filled, cells)), axis=0)
            above += (start := int(filled.argmax()) if filled.any() else len(filled))
        end = start + HEAD - len(rows)
        rows += zip(*(column[start:end].to_pylist() for column in cells), strict=True)
        if len(rows) == HEAD:
            break
    if not rows:
        raise InputError(f"{path} is empty. It needs a header row and a row for each sample.")
    keys = set(map(name_key, expected))
    widths = [sum(map(bool, row)) for row in rows]
    named = [r for r, row in enumerate(rows) if keys & set(map(name_key, row))]
    full = (r for r, width in enumerate(widths) if width >= max(1, max(widths) - 1))
    place = max(named, key=widths.__getitem__) if named else next(full)
    return above + place, list(rows[place])


class _UnderHeader:
    """The runs of a table whose cells are text."""

    def __init__(
        self, path: Path, runs: Callable[[], Iterable[Cells]], expected: Collection[str]
    ) -> None:
        self._path, self._runs = path, runs
        self._place, self._header = _header(path, runs(), expected)
        self._places = self._columns(self._first_uses() if "" in self._header else {})

    def _body(self) -> Iterator[tuple[Cells, Ints, Mask]]:
        """Each run at least as wide as the header, its rows' numbers, and which are samples."""
        done = 0
        for cells in self._runs():
            lines = done + 1 + np.arange(len(cells[0]))
            cells = cells + [pa.repeat("", len(lines))] * (len(self._header) - len(cells))
            keep = np.any(list(map(_filled, cells)), axis=0) & (lines > self._place + 1)
            # Files that were joined end to end repeat their header.
            pairs = zip_longest(cells, self._header, fillvalue="")
            keep &= ~np.all([mask(pc.equal(column, name)) for column, name in pairs], axis=0)
            done += len(lines)
            yield cells, lines, keep

    def _first_uses(self) -> dict[int, int]:
        """For each column that has cells but no name, the row of its first."""
        uses: dict[int, int] = {}
        for cells, lines, keep in self._body():
            for place, (column, name) in enumerate(zip_longest(cells, self._header)):
                if not name and (used := _filled(column) & keep).any():
                    uses.setdefault(place, lines[used.argmax()])
        return uses

    def _columns(self, uses: dict[int, int]) -> dict[str, int]:
        names = {place: " ".join(name.split()) for place, name in enumerate(self._header) if name}
        places: dict[str, int] = {}
        for place in sorted(names.keys() | uses.keys()):
            if (name := names.get(place, "")) in places:
                raise InputError(f"{self._path} has two columns named {name!r}. Rename one.")
            if place > max(names):
                raise InputError(
                    f"{self._path}, row {uses[place]}: more cells than the header has names. "
                    "Name every column, and put quotes round text that holds the delimiter."
                )
            places[name or f"Unnamed: {place}"] = place
        return places

    def __call__(self) -> Iterator[Table]:
        for cells, lines, keep in self._body():
            if any((_filled(column) & keep).any() for column in cells[len(self._header) :]):
                self._columns(self._first_uses())  # which names the row
            columns = {name: cells[place] for name, place in self._places.items()}
            yield Table(self._path, columns, lines).where(keep)


def named_as_table(path: Path) -> bool:
    return split_part(path)[0].suffix.lower() in TABLES


def _run_rows(width: int, whole: bool) -> float:
    return np.inf if whole else max(RUN_ROWS, RUN_CELLS // max(1, width))


def _parquet(path: Path, file: Path, whole: bool) -> Iterator[Table]:
    # Without a buffer of its own, a column is fetched a whole group of rows at a time.
    with pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False) as stored:
        _check_width(path, width := stored.metadata.num_columns)
        shapes, crs = parquet_geometry(stored.metadata.metadata)
        rows, done = _run_rows(width, whole), 0
        for batch in (
            stored.iter_batches(rows) if rows < stored.metadata.num_rows else [stored.read()]
        ):
            run = pa.table(batch)
            columns = {name: run[name].combine_chunks() for name in run.column_names}
            if shapes in columns and GEOMETRY not in columns:
                columns = {GEOMETRY if n == shapes else n: cells for n, cells in columns.items()}
            yield Table(path, columns, done + 1 + np.arange(len(run)), crs)
            done += len(run)


def _trimmed(cells: Cells) -> Cells:
    return [pc.utf8_trim_whitespace(column) for column in cells]


def _opened(path: Path, expected: Collection[str], whole: bool) -> Runs:
    file, sheet = existing(path)
    suffix = file.suffix.lower()
    limit = LARGEST_WORKBOOK if suffix in WORKBOOKS else LARGEST_TABLE
    check_limit(file.stat().st_size, limit, f"{path} has {{}} bytes", "Split it into parts.")
    check_unpacked(file)
    if suffix in ARCHIVES:
        raise InputError(f"{path} is compressed. Unpack it, and name the table inside.")
    if suffix in PARQUET:
        return partial(_parquet, path, file, whole)
    if suffix in LAYERS:
        keys = set(map(name_key, expected))
        layer = read_layer(file, sheet, lambda fields: len(keys & set(map(name_key, fields))))
        _check_width(path, len(layer[0]))
        return [Table(path, *layer)].__iter__
    if suffix in WORKBOOKS:
        return _UnderHeader(path, [_trimmed(_sheet(file, sheet, expected))].__iter__, expected)
    header_width = partial(_header_width, expected=expected)
    opener = (not whole and from_disk(file, ENCODINGS)) or from_memory(read_text(file))
    text = Delimited(opener, header_width, partial(_check_width, file))

    def runs() -> Iterator[Cells]:
        return map(_trimmed, text.cells(_run_rows(text.width, whole)))

    return _UnderHeader(path, list(runs()).__iter__ if whole else runs, expected)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, csv.Error, pa.ArrowException, CalamineError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error


def read_runs(path: Path, expected: Collection[str], whole: bool = False) -> Runs:
    """CSV, TSV or Parquet in runs of rows, or in one if `whole`, as a workbook or a layer is.

    `expected` names columns of the header.
    """
    with _reading(path):
        opened = _opened(path, expected, whole)

    def runs() -> Iterator[Table]:
        with _reading(path):
            yield from opened()

    return runs


def read_table(path: Path, expected: Collection[str]) -> Table:
    (table,) = read_runs(path, expected, whole=True)()
    return table
