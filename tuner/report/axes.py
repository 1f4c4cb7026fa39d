"""Where values and ticks go along one side of a chart."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib.ticker import Locator, LogLocator, MaxNLocator

MOST_TICKS = 5
WIDE = 10  # the ratio of the ends from which positive values get a log scale


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Iterable[float], may_log: bool = False) -> "Axis":
        """With a little room beyond the values."""
        low, *_, high = sorted(2 * list(values))
        if may_log and 0 < WIDE * low <= high:
            room = (high / low) ** 0.05
            return cls(title, low / room, high * room, log=True)
        room = 0.06 * (high - low) or 0.01 * abs(high) or 0.01
        return cls(title, low - room, high + room)

    def share(self, value: float) -> float:
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as their share of the way along and their text."""
        if self.log:
            factors = (1, 3) if self.high < 300 * self.low else (1,)
            locator: Locator = LogLocator(subs=factors, numticks=MOST_TICKS + 1)
        else:
            locator = MaxNLocator(MOST_TICKS, steps=[1, 2, 5, 10])
        values = locator.tick_values(self.low, self.high)
        inside = (value for value in sorted(values) if self.low <= value <= self.high)
        return [(self.share(value), f"{value:g}") for value in inside]
