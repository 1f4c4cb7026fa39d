"""Cells as numbers, with decimal commas, thousands separators and the usual words for "none"."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.data.table import Column, Table, mask

MISSING = r"(?i)^(|na|n/a|#n/a|<na>|[-+]?nan|[-+]?inf(inity)?|null|none|nodata|#div/0!|--?|\?|\.)$"
INFINITE = r"(?i)^[-+]?inf(inity)?$"
FEW_VALUES, FEWEST_WORDS = 12, 3
SPACES = " \u00a0\u202f'\u2019"  # the thousands separators that cannot be decimal marks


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


class NumberReader:
    """Reads the columns `names` of a table, which share one decimal mark."""

    def __init__(self, table: Table, names: Iterable[str], decimal: str | None = None) -> None:
        self._table = table
        self._plain = {name: _plain(table.columns[name]) for name in names}
        self._text = {name: table.columns[name] for name in self._plain}
        self._text = {name: cells for name, cells in self._text.items() if is_text(cells)}
        for name, cells in self._text.items():
            if self._plain[name] is None:
                cells = pc.replace_substring_regex(cells, "(?i)^true$", "1")
                self._text[name] = pc.replace_substring_regex(cells, "(?i)^false$", "0")
        self.numeric = [name for name in self._plain if self._mostly_numbers(name)]
        self._mark = decimal or self._decimal_mark()

    def _mostly_numbers(self, name: str) -> bool:
        if pa.types.is_dictionary(self._table.columns[name].type):  # declared as categories
            return False
        if self._plain[name] is not None or name not in self._text:
            return self._plain[name] is not None
        cells = self._text[name]
        numbers = mask(pc.or_(_written_with(cells, "."), _written_with(cells, ",")))
        given = ~mask(pc.or_kleene(pc.match_substring_regex(cells, MISSING), cells.is_null()))
        # Among few values, a word that recurs is one more of them, as "3+" is, and not a slip.
        words = cells.filter(given & ~numbers)
        recurring = len(words) >= FEWEST_WORDS * max(1, pc.count_distinct(words).as_py())
        if recurring and pc.count_distinct(cells).as_py() <= FEW_VALUES:
            return False
        return bool(2 * numbers.sum() >= given.sum())

    def _decimal_mark(self) -> str:
        columns = {name: self._text[name] for name in self.numeric if name in self._text}
        doubtful = {
            name: mask(pc.match_substring(cells, ","))
            for name, cells in columns.items()
            if self._plain[name] is None
        }
        if not any(flags.any() for flags in doubtful.values()):
            return "."
        points = commas = 0
        for cells in columns.values():
            point, comma = mask(_written_with(cells, ".")), mask(_written_with(cells, ","))
            points += int((point & ~comma).sum())
            commas += int((comma & ~point).sum())
        if points or commas:
            return "," if commas > points else "."
        for name, flags in doubtful.items():
            if (either := flags & mask(_written_with(columns[name], ","))).any():
                raise self._error(
                    name,
                    int(either.argmax()),
                    "could have a decimal comma or a thousands separator. "
                    "Say which mark is the decimal one: --decimal , or --decimal .",
                )
        return "."

    def _error(self, name: str, row: int, problem: str) -> InputError:
        table = self._table
        cell = table.columns[name][row].as_py()
        return InputError(
            f"{table.path}, row {table.lines[row]}, column {name!r}: {cell!r} {problem}"
        )

    def read(self, name: str) -> Floats:
        """The column's values, NaN where a cell is empty. Any other cell must be a number."""
        plain = self._plain[name]
        if plain is not None and (self._mark == "." or name not in self._text):
            return plain
        if name not in self._text:
            raise self._error(name, 0, "is not a number. Leave the column out.")
        cells = self._text[name].fill_null("")
        good = _written_with(cells, self._mark)
        bad = ~mask(good) & ~mask(pc.match_substring_regex(cells, MISSING))
        if bad.any():
            style = " written with a decimal comma" if self._mark == "," else ""
            raise self._error(
                name, int(bad.argmax()), f"is not a number{style}. Correct or empty it."
            )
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
