"""Choices that may be any objects.

Strategies, the journal and MLflow see only plain values, so a label stands for any other choice.
"""

import re
from itertools import chain, count
from typing import Any

from tuner.search.parameters import PLAIN

ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def label(value: Any) -> str:
    """Text that is the same in the next process."""
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(label, value))) + "}"
    return " ".join(ADDRESS.sub("", repr(value)).split())


def _identity(value: Any) -> object:
    """The same for two choices only if no objective could tell them apart, as it can 1 and 1.0."""
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value, repr(value)


class Choices:
    """Those of one parameter, in all branches."""

    def __init__(self) -> None:
        self.objects: dict[Any, Any] = {}  # by what stands for them
        self._stand_ins: dict[object, Any] = {}

    def add(self, value: Any) -> Any:
        """Returns the value itself if it is plain and equals no other, else a label."""
        if (identity := _identity(value)) not in self._stand_ins:
            itself = [value] if type(value) in (bool, *PLAIN) and value == value else []
            text = label(value)
            options = chain(itself, [text], (f"{text} #{number}" for number in count(2)))
            self._stand_ins[identity] = free = next(o for o in options if o not in self.objects)
            self.objects[free] = value
        return self._stand_ins[identity]

    def stand_in(self, value: Any) -> Any:
        return self._stand_ins.get(_identity(value), value)
