"""A table of figures, whether it goes to a terminal, a page or a CSV file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts so


@dataclass(frozen=True)
class Heading:
    title: str
    form: str | Callable[[Any], str] | None = None  # of a figure; None for words

    def text(self, value: Any) -> str:
        if value is None:
            return "-"
        if callable(self.form):
            return self.form(value)
        ends = value if isinstance(value, tuple) else [value]
        return "–".join(format(end, self.form or "") for end in ends)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA) else value


@dataclass(frozen=True)
class Sheet:
    title: str
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Any]]  # a pair of numbers is an interval
    scope: str = ""  # what its accuracy figures are of, which a file must say for itself

    @property
    def texts(self) -> Iterable[list[str]]:
        return ([h.text(v) for h, v in zip(self.headings, row, strict=True)] for row in self.rows)

    def save(self, path: Path) -> None:
        """With every digit, and with the mark by which Excel knows UTF-8."""
        titles: list[str] = []
        columns: list[tuple[Any, ...]] = []
        for heading, cells in zip(self.headings, zip(*self.rows, strict=True), strict=False):
            paired = isinstance(cells[0], tuple)
            titles += [heading.title + end for end in ((" low", " high") if paired else ("",))]
            columns += zip(*cells, strict=True) if paired else [tuple(map(_inert, cells))]
        frame = pd.DataFrame(zip(*columns, strict=True), columns=list(map(_inert, titles)))
        if self.scope:
            frame["scope"] = self.scope
        frame.to_csv(path, index=False, encoding="utf-8-sig")
