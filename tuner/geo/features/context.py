"""Spatial context: means over the neighbours that look like a pixel, of features or of scores.

A neighbour at the distance u from the pixel, in features, has the weight (1 − u² / 4s)⁴, or none
beyond that. The unit of u is the usual distance between pixels two apart, so with a small
softness s a mean stops at a field's edge. Pixels without a value, or off the scene, take no part.

Images here are (plane, row, column, patch), so that patches side by side fill the vector lanes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from tuner._common.arrays import Array, Floats, Ints, Singles
from tuner._common.compiled import announced_compiling, compiled
from tuner.data.samples import usable
from tuner.parallel.workers import MOST_ROWS

STRIDES = (1, 2, 2)  # of three rounds of means over 3 × 3 neighbours
MARGIN, MEAN_SOFTNESS = sum(STRIDES), 2.0
RADIUS, SIGMA = 4, 3.0  # of the smoothing of scores, in pixels
Smoothing = Literal["none", "edges", "plain"]
SOFTNESS = {"edges": 5.0, "plain": np.inf}
RUN = 256  # pixels whose sums stay in the fastest cache
DISC = np.hypot(*np.indices((2 * RADIUS + 1,) * 2) - RADIUS) <= RADIUS + 0.5


@compiled
def _blend(
    values: Singles,
    guide: Singles,
    taps: Ints,
    weights: Singles,
    scale: np.float32,
    room: Singles,
    out: Singles,
) -> None:
    """Images are (plane, row, rest). A tap is a row and a place in the rest; the first is 0's."""
    zero, one = np.float32(0), np.float32(1)
    for row in range(out.shape[1]):
        for first in range(0, out.shape[2], RUN):
            count = min(RUN, out.shape[2] - first)
            total, share = room[0], room[1]
            for p in range(count):
                total[p] = 0
            for tap in range(len(taps)):
                r, c, weight = row + taps[tap, 0], first + taps[tap, 1], weights[tap]
                for p in range(count):
                    share[p] = 0
                for plane in range(len(guide)):
                    own = guide[plane, row + taps[0, 0], first + taps[0, 1] :]
                    other = guide[plane, r, c:]
                    for p in range(count):
                        share[p] += (own[p] - other[p]) * (own[p] - other[p])
                for p in range(count):
                    left = one - scale * share[p]
                    left = left if left > zero else zero  # NaN too gives no weight
                    share[p] = weight * (left * left) * (left * left)
                    total[p] += share[p]
                for plane in range(len(values)):
                    sums, other = out[plane, row, first:], values[plane, r, c:]
                    for p in range(count):
                        sums[p] += share[p] * other[p] if share[p] > zero else zero
            for plane in range(len(values)):
                sums = out[plane, row, first:]
                for p in range(count):
                    sums[p] *= one / total[p]


def _means(values: Array, guide: Array, softness: float, weights: Floats) -> Singles:
    """For the pixels that have the whole window `weights` around them. NaN without a guide."""
    (planes, rows, cols, patches), half = values.shape, len(weights) // 2
    places = np.vstack([[half, half], np.argwhere(weights)])
    shares = np.array([0, *weights[weights > 0]], "f4")
    guide = guide[: 1 if softness == np.inf else None]  # which then only tells where values are
    values, guide = (
        np.ascontiguousarray(v, "f4").reshape(len(v), rows, -1) for v in (values, guide)
    )
    out = np.zeros((planes, rows - 2 * half, cols - 2 * half, patches), "f4")
    room, flat = np.empty((2, RUN), "f4"), out.reshape(*out.shape[:2], -1)
    _blend(values, guide, places * [1, patches], shares, np.float32(0.25 / softness), room, flat)
    return out


@cache
def prepare_context() -> None:
    with announced_compiling("the neighbourhood means"):
        _means(np.ones((1, 1, 1, 1)), np.ones((1, 1, 1, 1)), 1.0, np.ones((1, 1)))


def inner(image: Array, margin: int) -> Array:
    return image[:, margin : image.shape[1] - margin, margin : image.shape[2] - margin]


