"""Labelled pixels, and a seeded choice among them when there are too many."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError, listed
from tuner._common.progress import Watch, watched
from tuner.data.groups import components
from tuner.geo.io.grid import Grid
from tuner.stats.allocation import apportion, lowest_keys, sampling_weights

RARE_SHARE = 0.01  # of the cap, which a rare class keeps


class Pixels(NamedTuple):
    positions: Ints  # row × width + column
    codes: Ints  # places in the labels' `texts`
    units: Ints  # the polygon, point or field

    def take(self, chosen: Array) -> "Pixels":
        return Pixels(*(values[chosen] for values in self))

    @classmethod
    def join(cls, parts: Iterable["Pixels"]) -> "Pixels":
        return cls(*map(np.concatenate, zip(NO_PIXELS, *parts, strict=True)))


NO_PIXELS = Pixels(*np.zeros((3, 0), np.int64))


class Labels(Protocol):
    path: Path
    texts: list[str]  # the classes
    noun: str  # what a unit is
    crs: Any  # of its shapes
    continuous: bool  # whether they are a quantity

    def values(self, pixels: Pixels) -> Array:
        """The pixels' labels."""
        return np.array(self.texts, object)[pixels.codes]

    def pixels(self, strip: Window) -> Pixels:
        """Those of a strip of whole rows. Strips are asked for once each, from the top."""

    def covered(self, strip: Window) -> Ints:
        """The positions that have a label before any shrinking."""

    def settle(self, pixels: Pixels) -> tuple[Pixels, Array]:
        """After the last strip: the pixels with their final units, and each one's group."""

    def shapes(self, pixels: Pixels) -> tuple[Array, Array]:
        """The id and the outline of each distinct unit, in the units' order."""

    @property
    def notes(self) -> list[str]: ...


def linked(count: int, links: Sequence[Ints]) -> Ints:
    """For each of `count` units, the first of those that the (2, pair) `links` join it to."""
    parts = components(count, np.hstack([np.zeros((2, 0), np.int64), *links]))
    first: Ints = np.unique(parts, return_index=True)[1][parts]
    return first


class Neighbours:
    """Finds the units of one class whose pixels touch, strip by strip from the top."""

    def __init__(self, width: int, classes: int) -> None:
        self._width, self._classes, self._above = width, classes, NO_PIXELS

    def __call__(self, pixels: Pixels) -> Ints:
        """(2, pair) of units."""
        if len(pixels.units) == 0:
            return np.zeros((2, 0), np.int64)
        both = Pixels.join([self._above, pixels])
        rows, cols = np.divmod(both.positions, self._width)
        self._above = both.take(rows == rows.max())
        stride = self._width + 1  # the spare column keeps a row's end from the next row's start
        keys = (rows * stride + cols) * self._classes + both.codes
        order = np.argsort(keys, kind="stable")
        keys, units, links = keys[order], both.units[order], []
        for step in 0, 1, stride - 1, stride, stride + 1:
            wanted = keys + step * self._classes
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            touching = (keys[found] == wanted) & (units[found] != units)
            links.append(np.stack([units[touching], units[found[touching]]]))
        return np.unique(np.hstack(links), axis=1)


def choose(
    parts: Iterable[Pixels], classes: int, most: int, floor: bool, seed: int
) -> tuple[Pixels, Ints]:
    """At most `most` pixels in the classes' proportions, and how many each class had.

    Every pixel draws a key, and the lowest win. Only those that still can win are kept.
    """
    rng, counts = np.random.default_rng(seed), np.zeros(classes, np.int64)
    least = max(1, min(int(RARE_SHARE * most), most // max(1, classes))) if floor else 0
    kept, keys = NO_PIXELS, np.zeros(0)
    for part in parts:
        counts += np.bincount(part.codes, minlength=classes)
        # Twice the key that a class is expected to need, and more for a small one.
        limits = 2 * most / max(1, int(counts.sum())) + (2 * least + 100) / np.maximum(counts, 1)
        drawn = rng.random(len(part.codes))
        old, new = keys <= limits[kept.codes], drawn <= limits[part.codes]
        kept = Pixels.join([kept.take(old), part.take(new)])
        keys = np.concatenate([keys[old], drawn[new]])
    if counts.sum() > most:
        quotas = apportion(np.maximum(counts, 1), most, least, counts)
        kept = kept.take(lowest_keys(keys, kept.codes, quotas))
    return kept, counts


class Drawn(NamedTuple):
    pixels: Pixels
    groups: Array
    weights: Floats | None  # as `Samples.weights`
    total: int  # of the pixels that they were drawn from
    notes: list[str]


def labelled_pixels(
    labels: Labels,
    grid: Grid,
    most: int,
    seed: int,
    watch: Watch,
    avoid: Callable[[Window], Ints] | None = None,
    floor: bool = False,
) -> Drawn:
    """At most `most` of the labels' pixels but for the positions that `avoid` gives for a strip."""
    shared, strips, name = 0, grid.strips(), labels.path.name

    def parts() -> Iterator[Pixels]:
        nonlocal shared
        for strip in watched(strips, len(strips), "placing labels", watch):
            part = labels.pixels(strip)
            if avoid and len(part.codes):
                taken = np.isin(part.positions, avoid(strip))
                shared, part = shared + int(taken.sum()), part.take(~taken)
            yield part._replace(codes=0 * part.codes) if labels.continuous else part

    texts = [""] if labels.continuous else labels.texts
    pixels, counts = choose(parts(), len(texts), most, floor, seed)
    notes = labels.notes
    if shared:
        notes.append(f"{name}: left out {shared:,} pixels that the training labels cover too.")
    if counts.sum() == 0:
        raise InputError(f"{labels.path} leaves no labelled pixel. {' '.join(notes)}".strip())
    if counts.sum() > most:
        how = ", in the classes' proportions" + ", with more of the rare ones" * floor
        notes.append(
            f"{name}: drew {len(pixels.codes):,} of {counts.sum():,} labelled pixels with seed "
            f"{seed}{how * (not labels.continuous)}.{' --max-samples changes that.' * floor}"
        )
    if lost := [text for text, n in zip(texts, counts, strict=True) if text and not n]:
        notes.append(f"{name}: no pixel is left of {listed(lost)}.")
    weights = sampling_weights(counts, pixels.codes)
    return Drawn(*labels.settle(pixels), weights, int(counts.sum()), notes)
