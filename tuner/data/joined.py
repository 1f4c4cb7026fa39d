"""Several tables as one, with their columns matched by name."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.errors import InputError
from tuner.data.categories import UNSEEN, Categories, coded, unseen_note, values_of
from tuner.data.fills import marked_fills
from tuner.data.labels import as_text
from tuner.data.numbers import NumberReader
from tuner.data.quantities import MOST_DOTTED, is_continuous
from tuner.data.samples import usable
from tuner.data.table import Table


@dataclass(frozen=True)
class Tables:
    """Each part reads its own cells, so it has its own decimal mark and names its own rows."""

    parts: Sequence[Table]
    decimal: str | None = None

    @property
    def name(self) -> str:
        first, more = self.parts[0].path.name, len(self.parts) - 1
        return f"{first} and {more} more" if more else first

    @property
    def names(self) -> list[str]:
        """Every column, as the first part that has it spells it."""
        spelt: dict[str, None] = {}
        for part in self.parts:
            known = {part.find(name) for name in spelt}
            spelt |= dict.fromkeys(name for name in part.columns if name not in known)
        return list(spelt)

    @property
    def owners(self) -> Array:
        """The number of each row's part."""
        return np.repeat(np.arange(len(self.parts)), [len(part.lines) for part in self.parts])

    def find(self, name: str) -> str | None:
        return next(filter(None, (part.find(name) for part in self.parts)), None)

    def require(self, name: str, remedy: str) -> str:
        spellings = [part.require(name, remedy) for part in self.parts]
        return spellings[0]

    def where(self, keep: Mask) -> "Tables":
        owners = self.owners
        parts = [part.where(keep[owners == number]) for number, part in enumerate(self.parts)]
        return Tables([part for part in parts if len(part.lines)], self.decimal)

    def text(self, name: str) -> Array:
        """The column as text, with "" where it is empty or a part lacks it."""
        return np.concatenate(
            [
                as_text(part.columns[found])
                if (found := part.find(name))
                else np.full(len(part.lines), "", object)
                for part in self.parts
            ]
        )

    def numbers(self, names: Collection[str]) -> dict[str, Floats]:
        """Those of the columns that hold numbers, with NaN where a part lacks one."""
        spellings = [{name: part.find(name) for name in names} for part in self.parts]
        readers = [
            NumberReader(part, filter(None, spelt.values()), self.decimal)
            for part, spelt in zip(self.parts, spellings, strict=True)
        ]
        columns = {}
        for name in names:
            places = [(r, spelt[name]) for r, spelt in zip(readers, spellings, strict=True)]
            kinds = [found in reader.numeric for reader, found in places if found]
            # An empty column passes for numbers, but says nothing of the other parts' text.
            if all(kinds) or any(
                found and found in reader.numeric and np.isfinite(reader.read(found)).any()
                for reader, found in places
            ):
                columns[name] = np.concatenate(
                    [
                        reader.read(found) if found else np.full(len(part.lines), np.nan)
                        for part, (reader, found) in zip(self.parts, places, strict=True)
                    ]
                )
        return columns

    def features(self, names: list[str]) -> Floats:
        """The named columns, in that order, with NaN for empty cells."""
        blocks = []
        for part in self.parts:
            spelt = [part.require(name, "It is one of the features.") for name in names]
            blocks.append(NumberReader(part, spelt, self.decimal).matrix(spelt))
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def categories(self, names: list[str]) -> dict[str, list[str]]:
        """Those of the columns that hold text, with their values."""
        for name in names:
            self.require(name, "It is one of the features.")
        numeric = self.numbers(names)
        return {name: values_of(self.text(name)) for name in names if name not in numeric}

    def coded(self, names: list[str], categories: Categories) -> tuple[Floats, list[str]]:
        """As `features`, with text as its places among `categories`; and notes on unseen text."""
        numeric = [place for place, name in enumerate(names) if name not in categories]
        if len(numeric) == len(names):
            return self.features(names), []
        x, notes = np.empty((len(self.owners), len(names))), []
        if numeric:
            x[:, numeric] = self.features([names[place] for place in numeric])
        for place, name in enumerate(names):
            if name in categories:
                texts = self.text(self.require(name, "It is one of the features."))
                x[:, place] = coded(texts, categories[name])
                notes += unseen_note(name, Counter(texts[x[:, place] == UNSEEN]))
        return x, notes

    def quantities(self, name: str, texts: Array, continuous: bool | None) -> Floats | None:
        """A label's `texts` as numbers if it is `continuous`, or for None, if it plainly is."""
        if continuous is None:  # most classes show themselves without reading every cell again
            distinct = pd.Series(pd.unique(texts), dtype=object)
            many, dotted = len(distinct) > MOST_DOTTED, distinct.str.contains(r"[.,]\d|%").any()
            if distinct.str.contains(r"\d").mean() < 0.5 or not (many or dotted):
                return None
        if continuous is False:
            return None
        try:
            values = self.features([name]) if continuous else self.numbers([name]).get(name)
        except InputError:
            if continuous or is_continuous(pd.to_numeric(texts, errors="coerce").astype(float)):
                raise
            return None
        if values is None:
            return None
        values = marked_fills(values.reshape(-1, 1))[:, 0]
        values = np.where(usable(values), values, np.nan)
        return values if continuous or is_continuous(values) else None
