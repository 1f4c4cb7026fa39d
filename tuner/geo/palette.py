"""The code, name and colour that each class has in a map."""

import colorsys
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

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
GOLDEN = 0.381966  # hues that are this far apart never come round to the same


@dataclass(frozen=True)
class Entry:
    code: int
    name: str
    colour: str  # #rrggbb


def _hex(hue: float, lightness: float, saturation: float) -> str:
    return (
        "#" + bytes(round(255 * v) for v in colorsys.hls_to_rgb(hue, lightness, saturation)).hex()
    )


def _colours(names: Sequence[str]) -> list[str]:
    colours, used = [], Counter[str | None]()
    for name in names:
        words = next((w for w in CUSTOMARY if re.search(w, name.casefold()) and used[w] < 3), None)
        turn = used[words]
        used[words] += 1
        if words:
            hue, lightness, saturation = CUSTOMARY[words]
            step = 0.16 if lightness < 0.55 else -0.16
            colours.append(_hex(hue, lightness + step * turn, saturation))
        else:
            colours.append(_hex((0.08 + GOLDEN * turn) % 1, (0.55, 0.75, 0.38)[turn % 3], 0.7))
    return colours


def make_palette(
    classes: Sequence[Any],
    codes: Mapping[str, int] | None = None,
    colours: Mapping[str, str] | None = None,
) -> list[Entry]:
    """Whole numbers are their own codes. Text gets `codes`, or else counts from 1."""
    names, codes, colours = [str(label) for label in classes], codes or {}, colours or {}
    if all(isinstance(label, int) for label in classes):
        numbers = list(classes)
    elif all(name in codes for name in names):
        numbers = [codes[name] for name in names]
    else:
        numbers = list(range(1, len(names) + 1))
    return [
        Entry(code, name, colours.get(name, colour))
        for code, name, colour in zip(numbers, names, _colours(names), strict=True)
    ]


def storage(palette: Sequence[Entry]) -> tuple[str, int]:
    """The smallest type that holds the codes, and a nodata value that is none of them."""
    codes = {entry.code for entry in palette}
    for dtype in "uint8", "uint16", "int16", "int32":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if low <= min(codes) and max(codes) <= high:
            return dtype, next(v for v in (low, *range(high, high - 256, -1)) if v not in codes)
    return "int64", -(2**53)
