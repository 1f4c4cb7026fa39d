"""Cells as numbers, with decimal commas, thousands separators and the usual words for "none"."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.data.table import Column, Runs, Table, mask

MISSING = r"(?i)^(|na|n/a|#n/a|<na>|[-+]?nan|[-+]?inf(inity)?|null|none|nodata|#div/0!|--?|\?|\.)$"
INFINITE = r"(?i)^[-+]?inf(inity)?$"
FEW_VALUES, FEWEST_WORDS = 12, 3
SPACES = " \u00a0\u202f'\u2019"  # the thousands separators that cannot be decimal marks
EITHER = (
    "could have a decimal comma or a thousands separator. "
    "Say which mark is the decimal one: --decimal , or --decimal ."
)


def _written_with(cells: Column, mark: str) -> Column:
    separator = f"[{',' if mark == '.' else '.'}{SPACES}]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({separator}\d{{3}})+)"
    number = rf"^[-+\x{{2212}}]?({digits}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?( ?%)?$"
    return pc.match_substring_regex(cells, number)


def is_text(cells: Column) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def _plain(cells: Column) -> Floats | None:
    """The quick way, for a column that needs no interpreting."""
    try:
        if is_text(cells):
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return np.asarray(cells.cast(pa.float64(), safe=False).fill_null(np.nan))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _with_truths(cells: Column) -> Column:
    cells = pc.replace_substring_regex(cells, "(?i)^true$", "1")
    return pc.replace_substring_regex(cells, "(?i)^false$", "0")


def _error(table: Table, name: str, row: int, problem: str) -> InputError:
    cell = table.columns[name][row].as_py()
    return InputError(f"{table.path}, row {table.lines[row]}, column {name!r}: {cell!r} {problem}")


@dataclass
class _Tally:
    """What a column of text holds, added up over runs of rows."""

    given: int = 0
    numbers: int = 0
    words: int = 0
    points: int = 0  # numbers that can only have a decimal point
    commas: int = 0
    has_comma: bool = False
    doubt: InputError | None = None  # about its first number with a comma
    values: set[str] = field(default_factory=set)  # until they are more than a few
    spellings: set[str] = field(default_factory=set)  # of its words, likewise

    def add(self, table: Table, name: str) -> None:
        cells = _with_truths(table.columns[name])
        point, comma = mask(_written_with(cells, ".")), mask(_written_with(cells, ","))
        given = ~mask(pc.or_kleene(pc.match_substring_regex(cells, MISSING), cells.is_null()))
        words, marked = cells.filter(given & ~point & ~comma), mask(pc.match_substring(cells, ","))
        self.given += int(given.sum())
        self.numbers += int((point | comma).sum())
        self.words += len(words)
        self.points += int((point & ~comma).sum())
        self.commas += int((comma & ~point).sum())
        self.has_comma |= bool(marked.any())
        if not self.doubt and (either := marked & comma).any():
            self.doubt = _error(table, name, int(either.argmax()), EITHER)
        if len(self.values) <= FEW_VALUES:
            self.values.update(cells.drop_null().unique()[: FEW_VALUES + 1].to_pylist())
            self.spellings.update(words.unique()[:FEW_VALUES].to_pylist())

    @property
    def mostly_numbers(self) -> bool:
        # Among few values, a word that recurs is one more of them, as "3+" is, and not a slip.
        recurring = self.words >= FEWEST_WORDS * max(1, len(self.spellings))
        return 2 * self.numbers >= self.given and not (recurring and len(self.values) <= FEW_VALUES)


def _tallies(runs: Runs, names: Iterable[str]) -> dict[str, _Tally]:
    """For those of the columns that are text."""
    tallies: dict[str, _Tally] = {}
    for table in runs() if (names := list(names)) else ():
        for name in names:
            if is_text(table.columns[name]):
                tallies.setdefault(name, _Tally()).add(table, name)
    return tallies


def _decimal_mark(runs: Runs, doubtful: list[_Tally], plain: Iterable[str]) -> str:
    """`doubtful` are the columns of numbers that need interpreting, and `plain` the others."""
    if not any(tally.has_comma for tally in doubtful):
        return "."
    tallies = [*doubtful, *_tallies(runs, plain).values()]
    points, commas = sum(one.points for one in tallies), sum(one.commas for one in tallies)
    if points or commas:
        return "," if commas > points else "."
    if doubt := next(filter(None, (tally.doubt for tally in doubtful)), None):
        raise doubt
    return "."


class Notation(NamedTuple):
    """How some columns of a whole table are written. They share one decimal mark."""

    worded: frozenset[str]  # those that need interpreting
    mark: str
    numeric: frozenset[str] = frozenset()  # those of the worded that are mostly numbers

    @classmethod
    def of(
        cls, runs: Runs, names: list[str], decimal: str | None, worded: set[str] | None = None
    ) -> "Notation":
        """`worded` spares a pass, if it is known."""
        if worded is None:
            worded = {n for table in runs() for n in names if _plain(table.columns[n]) is None}
        tallies = _tallies(runs, filter(worded.__contains__, names))
        numeric = {name: tally for name, tally in tallies.items() if tally.mostly_numbers}
        plain = (name for name in names if name not in worded)
        mark = decimal or _decimal_mark(runs, list(numeric.values()), plain)
        return cls(frozenset(worded), mark, frozenset(numeric))


class NumberReader:
    """Reads the columns `names` of a table, or of a run of one whose `notation` is known."""

    def __init__(
        self,
        table: Table,
        names: Iterable[str],
        decimal: str | None = None,
        notation: Notation | None = None,
    ) -> None:
        known = notation.worded if notation else ()
        self._table = table
        self._plain = {n: None if n in known else _plain(table.columns[n]) for n in names}
        self.worded = {name for name, values in self._plain.items() if values is None}
        notation = notation or Notation.of([table].__iter__, [*self._plain], decimal, self.worded)
        self._mark = notation.mark
        self.numeric = [
            name
            for name in self._plain
            if not pa.types.is_dictionary(table.columns[name].type)  # declared as categories
            and (name in notation.numeric or name not in self.worded)
        ]

    def read(self, name: str) -> Floats:
        """The column's values, NaN where a cell is empty. Any other cell must be a number."""
        plain, cells = self._plain[name], self._table.columns[name]
        if plain is not None and (self._mark == "." or not is_text(cells)):
            return plain
        if not is_text(cells):
            raise _error(self._table, name, 0, "is not a number. Leave the column out.")
        cells = _with_truths(cells).fill_null("")
        good = _written_with(cells, self._mark)
        bad = ~mask(good) & ~mask(pc.match_substring_regex(cells, MISSING))
        if bad.any():
            style = " written with a decimal comma" if self._mark == "," else ""
            problem = f"is not a number{style}. Correct or empty it."
            raise _error(self._table, name, int(bad.argmax()), problem)
        percent = mask(pc.ends_with(cells, "%"))
        none = pc.if_else(pc.match_substring_regex(cells, INFINITE), "inf", "nan")
        other = "," if self._mark == "." else "."
        cells = pc.if_else(good, cells, none)
        cells = pc.replace_substring_regex(cells, f"[{other}{SPACES}%+]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\u2212", "-")
        values: Floats = np.asarray(cells.cast(pa.float64())) / np.where(percent, 100, 1)
        return values

    def matrix(self, names: list[str]) -> Floats:
        return np.column_stack([self.read(name) for name in names])
