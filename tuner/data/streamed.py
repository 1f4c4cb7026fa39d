"""A table's features a run of rows at a time, read as they would be from the whole table.

What a cell means can depend on all of its column, so a first pass settles that.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.data.categories import UNSEEN, Categories, coded, unseen_note
from tuner.data.fills import marked_fills, telling_values
from tuner.data.labels import as_text, has_dotted_codes
from tuner.data.numbers import Notation, NumberReader, is_text
from tuner.data.table import Runs, Table, mask


class Features:
    """The columns `names` of a table, of which `categories` are text."""

    def __init__(
        self, runs: Runs, names: list[str], categories: Categories, decimal: str | None
    ) -> None:
        self._runs, self._names, self._categories = runs, names, categories
        first = next(runs())
        self._spelt = {name: first.require(name, "It is one of the features.") for name in names}
        self._numeric = [self._spelt[name] for name in names if name not in categories]
        self._unseen = {name: Counter[str]() for name in names if name in categories}
        self._notation = Notation(frozenset(), decimal or ".")  # as most tables are written
        if not self._surveyed():
            self._notation = Notation.of(runs, self._numeric, decimal)
            self._surveyed()

    def _surveyed(self) -> bool:
        """Look at every cell. False if the notation does not hold."""
        self._telling = np.empty((0, len(self._names)))
        self._dotted = set(self._unseen)
        self.lossless = set(self._numeric)  # columns of text whose every cell is a number or empty
        self.with_commas: set[str] = set()
        errors: dict[str, InputError] = {}
        for table in self._runs():
            reader = NumberReader(table, self._numeric, notation=self._notation)
            if not reader.worded <= self._notation.worded:
                return False
            x = np.zeros((len(self._names), len(table.lines)))
            for values, name in zip(x, self._names, strict=True):
                cells = table.columns[spelt := self._spelt[name]]
                if name in self._categories:
                    self._dotted -= set() if has_dotted_codes(cells) else {name}
                    continue
                try:
                    values[:] = reader.read(spelt)
                except InputError as error:
                    errors.setdefault(spelt, error)
                if not is_text(cells) or mask(pc.not_equal(cells, ""))[~np.isfinite(values)].any():
                    self.lossless.discard(spelt)
                elif spelt in reader.worded and mask(pc.match_substring(cells, ",")).any():
                    self.with_commas.add(spelt)
            self._telling = telling_values(np.vstack([self._telling, telling_values(x.T)]))
        if errors:
            raise errors[next(filter(errors.__contains__, self._numeric))]
        return True

    def _codes(self, name: str, table: Table) -> Floats:
        texts = as_text(table.columns[self._spelt[name]], undotted=name in self._dotted)
        codes = coded(texts, self._categories[name])
        self._unseen[name].update(texts[codes == UNSEEN])
        return codes

    def __iter__(self) -> Iterator[tuple[Table, dict[str, Floats], Floats]]:
        """Each run, its columns of numbers, and (row, feature) with the fill values marked."""
        for table in self._runs():
            reader = NumberReader(table, self._numeric, notation=self._notation)
            numbers = {spelt: reader.read(spelt) for spelt in self._numeric}
            x = np.column_stack(
                [
                    self._codes(name, table) if name in self._categories else numbers[spelt]
                    for name, spelt in self._spelt.items()
                ]
            )
            yield table, numbers, marked_fills(np.vstack([self._telling, x]))[len(self._telling) :]

    @property
    def notes(self) -> list[str]:
        """On the runs that have been given."""
        return [note for name, counts in self._unseen.items() for note in unseen_note(name, counts)]
