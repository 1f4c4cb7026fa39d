"""Haralick's measures of the symmetric grey-level co-occurrence matrix, in a sliding window.

With n the count in cell (i, j), N their sum and p = n / N:

    contrast Σ p (i−j)²      correlation Σ p (i−μ)(j−μ) / σ²      angular second moment Σ p²
    homogeneity Σ p / (1 + (i−j)²)                                entropy −Σ p ln p

The window moves along a row, and only the pairs that enter or leave it change the sums. These are
integers, fractions being scaled up, so a pixel's value does not depend on where the row began.
"""

from collections.abc import Sequence

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.compiled import compiled

ONE = 2.0**40
OFFSETS = {0: (0, 1), 45: (1, 1), 90: (1, 0), 135: (1, -1)}  # down and across, as scikit-image's
NO_PAIR = -1


@compiled
def _slide(
    pairs: Array, tall: int, wide: int, counts: Array, near: Ints, spread: Ints, out: Floats
) -> None:
    """Add the measures to out (measure, row, column). Its (r, c) has the pairs from (r, c) on.

    A pair is its lower level × 256 + its higher one. `near` has homogeneity's weight for each
    difference, and `spread` has n ln n for each n.
    """
    for row in range(out.shape[1]):
        total = sums = squares = contrast = closeness = energy = order = 0
        for last in range(pairs.shape[1] + wide):
            for change in (-1, 1):
                col = last if change > 0 else last - wide
                if col < 0 or col >= pairs.shape[1]:
                    continue
                for r in range(row, row + tall):
                    pair = int(pairs[np.uint64(r), np.uint64(col)])
                    if pair == NO_PAIR:
                        continue
                    i, j = pair >> 8, pair & 255
                    cells = 1 + (i != j)  # off the diagonal, a pair counts once in each of two
                    old = int(counts[np.uint64(pair)])
                    new = old + change * (3 - cells)
                    counts[np.uint64(pair)] = new
                    total += 2 * change
                    sums += change * (i + j)
                    squares += change * (i * i + j * j)
                    contrast += 2 * change * (j - i) * (j - i)
                    closeness += 2 * change * near[np.uint64(j - i)]
                    energy += cells * (new * new - old * old)
                    order += cells * (spread[np.uint64(new)] - spread[np.uint64(old)])
            at = last - wide + 1
            if at < 0 or at >= out.shape[2]:
                continue
            variance, share = total * squares - sums * sums, 1 / max(total, 1)
            out[0, row, at] += contrast * share
            out[1, row, at] += 1 - total * contrast / (2 * variance) if variance else 1.0
            out[2, row, at] += energy * share * share if total else 1.0
            out[3, row, at] += closeness * share / ONE if total else 1.0
            out[4, row, at] += (spread[total] - order) * share / ONE


def measure_texture(grey: Array, levels: int, window: int, angles: Sequence[int]) -> Floats:
    """(measure, time, row, column), averaged over the angles. Grey level −1 has no value."""
    n = np.arange(2 * window**2 + 1)
    spread = np.rint(ONE * n * np.log(np.maximum(n, 1))).astype(np.int64)
    near = np.rint(ONE / (1 + np.arange(levels) ** 2)).astype(np.int64)
    counts = np.zeros(256 * levels, np.int16)
    out = np.zeros((len(grey), 5, *grey.shape[1:]))
    for plane, measures in zip(grey, out, strict=True):
        padded = np.pad(plane, window // 2, constant_values=-1).astype(np.int32)
        rows, cols = padded.shape
        for down, across in map(OFFSETS.__getitem__, angles):
            a = padded[: rows - down, max(0, -across) : cols - max(0, across)]
            b = padded[down:, max(0, across) : cols - max(0, -across)]
            low = np.minimum(a, b)
            pairs = np.where(low < 0, np.int32(NO_PAIR), low << 8 | np.maximum(a, b))
            _slide(pairs, window - down, window - abs(across), counts, near, spread, measures)
    out /= len(angles)
    out = out.swapaxes(0, 1)
    out[:, grey < 0] = np.nan
    return out
