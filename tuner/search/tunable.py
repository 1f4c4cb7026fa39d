"""What model families and preprocessing steps share: parameters for a search to choose."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tuner.search.parameters import Branch, Range, Setting, checked, finite, whole

LARGEST_WHOLE = 2**31


class Tunable:
    def space(self, features: int) -> Mapping[str, Sequence[Any] | Range]:
        """Each parameter's default values, for samples of so many features."""
        return {}

    def baseline(self, features: int) -> Setting:
        """What a user gets without tuning."""
        return {}

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that a job's space may name."""
        return tuple(self.space(1))

    def check(self, name: str, value: Any, features: int) -> Any:
        """A value as it is used, or an InputError. By default it is of the baseline's type."""
        untuned, usual = self.baseline(features).get(name), self.space(features)[name]
        ends = (usual.low, usual.high) if isinstance(usual, Range) else usual
        kinds = set(map(type, [untuned, *ends]))
        if kinds == {int}:
            return whole(name, value, LARGEST_WHOLE, min(0, *ends))
        return finite(name, value) if kinds <= {int, float} else value

    def branches(self, given: Branch, features: int) -> list[Branch]:
        """The user's values, checked, and completed with the default ones."""
        values = {**self.space(features), **given}
        checks = {name: partial(self.check, name, features=features) for name in values}
        return [{name: checked(values[name], checks[name]) for name in values}]
