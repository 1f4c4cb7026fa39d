"""CSV and its kin as runs of rows, each a list of columns of text. No row is left out."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tuner.data.utf8 import Opener

DELIMITERS = "\t;,| "
ID_HEADER = re.compile(r"(?i)(id|no|nr|index|row|name|sample|site|plot|point|field|file)$")
HEAD, HEAD_LETTERS = 100, 2**20  # rows in which the header is looked for
# Bytes that are parsed at once. Arrow reads many blocks ahead, and no row may be longer than one.
BLOCKS = (2**20, 2**23, 2**26)

type Cells = list[Any]  # a pyarrow array of text for each column
type HeaderWidth = Callable[[Iterable[Sequence[object]]], int]  # 0 if none of the rows is a header


def from_rows(rows: Iterable[Sequence[str]]) -> Cells:
    return [pa.array(cells, pa.string()) for cells in zip_longest(*rows, fillvalue="")]


def _delimiter(head: list[str], header_width: HeaderWidth) -> str:
    """The mark that sets an expected name apart. Decimal commas and titles cannot mislead that."""
    for mark in DELIMITERS:
        if header_width(csv.reader(head, delimiter=mark, skipinitialspace=True)) > 1:
            return mark
    return max(DELIMITERS[:-1], key="".join(head).count)


class Run(NamedTuple):
    even: pa.Table  # the rows of the usual width
    ragged: dict[int, list[str]]  # the others, by their places among all of the run's

    def cells(self) -> Cells:
        columns = [column.combine_chunks() for column in self.even.columns]
        if not self.ragged:
            return columns
        aside = np.zeros(len(self.even) + len(self.ragged), bool)
        aside[list(self.ragged)] = True
        order = np.where(aside, len(self.even) + np.cumsum(aside), np.cumsum(~aside)) - 1
        return [
            pa.concat_arrays(
                [
                    pa.repeat("", len(self.even)) if even is None else even,
                    pa.repeat("", len(self.ragged)) if odd is None else odd,
                ]
            ).take(order)
            for even, odd in zip_longest(columns, from_rows(self.ragged.values()))
        ]


def _has_row_names(header: list[str], runs: Iterable[Run], quoted: bool) -> bool:
    """R writes a name before each row, in quotes by default, and no header cell for them."""
    firsts, ends_filled = [], False
    for even, _ in runs:
        first, last = (pc.utf8_trim_whitespace(even.column(place)) for place in (0, len(header)))
        firsts += first.filter(pc.not_equal(first, "")).chunks
        ends_filled |= pc.any(pc.not_equal(last, ""), min_count=0).as_py()
    names = pa.chunked_array(firsts, pa.string())
    if not ends_filled or pc.count_distinct(names).as_py() < len(names):
        return False
    # Otherwise it may be the last column that lacks a name, and the first one that holds ids.
    worded = pc.all(pc.match_substring_regex(names, r"^\d+$|^\pL[\w.-]*$"), min_count=0).as_py()
    return quoted or bool(worded and not ID_HEADER.search(header[0]))


class Delimited:
    """A text that can be read again and again."""

    def __init__(
        self,
        opened: Opener,
        header_width: HeaderWidth,
        check_width: Callable[[int], None],
    ) -> None:
        """`opened` gives it in UTF-8, from its start."""
        self._opened, self._header_width, self._check_width = opened, header_width, check_width
        with opened() as stream:  # whose last letter may be cut
            text = stream.read(4 * HEAD_LETTERS).decode("utf-8-sig", "ignore")[:HEAD_LETTERS]
        self._empty = not text.strip() and len(text) < HEAD_LETTERS
        self._head = list(islice(io.StringIO(text, newline=None), HEAD))
        self._delimiter = _delimiter(self._head, header_width)
        rows = csv.reader(self._head, delimiter=self._delimiter)
        self.width = mode([len(row) for row in rows if row] or [1])
        check_width(self.width)
        self._row_names: dict[int, bool] = {}  # whether the rows under a short header have them

    def _parsed(self, block: int, rows: float) -> Iterator[Run]:
        ragged: dict[int, list[str]] = {}

        def set_aside(row: Any) -> str:
            ragged[row.number - 1] = next(csv.reader([row.text], delimiter=self._delimiter), [])
            return "skip"

        names = [str(column) for column in range(self.width)]
        reader = pyarrow.csv.open_csv(
            self._opened(),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        done, ended = 0, False
        while not ended:
            batches = []
            for batch in reader:
                batches.append(batch)
                if sum(map(len, batches)) + len(ragged) >= rows:
                    break
            else:
                ended = True
            even = pa.Table.from_batches(batches, reader.schema)
            odd: dict[int, list[str]] = {}
            for number in list(ragged):  # of which some may lie beyond these batches
                if number <= done + len(even) + len(odd):
                    odd[number - done] = ragged.pop(number)
            self._check_width(max(map(len, odd.values()), default=0))
            done += len(even) + len(odd)
            yield Run(even, odd)

    def _is_short_header(self, number: int, row: list[str], runs: Iterable[Run]) -> bool:
        if number >= HEAD or len(row) != self.width - 1 or not self._header_width([row]):
            return False
        if number not in self._row_names:
            quoted = any(line.startswith('"') for line in self._head[number + 1 : number + 2])
            self._row_names[number] = _has_row_names(row, runs, quoted)
        return self._row_names[number]

    def _runs(self, rows: float) -> Iterator[Run]:
        given = 0
        for block in BLOCKS:
            try:
                seen = 0
                for even, odd in self._parsed(block, rows):
                    skipped, seen = given - seen, seen + len(even) + len(odd)
                    if seen > given:  # or it was given before a long row made for a new start
                        later = {n - skipped: row for n, row in odd.items() if n >= skipped}
                        yield Run(even[skipped - len(odd) + len(later) :], later)
                        given = seen
                return
            except pa.ArrowInvalid:
                if block == BLOCKS[-1]:
                    raise

    def cells(self, rows: float) -> Iterator[Cells]:
        """In runs of at least so many rows, or all in one."""
        rows = max(rows, HEAD)
        for place, run in enumerate(() if self._empty else self._runs(rows)):
            for number, row in () if place else run.ragged.items():
                if self._is_short_header(
                    number, row, [run] if rows == np.inf else self._runs(rows)
                ):
                    row.insert(0, "")
                    break
            yield run.cells()
