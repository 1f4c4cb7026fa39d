import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Annotated

from pydantic import Field

from tuner.search.parameters import Branch, Range, Setting, Values
from tuner.search.space import Space, in_order, is_numeric
from tuner.search.trial import Trial

TICKS = 2**10  # positions on a range
OCTAVES = 2  # between the first values on a range
FIRST_POINTS = 7  # the most on a first path; the larger C values cost most and seldom win
LARGEST_LATTICE = 12

Point = tuple[int, int]  # positions across paths, and along them


class _Axis:
    """One parameter's values as the whole numbers 0 … last, walked in strides."""

    def __init__(self, name: str | None, values: Values = (None,)) -> None:
        self.name, self._values = name, in_order(values)
        if isinstance(values, Range):
            strides = math.log2(values.high / values.low) / OCTAVES if values.log else 5
            strides = min(max(round(strides), 2), LARGEST_LATTICE)
            self.stride, self.last = TICKS, TICKS * strides
        else:
            self.stride, self.last = math.ceil(len(values) / LARGEST_LATTICE), len(values) - 1

    def setting(self, position: int) -> Setting:
        values = self._values
        value = values.at(position / self.last) if isinstance(values, Range) else values[position]
        return {} if self.name is None else {self.name: value}

    def between(self, low: int, high: int) -> list[int]:
        positions = range(low, high + 1, self.stride)
        return sorted({min(max(position, 0), self.last) for position in positions})


@dataclass
class _Plane:
    """The settings that differ only in the two swept parameters."""

    fixed: Setting
    across: _Axis
    along: _Axis
    scores: dict[Point, float] = field(default_factory=dict)

    def setting(self, point: Point) -> Setting:
        return self.fixed | self.across.setting(point[0]) | self.along.setting(point[1])

    def first_path(self, start: float, most: int) -> list[Point]:
        row = round(start * self.across.last / self.across.stride) * self.across.stride
        path = self.along.between(0, self.along.last)[:FIRST_POINTS]
        return [(min(row, self.across.last), c) for c in path[:: -math.ceil(len(path) / most)]]

    def climb(self) -> Iterator[list[Point]]:
        """Whole paths beside the best point until it stays put, then ever smaller steps."""
        across, along, coarse = self.across, self.along, True
        while True:
            row, column = max(self.scores, key=self.scores.__getitem__)
            path = along.between(column - along.stride, column + along.stride)
            if coarse:
                path = along.between(0, max(path[-1], (FIRST_POINTS - 1) * along.stride))
            rows = across.between(row - across.stride, row + across.stride)
            if new := [point for point in product(rows, path) if point not in self.scores]:
                yield new
            elif across.stride == along.stride == 1:
                return
            else:
                across.stride, along.stride = (math.ceil(a.stride / 2) for a in (across, along))
                coarse = False


def _planes(branch: Branch) -> Iterator[_Plane]:
    """C goes along the paths and gamma across; other models use their first numeric parameters."""
    order = {"C": 0, "gamma": 1}
    swept = sorted(
        (name for name, v in branch.items() if isinstance(v, Range) or (is_numeric(v) and v[1:])),
        key=lambda name: order.get(name.rpartition("__")[2], len(order)),
    )[:2]
    along, across, *_ = *(_Axis(name, branch[name]) for name in swept), _Axis(None), _Axis(None)
    others = {
        name: (values.at(0.5),) if isinstance(values, Range) else values
        for name, values in branch.items()
        if name not in swept
    }
    for values in product(*others.values()):
        yield _Plane(dict(zip(others, values, strict=True)), copy(across), copy(along))


class Sweep:
    """Whole paths of C, which the engine makes cheap, from coarse to fine over gamma."""

    def __init__(
        self,
        space: Space,
        *,
        budget: int,
        seed: int,
        start: Annotated[
            float, Field(ge=0, le=1, description="The first gamma, as a share of its range.")
        ] = 0.6,
    ) -> None:
        planes = [plane for branch in space.branches for plane in islice(_planes(branch), budget)]
        self._batches = self._plan(planes, start, most=max(1, budget // (3 * len(planes))))
        self._asked: list[tuple[_Plane, Point]] = []

    def _plan(
        self, planes: list[_Plane], start: float, most: int
    ) -> Iterator[list[tuple[_Plane, Point]]]:
        """A first path on every plane, then the planes in the order of what it showed."""
        yield [(plane, point) for plane in planes for point in plane.first_path(start, most)]
        for plane in sorted(planes, key=lambda plane: -max(plane.scores.values())):
            for points in plane.climb():
                yield [(plane, point) for point in points]

    def ask(self) -> list[Setting]:
        self._asked = next(self._batches, [])
        return [plane.setting(point) for plane, point in self._asked]

    def tell(self, trials: Sequence[Trial]) -> None:
        for (plane, point), trial in zip(self._asked, trials, strict=True):
            plane.scores[point] = -math.inf if trial.score is None else trial.score