class Context(BaseModel, frozen=True):
    """How a scene's features are compared between pixels."""

    centres: list[float]
    units: list[float]
    means: bool  # whether the means of 3 × 3 and of 11 × 11 pixels follow the features

    @classmethod
    def settle(cls, sample: Floats, means: bool) -> "Context":
        """`sample` is an image of the features, in patches from all over the scene."""
        masked = np.ma.masked_where(~usable(sample), sample)
        flat = masked.reshape(len(sample), -1)
        spreads = flat.std(axis=1).filled(0)
        spreads = np.where(flat.ptp(axis=1).filled(0) > 0, spreads, np.inf)
        scaled = masked / spreads[:, None, None, None]
        steps = scaled[:, 2:] - scaled[:, :-2], scaled[:, :, 2:] - scaled[:, :, :-2]
        squares = np.concatenate([(step**2).sum(axis=0).compressed() for step in steps])
        # A scene that is mostly flat water would else leave no two pixels of its land alike.
        usual = max(np.median(squares), 0.1 * squares.mean()) if squares.any() else 1.0
        units = np.where(np.isfinite(spreads), spreads, 1.0) * np.sqrt(usual)
        return cls(centres=flat.mean(axis=1).filled(0).tolist(), units=units.tolist(), means=means)

    @property
    def margin(self) -> int:
        return MARGIN * self.means

    def guide(self, planes: Floats) -> Singles:
        """(feature, …) in its units. A pixel that lacks one feature lacks all."""
        guide, whole = np.empty(planes.shape, "f4"), np.ones(planes.shape[1:], bool)
        for plane, out, centre, unit in zip(planes, guide, self.centres, self.units, strict=True):
            whole &= usable(plane)
            with np.errstate(over="ignore"):
                np.multiply(plane - centre, 1 / unit, out=out, casting="same_kind")
        guide[:, ~whole] = np.nan
        return guide

    def __call__(self, image: Floats, wanted: Sequence[bool] = (True,) * 3) -> Floats:
        """The features of the pixels inside the margin, with their near and their wide means.

        Of those three, means that are not `wanted` are left at 0.
        """
        if not self.means:
            return image
        _, near, wide = wanted
        rounds = [self.guide(image)] if near or wide else []
        for stride in STRIDES if wide else STRIDES[:near]:
            window = np.zeros((2 * stride + 1,) * 2)
            window[::stride, ::stride] = 1
            rounds.append(_means(rounds[-1], rounds[-1], MEAN_SOFTNESS, window))
        out = np.zeros((3, *inner(image, MARGIN).shape))
        out[0] = inner(image, MARGIN)
        for place in np.flatnonzero(wanted[1:]) + 1:
            out[place] = inner(rounds[1], MARGIN - 1) if place == 1 else rounds[-1]
            out[place] *= np.reshape(self.units, (-1, 1, 1, 1))
            out[place] += np.reshape(self.centres, (-1, 1, 1, 1))
        return out.reshape(-1, *out.shape[2:])


@dataclass(frozen=True)
class Around:
    """Some pixels, with those within a margin of them."""

    x: Floats  # (pixel, column)
    places: Ints  # (row, column, patch): rows of `x`, or −1 for none. A window's are in order
    margin: int
    context: Context | None

    def _all(self, function: Callable[[Floats], Array]) -> Array:
        starts = range(0, len(self.x), MOST_ROWS)
        return np.concatenate([function(self.x[start : start + MOST_ROWS]) for start in starts])

    def _laid_out(self, planes: Array) -> Singles:
        if self.places.size == len(self.x) and self.places.shape[2] == 1:
            return planes.astype("f4", copy=False).reshape(-1, *self.places.shape)
        padded = np.pad(planes.astype("f4"), ((0, 0), (0, 1)), constant_values=np.nan)
        return padded.take(self.places, axis=1)

    @cached_property
    def _guide(self) -> Singles:
        assert self.context
        return self._laid_out(self.context.guide(self.x.T[: len(self.context.units)]))

    def part(self, patches: Ints) -> "Around":
        places = self.places[..., patches]
        used, places[places >= 0] = np.unique(places[places >= 0], return_inverse=True)
        return Around(self.x[used], places, self.margin, self.context)

    def each(self, function: Callable[[Floats], Array]) -> Array:
        """(pixel, …): a function of rows, for the pixels inside the margin."""
        values = self._all(function)
        return values[inner(self.places[None], self.margin).ravel()] if self.margin else values

    def smoothed(self, function: Callable[[Floats], Array], *kinds: Smoothing) -> list[Array]:
        """As `each`, with every kind of smoothing. The margin must be RADIUS."""
        image, found = self._laid_out(self._all(function).T), []
        bell = DISC * np.exp(-np.square(np.indices(DISC.shape) - RADIUS).sum(0) / (2 * SIGMA**2))
        for kind in kinds:
            means = inner(image, RADIUS)
            if kind != "none":
                means = _means(image, self._guide, SOFTNESS[kind], bell)
            found.append(means.reshape(len(image), -1).T)
        return found
