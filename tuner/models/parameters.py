"""The values that a hyperparameter may take: a tuple of choices, or a range."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Setting = dict[str, Any]
DIGITS = 12  # kept of a decoded number, so that 2^-3 comes out as 0.125
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def typed_number(value: Any) -> Any:
    """Text such as 1e-3, 2^-7 or 2**-7 as a number. Anything else is returned as it is."""
    if not isinstance(value, str):
        return value
    found = re.fullmatch(rf"({NUMBER})(?:(?:\^|\*\*)\(?({NUMBER})\)?)?", value.replace(" ", ""))
    if found is None:
        return value
    try:
        return math.pow(float(found[1]), float(found[2] or 1))
    except (OverflowError, ValueError):
        return value


@dataclass(frozen=True)
class Range:
    """All numbers from `low` to `high`, spread evenly on a linear or logarithmic scale."""

    low: float
    high: float
    log: bool = False

    def at(self, share: float) -> float:
        """The value at `share` of the way through the range."""
        if not 0 < share < 1:
            return self.high if share >= 1 else self.low
        if self.log:
            value = 2 ** ((1 - share) * math.log2(self.low) + share * math.log2(self.high))
        else:
            value = (1 - share) * self.low + share * self.high
        return min(max(float(f"{value:.{DIGITS}g}"), self.low), self.high)

    def share(self, value: float) -> float:
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, int | float):
            return False
        ends = self.low, self.high
        return self.low <= value <= self.high or any(math.isclose(value, end) for end in ends)


Values = tuple[Any, ...] | Range
Branch = Mapping[str, Values]  # parameters that go together, such as those of one kernel
