"""Series of other years and other dates, put on the calendar that a model knows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner.geo.features.smoothing import interpolate
from tuner.geo.scene.dates import day_numbers, has_calendar
from tuner.geo.scene.layers import Layer

YEAR, MONTH = 365, 32  # days; a date stands for those within the latter, at the least
COVERED = 2 / 3  # of a calendar, which a year's dates must stand for


def _moved(times: Iterable[str], years: int) -> Ints:
    days = (date.fromisoformat(time[:10].replace("-02-29", "-02-28")) for time in times)
    return day_numbers([day.replace(day.year + years).isoformat() for day in days])


@dataclass(frozen=True)
class Season:
    """The part of each year that a label describes. It is named for the year of its first day."""

    start: str = "01-01"
    days: int = YEAR

    def span(self, year: int) -> tuple[int, int]:
        """The numbers of its first day, and of the day after its last."""
        first, following = (int(_moved([f"0001-{self.start}"], y - 1)[0]) for y in (year, year + 1))
        return first, following if self.days >= YEAR else first + self.days

    def calendar(self, times: Sequence[str], years: Iterable[int]) -> tuple[str, ...]:
        """Even steps, as many and as early and late as these years usually have."""
        days, offsets = np.unique(day_numbers(times)), []
        for first, end in map(self.span, years):
            if len(found := days[(days >= first) & (days < end)]):
                offsets.append(found - first)
        if not offsets:
            return ()
        fullest = max(map(len, offsets))
        usual = [(found[0], found[-1], len(found)) for found in offsets if 2 * len(found) > fullest]
        first, last, count = np.median(usual, axis=0)
        nodes = np.unique(np.linspace(first, last, round(count)).round().clip(max=YEAR - 1))
        start = date.fromisoformat(f"0001-{self.start}")
        return tuple((start + timedelta(node)).isoformat() for node in nodes)


def series_times(layers: Iterable[Layer]) -> list[str]:
    """All the dates of the layers, if they are dates."""
    times = sorted({time for layer in layers for time in layer.times})
    return times if times and has_calendar(times) else []


@dataclass(frozen=True)
class Move:
    """From the dates that a layer has in one year to those of a calendar."""

    stored: Layer  # with those dates alone
    nodes: Ints  # the calendar's days in that year; none for a layer without dates
    like: Layer

    @property
    def layer(self) -> Layer:
        if not len(self.nodes):
            return self.stored
        return replace(self.stored, bands=tuple(range(len(self.nodes))), times=self.like.times)

    def __call__(self, values: Floats) -> Floats:
        """The line between the clear observations around each node, or else the nearest one."""
        if not len(self.nodes):
            return values
        days = day_numbers(self.stored.times)
        filled, places = (
            interpolate(values, days),
            np.interp(self.nodes, days, np.arange(len(days))),
        )
        before, share = places.astype(np.int64), (places % 1)[:, None, None]
        after = np.minimum(before + 1, len(days) - 1)
        return np.asarray(filled[before] + share * (filled[after] - filled[before]))


def _move(layer: Layer, like: Layer, year: int, season: Season | None) -> Move | None:
    """None if the layer's dates leave too much of that year unseen."""
    if not like.times:
        return Move(layer, np.zeros(0, np.int64), like)
    if not (layer.times and has_calendar(layer.times)):
        return None
    nodes = _moved(like.times, year - (1 if season else int(like.times[0][:4])))
    reach = max(MONTH, 0.6 * np.median(np.diff(nodes))) if len(nodes) > 1 else 3 * MONTH
    first, end = season.span(year) if season else (nodes[0] - reach, nodes[-1] + reach + 1)
    days = day_numbers(layer.times)
    kept = np.flatnonzero((days >= first) & (days < end))
    if (np.abs(nodes[:, None] - days[kept]) <= reach).any(axis=1).mean() < COVERED - 1e-9:
        return None
    bands, times = tuple(layer.bands[n] for n in kept), tuple(layer.times[n] for n in kept)
    return Move(replace(layer, bands=bands, times=times), nodes, like)


def yearly_moves(
    layers: Sequence[Layer], wanted: Sequence[Layer], season: Season | None
) -> dict[int, list[Move]]:
    """For each year that the `layers` cover, what takes them to the dates of the `wanted` ones."""
    if not ((times := series_times(layers)) and series_times(wanted)):
        return {}
    found = {}
    for year in range(max(1, int(times[0][:4]) - 1), int(times[-1][:4]) + 1):
        moves = [_move(*pair, year, season) for pair in zip(layers, wanted, strict=True)]
        if all(moves):
            found[year] = list(filter(None, moves))
    return found
