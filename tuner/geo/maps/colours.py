"""Colours for classes that are easy to tell apart, for colour-blind readers too.

Two colours are as far apart as the least of their CIELAB distances in normal vision and in the
three kinds of dichromacy, as Machado, Oliveira and Fernandes (2009) simulate them.
"""

import colorsys
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product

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
LIGHTNESS, SATURATION = np.linspace(0.16, 0.88, 10), (0.3, 0.5, 0.7)
HUES, BLUES = np.arange(24) / 24, (0.5, 0.7)  # the latter are left to water, if there is any
WATER = 1  # its place in CUSTOMARY
ENOUGH, ROUNDS, MOST_MOVED = 25.0, 4, 30  # a distance at which custom counts; and of classes

EYES = np.array(
    [
        np.eye(3),
        [
            [0.152286, 1.052583, -0.204868],
            [0.114503, 0.786281, 0.099216],
            [-0.003882, -0.048116, 1.051998],
        ],
        [
            [0.367322, 0.860646, -0.227968],
            [0.280085, 0.672501, 0.047413],
            [-0.011820, 0.042940, 0.968881],
        ],
        [
            [1.255528, -0.076749, -0.178779],
            [-0.078411, 0.930809, 0.147602],
            [0.004733, 0.691367, 0.303900],
        ],
    ]
)
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])


def _seen(rgb: Floats) -> Floats:
    """(colour, eye, CIELAB) from (colour, sRGB)."""
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = np.einsum("eij,cj->cei", EYES, linear).clip(0, 1) @ XYZ.T / XYZ.sum(axis=1)
    return np.asarray(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116) @ LAB.T)


@cache
def _candidates(kind: int | None, watery: bool) -> tuple[Floats, Floats]:
    """In sRGB and as seen, with the customary one of that kind first."""
    if kind is None:
        hues = [hue for hue in HUES if not (watery and BLUES[0] < hue < BLUES[1])]
        shades = list(product(hues, LIGHTNESS[1:-1], SATURATION))
    else:
        usual = hue, lightness, _ = list(CUSTOMARY.values())[kind]
        near = LIGHTNESS[abs(LIGHTNESS - lightness) < 0.3]
        shades = [usual, *product((hue + np.array([0, -0.03, 0.03])) % 1, near, SATURATION)]
    rgb = np.array([colorsys.hls_to_rgb(*shade) for shade in shades])
    return rgb, _seen(rgb)


def _kinds(names: Sequence[str]) -> list[int | None]:
    kinds: list[int | None] = [None] * len(names)
    used = Counter[int]()
    for number, name in sorted(enumerate(names), key=lambda item: len(item[1])):  # plain ones first
        matches = (n for n, words in enumerate(CUSTOMARY) if re.search(words, name.casefold()))
        if (kind := next(matches, None)) is not None and used[kind] < SHADES:
            kinds[number] = kind
            used[kind] += 1
    return kinds


def paled(colour: str) -> str:
    return "#" + bytes(round(0.35 * v + 0.65 * 255) for v in bytes.fromhex(colour[1:])).hex()


def distinct_colours(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Each in turn moves as far from the others, and from black and white, as its custom allows."""
    kinds, ends = (
        _kinds(names),
        _seen(np.array([[255] * 3, [0] * 3, *(list(bytes.fromhex(c[1:])) for c in taken)]) / 255),
    )
    order = sorted(range(len(names)), key=lambda n: (kinds[n] is None, len(names[n])))
    chosen: dict[int, tuple[Floats, Floats]] = {}
    for number in order * (ROUNDS if len(names) <= MOST_MOVED else 1):
        chosen.pop(number, None)
        rgb, seen = _candidates(kinds[number], WATER in kinds)
        others = np.array([*ends, *(one for _, one in chosen.values())])
        apart = np.linalg.norm(seen[:, None] - others, axis=3).min(axis=2)
        merit = (apart * np.r_[2, np.ones(len(others) - 1)]).min(axis=1)  # white is only paper
        if kinds[number] is not None:
            merit = np.minimum(merit, ENOUGH) - 0.05 * np.linalg.norm(
                seen[:, 0] - seen[0, 0], axis=1
            )
        chosen[number] = rgb[merit.argmax()], seen[merit.argmax()]
    return ["#" + bytes(round(255 * v) for v in chosen[n][0]).hex() for n in range(len(names))]
