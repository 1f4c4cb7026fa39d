"""An objective's space, whose choices may be any objects."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tuner._common.arrays import plain
from tuner._common.errors import InputError
from tuner._common.limits import check_space
from tuner.search.choices import Choices
from tuner.search.parameters import PLAIN, Branch, CountedRange, Range, Setting, Values, WholeRange
from tuner.search.space import Space
from tuner.search.trial import Trial
from tuner.search.written import read_values, write_values

EXAMPLE = "as in {'depth': [2, 4, 8], 'rate': tuner.Range(0.001, 1, log=True)}"


class ObjectiveSpace:
    """Translates between `params`, as the objective takes them, and a search's plain settings."""

    def __init__(self, written: Any) -> None:
        self._choices: dict[str, Choices] = defaultdict(Choices)
        parts = written if isinstance(written, list | tuple) and written else [written]
        self.space = Space(map(self._branch, parts))
        check_space(self.space.branches)

    def _branch(self, part: Any) -> Branch:
        if not isinstance(part, Mapping) or not part:
            raise InputError(f"space: {part!r} must map parameters to their values, {EXAMPLE}.")
        return {name: self._values(name, written) for name, written in part.items()}

    def _values(self, name: Any, written: Any) -> Values:
        if not isinstance(name, str) or not name:
            raise InputError(f"space: {name!r} cannot name a parameter. Use a string, {EXAMPLE}.")
        values = read_values(name, written, choice=lambda value: value)
        if isinstance(values, WholeRange):
            return CountedRange(values.low, values.high, values.log)
        if isinstance(values, Range):
            return values
        # A set, a generator or another library's distribution is hardly meant as one fixed value.
        if values[0] is written and not (isinstance(written, PLAIN) or callable(written)):
            raise InputError(
                f"space.{name}: a {type(written).__name__} is neither a list nor a range. Write "
                f"the values {EXAMPLE}. A single object goes in a list too."
            )
        return tuple(dict.fromkeys(map(self._choices[name].add, values)))

    def params(self, setting: Setting) -> Setting:
        return {name: self._choices[name].objects.get(v, v) for name, v in setting.items()}

    def trial(self, trial: Trial) -> Trial:
        """As the caller gets it, without a journal's fields."""
        fields = {name: getattr(trial, name) for name in Trial.__dataclass_fields__}
        return replace(Trial(**fields), params=self.params(trial.params))

    def setting(self, params: Mapping[str, Any]) -> Setting:
        return {name: self._choices[name].stand_in(plain(v)) for name, v in params.items()}

    def stored(self) -> list[dict[str, Any]]:
        """As JSON can hold it."""
        return [
            {
                name: write_values(values) | {"integer": True}
                if isinstance(values, WholeRange)
                else write_values(values)
                for name, values in branch.items()
            }
            for branch in self.space.branches
        ]
