"""The code, name and colour that each class has in a map."""

import colorsys
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from tuner._common.arrays import Floats

# What readers of a land-cover map expect: words, and (hue, lightness, saturation).
CUSTOMARY = {
    r"wetland|marsh|swamp|mangrove": (0.50, 0.45, 0.45),
    r"water|river|lake|\bsea\b|ocean": (0.58, 0.45, 0.70),
    r"snow|\bice\b|cloud": (0.55, 0.88, 0.35),
    r"(?<!de)(?<!non.)(?<!non)forest|wood|tree": (0.36, 0.25, 0.60),
    r"urban|built|develop|artificial|village|settle|resident": (0.00, 0.48, 0.65),
    r"grass|pasture|meadow": (0.24, 0.60, 0.55),
    r"shrub|scrub|savanna": (0.16, 0.40, 0.45),
    r"crop|cultivat|agricult|arable": (0.13, 0.62, 0.85),
    r"bare|barren|soil|sand|rock|clear": (0.08, 0.66, 0.40),
}
SHADES = 2  # of each of those
# Blue is left to water.
OTHERS = list(product(np.r_[0:12, 18:24] / 24, (0.32, 0.48, 0.64, 0.82), (0.35, 0.65)))
RAMP_STEPS, TAILS = 12, (0.01, 0.99)
NOTICED = np.array([3, 4, 2])  # how much a difference in red, green and blue shows


@dataclass(frozen=True)
class Swatch:
    code: int
    name: str
    colour: str  # #rrggbb

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


def _colours(names: Sequence[str]) -> list[str]:
    chosen, used = {}, Counter[str]()
    for number, name in sorted(enumerate(names), key=lambda item: len(item[1])):  # plain ones first
        matches = (words for words in CUSTOMARY if re.search(words, name.casefold()))
        if (words := next(matches, None)) and used[words] < SHADES:
            hue, lightness, saturation = CUSTOMARY[words]
            lightness += used[words] * (0.2 if lightness < 0.55 else -0.2)
            chosen[number] = colorsys.hls_to_rgb(hue, lightness, saturation)
            used[words] += 1
    # Each of the rest is as far as can be from those before it, and from black and white.
    others = np.array([colorsys.hls_to_rgb(*colour) for colour in OTHERS])
    for number in sorted(set(range(len(names))) - set(chosen)):
        taken = np.array([(0, 0, 0), (1, 1, 1), *chosen.values()])
        chosen[number] = others[((others[:, None] - taken) ** 2 @ NOTICED).min(axis=1).argmax()]
    return ["#" + bytes(round(255 * v) for v in chosen[n]).hex() for n in range(len(names))]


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
        for code, name, colour in zip(numbers, names, _colours(names), strict=True)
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
