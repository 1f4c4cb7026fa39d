"""The values that a hyperparameter may take, choices or a range, and the checks on a user's own."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tuner._common.arrays import plain
from tuner._common.errors import InputError, unknown
from tuner._common.validation import NUMBER

Setting = dict[str, Any]
DIGITS = 12  # kept of a decoded number, so that 2^-3 comes out as 0.125
LARGEST = 1e300
PLAIN = (str, int, float, type(None))  # what the journal can hold
LARGEST_WHOLE = 2**31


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
    """All the numbers between two ends, as the values of a parameter in a space.

    Args:
        low: The smallest value.
        high: The largest value.
        log: Whether the values are spread evenly on a logarithmic scale, and not a linear one.
        integer: Whether only whole numbers are taken.
    """

    low: float
    high: float
    log: bool = False
    integer: bool = field(default=False, kw_only=True, repr=False)  # it is read as a WholeRange

    @property
    def size(self) -> float:
        """The number of values that a search can use up."""
        return math.inf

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
        """How far through the range `value` lies, from 0 to 1."""
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, int | float):
            return False
        ends = self.low, self.high
        return self.low <= value <= self.high or any(math.isclose(value, end) for end in ends)


class WholeRange(Range):
    """The whole numbers of a range."""

    def at(self, share: float) -> float:
        return round(super().at(share))

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int) and super().__contains__(value)


class CountedRange(WholeRange):
    """Whole numbers that can be used up, and whose ends have a full share instead of half of one.

    Jobs keep to WholeRange, since their stored trials must be asked for again.
    """

    @property
    def size(self) -> float:
        return self.high - self.low + 1

    def at(self, share: float) -> float:
        widened = Range(self.low - 0.5, self.high + 0.5, self.log)
        return min(max(round(widened.at(share)), self.low), self.high)


Values = tuple[Any, ...] | Range
Branch = Mapping[str, Values]  # parameters that go together, such as those of one kernel


def value_text(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return format(value, ".4g" if isinstance(value, float) else "")


def setting_text(setting: Setting) -> str:
    return " ".join(
        str(value) if name == "kernel" else f"{name}={value_text(value)}"
        for name, value in setting.items()
        if value is not None
    )


def octaves(low: int, high: int, per: float = 1) -> Range:
    return Range(2.0**low / per, 2.0**high / per, log=True)


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < LARGEST:
        raise InputError(f"space.{name}: {value!r} is not a number. Write it as 0.5, 1e-3 or 2^-7.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise InputError(f"space.{name}: {value:g} is not positive. For 2^{value:g}, write that.")
    return float(value)


def whole(name: str, value: Any, most: int, least: int = 1) -> int:
    if not (finite(name, value).is_integer() and least <= value <= most):
        raise InputError(f"space.{name}: {value:g} is not a whole number from {least} to {most:,}.")
    return int(value)


def checked(values: Sequence[Any] | Range, check: Callable[[Any], Any]) -> Values:
    """The values as `check` returns them. A range whose ends it makes whole is whole."""
    if not isinstance(values, Range):
        return tuple(dict.fromkeys(map(check, values)))
    low, high = check(values.low), check(values.high)
    if low == high:
        return (low,)
    return (WholeRange if isinstance(low, int) else Range)(low, high, values.log)


class Tunable:
    """What model families and preprocessing steps share: parameters for a search to choose."""

    def space(self, features: int) -> Mapping[str, Sequence[Any] | Range]:
        """Return each parameter's default list or `Range`, given the number of `features`."""
        return {}

    def baseline(self, features: int) -> Setting:
        """Return the untuned setting that tuning must beat, given the number of `features`."""
        return {}

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters that a job's space may give."""
        return tuple(self.space(1))

    def check(self, name: str, value: Any, features: int) -> Any:
        """Return a user's `value` for the parameter `name` as it is used, or raise `InputError`.

        By default it must be of the same kind as those that `space` has for so many `features`.
        """
        untuned, usual = self.baseline(features).get(name), self.space(features)[name]
        ends = (usual.low, usual.high) if isinstance(usual, Range) else usual
        known: list[Any] = [plain(one) for one in (untuned, *ends)]
        value = plain(value)
        if not isinstance(value, PLAIN):
            raise InputError(f"space.{name}: {value!r} must be a number, a word or None.")
        if (kinds := set(map(type, known))) == {int}:
            return whole(name, value, LARGEST_WHOLE, min(0, *known))
        if kinds == {str} and value not in known:
            raise unknown(name, value, known)
        return finite(name, value) if kinds <= {int, float} else value

    def branches(self, given: Branch, features: int) -> list[Branch]:
        """Check the user's `given` values, and complete them from `space(features)`."""
        values = {**self.space(features), **given}
        checks = {name: partial(self.check, name, features=features) for name in values}
        return [{name: checked(values[name], checks[name]) for name in values}]
