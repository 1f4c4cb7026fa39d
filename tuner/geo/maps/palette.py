"""The code, name and colour that each class has in a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tuner._common.arrays import Floats
from tuner.geo.maps.colours import distinct_colours

ARROW = " → "  # in the name of a transition
RAMP_STEPS, TAILS = 12, (0.01, 0.99)


@dataclass(frozen=True)
class Swatch:
    code: int
    name: str
    colour: str  # #rrggbb

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


def make_palette(
    classes: Sequence[Any],
    codes: Mapping[str, int] | None = None,
    colours: Mapping[str, str] | None = None,
) -> list[Swatch]:
    """Whole numbers are their own codes. Text gets `codes`, or else counts from 1."""
    names, codes, colours = [str(label) for label in classes], codes or {}, colours or {}
    if all(isinstance(label, int) for label in classes):
        numbers = list(classes)
    elif all(name in codes for name in names):
        numbers = [codes[name] for name in names]
    else:
        numbers = list(range(1, len(names) + 1))
    return [
        Swatch(code, name, colours.get(name, colour))
        for code, name, colour in zip(numbers, names, distinct_colours(names), strict=True)
    ]


def _ramp_edges(values: Floats) -> Floats:
    """Round numbers that divide most of the values into even ranges."""
    from matplotlib.ticker import MaxNLocator

    ticks = MaxNLocator(RAMP_STEPS, steps=[1, 2, 5, 10]).tick_values(*np.quantile(values, TAILS))
    return np.asarray(ticks[1:-1] if len(ticks) > 2 else ticks, float)


def ramp_codes(mapped: Floats, values: Floats) -> Floats:
    """In the `ramp` of `values`. NaN stays."""
    return np.where(np.isnan(mapped), np.nan, np.digitize(mapped, _ramp_edges(values)))


def ramp(values: Floats) -> list[Swatch]:
    """For a picture of a quantity. A code is the number of a range, from 0."""
    from matplotlib import colormaps, colors

    edges = [f"{edge:g}" for edge in _ramp_edges(values)]
    names = [f"under {edges[0]}", *map(" to ".join, pairwise(edges)), f"{edges[-1]} or more"]
    shades = colormaps["viridis"](np.linspace(0, 1, len(names)))
    return [Swatch(code, name, colors.to_hex(shades[code])) for code, name in enumerate(names)]


def storage(palette: Sequence[Swatch]) -> tuple[str, int]:
    """The smallest type that holds the codes, and a nodata value that is none of them."""
    codes = {entry.code for entry in palette}
    for dtype in "uint8", "uint16", "int16", "int32":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if low <= min(codes) and max(codes) <= high:
            return dtype, next(v for v in (low, *range(high, high - 256, -1)) if v not in codes)
    return "int64", -(2**53)
