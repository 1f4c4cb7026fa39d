"""The settings that a search may try, and their map from the unit cube."""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from tuner._common.arrays import plain
from tuner._common.errors import InputError
from tuner.search.parameters import Branch, Range, Setting, Values, WholeRange


class Dimension(NamedTuple):
    """One axis of the unit cube."""

    name: str
    levels: int | None  # the number of values, if it is the same in every branch that has it
    ordered: bool  # whether near points are near values


def _varies(values: Values) -> bool:
    return isinstance(values, Range) or len(values) > 1


def is_numeric(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _pick(values: Sequence[Any], share: float) -> Any:
    return values[max(0, min(int(share * len(values)), len(values) - 1))]


def size_of(values: Values) -> float:
    return values.size if isinstance(values, Range) else len(values)


def _dimension(name: str, options: list[Values]) -> Dimension:
    ordered = all(isinstance(values, Range) or is_numeric(values) for values in options)
    # Levels share an axis equally, which the whole numbers of a logarithmic range do not.
    sizes = {math.inf if isinstance(v, Range) and v.log else size_of(v) for v in options}
    uniform = len(sizes) == 1 and math.inf not in sizes
    return Dimension(name, int(sizes.pop()) if uniform else None, ordered)


def in_order(values: Values) -> Values:
    """Numbers are sorted, so that a small move in the cube is a small change."""
    if isinstance(values, Range) or not is_numeric(values):
        return values
    return tuple(sorted(values))


class Space:
    """A union of branches, such as one for each kernel.

    `dimensions` are the axes of the unit cube. With several branches the first axis chooses one.
    Each parameter that varies in any branch has an axis, which each branch maps to its own values.
    Of the switches `needs_one`, one must be on: a setting with all off means that all are on.
    """

    def __init__(
        self, branches: Iterable[Branch], branch_name: str = "branch", needs_one: Sequence[str] = ()
    ) -> None:
        self.branches, self._needs_one = list(branches), needs_one
        self._sorted = [{n: in_order(v) for n, v in branch.items()} for branch in self.branches]
        varying: dict[str, list[Values]] = {}
        for branch in self.branches:
            for name, values in branch.items():
                if _varies(values):
                    varying.setdefault(name, []).append(values)
        first = [Dimension(branch_name, len(self.branches), False)] * (len(self.branches) > 1)
        self.dimensions = (*first, *starmap(_dimension, varying.items()))
        self._axes = {name: axis for axis, name in enumerate(varying, len(first))}

    @property
    def size(self) -> float:
        """The number of settings; infinite if a range cannot be used up."""
        return sum(math.prod(map(size_of, branch.values())) for branch in self.branches)

    @property
    def has_range(self) -> bool:
        return any(isinstance(v, Range) for branch in self.branches for v in branch.values())

    def decode(self, point: Iterable[float]) -> Setting:
        """The setting at a point of the unit cube. A point outside it is clipped."""
        shares = [float(share) for share in point]
        if len(shares) != len(self.dimensions):
            raise ValueError(f"A point needs {len(self.dimensions)} numbers, not {len(shares)}.")
        branch = _pick(self._sorted, shares[0] if shares else 0)
        setting = {}
        for name, values in branch.items():
            share = shares[self._axes[name]] if name in self._axes else 0
            setting[name] = values.at(share) if isinstance(values, Range) else _pick(values, share)
        return setting

    def normalise(self, setting: Setting) -> Setting:
        """The setting with exactly the parameters of its branch: a linear kernel has no gamma."""
        given = {n: plain(v) for n, v in setting.items()}
        for branch in sorted(self.branches, key=lambda branch: branch.keys() != given.keys()):
            filled = {
                name: given.get(name, None if isinstance(values, Range) else values[0])
                for name, values in branch.items()
                if name in given or not _varies(values)
            }
            if all(name in filled and filled[name] in values for name, values in branch.items()):
                if not any(filled[name] for name in self._needs_one):
                    filled |= {name: True in branch[name] for name in self._needs_one}
                return filled
        raise InputError(f"{given} lacks a parameter or is outside the space.")

    def edges(self, setting: Setting) -> list[tuple[str, str]]:
        """The numeric parameters that sit at an end of their values, each with "low" or "high"."""
        branch = next(b for b in self._sorted if all(setting.get(n) in v for n, v in b.items()))
        found = []
        for name, values in branch.items():
            if isinstance(values, WholeRange) and setting[name] == 1:
                continue  # there is nothing lower
            if isinstance(values, Range):
                share = values.share(setting[name])
            elif len(values) > 2 and isinstance(values[0], float):
                share = values.index(setting[name]) / (len(values) - 1)
            else:
                continue
            if not 0.01 < share < 0.99:
                found.append((name, "low" if share < 0.5 else "high"))
        return found


def setting_key(setting: Setting) -> Hashable:
    return tuple(sorted(setting.items()))
