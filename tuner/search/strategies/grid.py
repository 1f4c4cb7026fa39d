import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tuner._common.errors import InputError
from tuner.search.parameters import Range, Setting
from tuner.search.space import Space, size_of
from tuner.search.trial import Trial

CROWDED = 4  # combinations of listed values in a branch, which leave its ranges few points


def _points(values: Range, count: int, crowded: bool) -> list[float]:
    if count == values.size:
        return [values.low + step for step in range(count)]
    if crowded and count == 2:  # the two ends alone would miss all that is likely
        return [values.at(1 / 3), values.at(2 / 3)]
    return [values.at(0.5 if count == 1 else step / (count - 1)) for step in range(count)]


def _length(values: Range) -> float:
    # A linear range has no natural unit; count it as a typical logarithmic one.
    return math.log2(values.high / values.low) if values.log else 8.0


def _axes(space: Space, budget: int) -> list[dict[str, Sequence[Any]]]:
    """The values of each branch, refining the coarsest range for as long as the budget allows."""
    counts = [
        {name: 1 if isinstance(values, Range) else len(values) for name, values in branch.items()}
        for branch in space.branches
    ]
    lengths = {
        (b, name): _length(values)
        for b, branch in enumerate(space.branches)
        for name, values in branch.items()
        if isinstance(values, Range)
    }
    while lengths:
        b, name = max(lengths, key=lambda key: lengths[key] / counts[key[0]][key[1]])
        counts[b][name] += 1
        used_up = counts[b][name] > size_of(space.branches[b][name])
        if used_up or sum(math.prod(sizes.values()) for sizes in counts) > budget:
            counts[b][name] -= 1
            del lengths[b, name]
    axes: list[dict[str, Sequence[Any]]] = []
    for branch, sizes in zip(space.branches, counts, strict=True):
        crowded = math.prod(len(v) for v in branch.values() if not isinstance(v, Range)) >= CROWDED
        axes.append(
            {
                name: _points(values, sizes[name], crowded) if isinstance(values, Range) else values
                for name, values in branch.items()
            }
        )
    return axes


def _combination(axes: dict[str, Sequence[Any]], number: int) -> Setting:
    """In the order of a product of the axes, which may be far too long to list."""
    chosen = {}
    for name, values in reversed(axes.items()):
        number, place = divmod(number, len(values))
        chosen[name] = values[place]
    return {name: chosen[name] for name in axes}


def check_budget(settings: int, budget: int) -> None:
    """A grid of lists visits them all."""
    if budget < settings:
        raise InputError(
            f"The grid has {settings} settings, but the budget is {budget}. "
            "Leave the budget out, or shorten the lists."
        )


class Grid:
    """Every combination of the listed values. Ranges get as many points as the budget allows."""

    def __init__(self, space: Space, *, budget: int, seed: int) -> None:
        if not space.has_range:
            check_budget(int(space.size), budget)
        branches = _axes(space, budget)
        sizes = [math.prod(map(len, axes.values())) for axes in branches]
        numbers = np.arange(min(sum(sizes), budget))
        if sum(sizes) > budget:  # not even one point a range fits
            # One from each stretch, since a fixed stride could always skip the same value.
            ends = np.linspace(0, sum(sizes), budget + 1).astype(int)
            numbers = np.random.default_rng(0).integers(ends[:-1], ends[1:])
        starts = np.cumsum([0, *sizes])
        owners = starts.searchsorted(numbers, "right") - 1
        self._settings = [
            _combination(branches[b], int(number - starts[b]))
            for b, number in zip(owners, numbers, strict=True)
        ]

    def ask(self) -> list[Setting]:
        settings, self._settings = self._settings, []
        return settings

    def tell(self, trials: Sequence[Trial]) -> None:
        pass
