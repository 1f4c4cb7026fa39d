"""Labels that are put together: from several files, or from several years."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from rasterio.windows import Window

from tuner._common.arrays import Array, Ints
from tuner.geo.io.grid import Grid
from tuner.geo.io.vectors import joint_path, moved
from tuner.geo.labels.periods import Dated
from tuner.geo.labels.pixels import Labels, Neighbours, Pixels, linked


class JoinedLabels(Labels):
    """The labels of several files, of which at least one is a raster, as one set.

    A unit's number is its own member's times the number of members, plus the member's place.
    """

    noun, continuous = "field", False

    def __init__(self, members: Sequence[Labels], grid: Grid) -> None:
        self.members, self.crs = members, grid.crs
        self.path = joint_path([member.path for member in members])
        self.texts = list(dict.fromkeys(text for member in members for text in member.texts))
        self._codes = [pd.Index(self.texts).get_indexer(pd.Index(m.texts)) for m in members]
        self._neighbours = Neighbours(grid.width, len(self.texts))
        self._links: list[Ints] = []
        self._disputed = 0

    def covered(self, strip: Window) -> Ints:
        return np.concatenate([member.covered(strip) for member in self.members])

    def _gathered(self, strip: Window) -> Pixels:
        count, parts = len(self.members), []
        for place, member in enumerate(self.members):
            positions, codes, units = member.pixels(strip)
            codes = self._codes[place][codes].astype(np.int64)
            parts.append(Pixels(positions, codes, units * count + place))
        pixels = Pixels.join(parts)
        self._links.append(self._neighbours(pixels))
        return pixels

    def pixels(self, strip: Window) -> Pixels:
        pixels = self._gathered(strip)
        _, first, same = np.unique(pixels.positions, return_index=True, return_inverse=True)
        agreed = np.bincount(same, pixels.codes != pixels.codes[first[same]], len(first)) == 0
        self._disputed += int((~agreed).sum())
        return pixels.take(first[agreed])

    def _places(self, units: Ints) -> list[Ints]:
        files = units % len(self.members)
        return [np.flatnonzero(files == place) for place in range(len(self.members))]

    def _prefix(self, place: int) -> str:
        """Which keeps the members' groups apart."""
        return f"{place + 1}:"

    def settle(self, pixels: Pixels) -> tuple[Pixels, Array]:
        count, drawn = len(self.members), len(pixels.units)
        # The linked units are settled too, since one that was not drawn may join two that were.
        units = np.concatenate([pixels.units, np.hstack(self._links).ravel()])
        final, names = units.copy(), np.empty(len(units), object)
        for place, chosen in enumerate(self._places(units)):
            member = self.members[place]
            nowhere = np.zeros(len(chosen), np.int64)
            settled, groups = member.settle(Pixels(nowhere, nowhere, units[chosen] // count))
            final[chosen], names[chosen] = (
                settled.units * count + place,
                self._prefix(place) + groups,
            )
        codes, distinct = pd.factorize(names)
        joint = linked(len(distinct), [codes[drawn:].reshape(2, -1)])
        return pixels._replace(units=final[:drawn]), distinct[joint[codes[:drawn]]]

    def shapes(self, pixels: Pixels) -> tuple[Array, Array]:
        units = np.unique(pixels.units)
        ids, shapes = np.empty((2, len(units)), object)
        places = zip(self.members, self._places(pixels.units), self._places(units), strict=True)
        for member, chosen, slots in places:
            if len(chosen):
                part = pixels.take(chosen)
                found = member.shapes(part._replace(units=part.units // len(self.members)))
                ids[slots] = [
                    n if isinstance(n, str) else f"{member.path.name}:{n}" for n in found[0]
                ]
                shapes[slots] = moved(found[1], member.crs, self.crs)
        return ids, shapes

    @property
    def notes(self) -> list[str]:
        note = f"{self.path.name}: pixels of different classes are left out: {self._disputed:,}."
        notes = [note for member in self.members for note in member.notes]
        return notes + [note] * bool(self._disputed)


class YearlyLabels(JoinedLabels):
    """A member for each year. A place may have a label in each, and all of them are one group."""

    def __init__(self, members: Mapping[int, Labels], grid: Grid, dated: Dated) -> None:
        super().__init__(list(members.values()), grid)
        self.years, self.season, self._notes = list(members), dated.season, dated.notes
        self.noun, self.continuous = self.members[0].noun, self.members[0].continuous

    def turns(self, pixels: Pixels) -> Ints:
        """Each pixel's place in `years`."""
        return pixels.units % len(self.members)

    def pixels(self, strip: Window) -> Pixels:
        pixels = self._gathered(strip)
        _, first, same = np.unique(pixels.positions, return_index=True, return_inverse=True)
        self._links.append(np.unique(np.stack([pixels.units, pixels.units[first[same]]]), axis=1))
        return pixels

    def values(self, pixels: Pixels) -> Array:
        if not self.continuous:
            return super().values(pixels)
        values = np.empty(len(pixels.units))
        for member, chosen in zip(self.members, self._places(pixels.units), strict=True):
            part = pixels.take(chosen)
            values[chosen] = member.values(part._replace(units=part.units // len(self.members)))
        return values

    def _prefix(self, place: int) -> str:
        return ""

    @property
    def notes(self) -> list[str]:
        pairs = zip(self.years, self.members, strict=True)
        return self._notes + [f"In {year}, {note}" for year, one in pairs for note in one.notes]
