"""Where values and ticks go along one side of a chart."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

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
            low, high = math.ceil(math.log10(self.low)), math.floor(math.log10(self.high))
            powers = range(low, high + 1, math.ceil((high - low + 1) / MOST_TICKS))
            factors = (0.3, 1, 3) if len(powers) < 3 and high - low < 2 else (1,)
            values = {round(f * 10.0**power, 1 - power) for power in powers for f in factors}
        else:
            least = (self.high - self.low) / MOST_TICKS
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
            values = {step * n for n in range(int(self.low // step), int(self.high // step) + 1)}
        inside = (value for value in sorted(values) if self.low <= value <= self.high)
        return [(self.share(value), f"{value:g}") for value in inside]
