"""A map of classes at a coarser resolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Ints, Mask
from tuner._common.errors import InputError


@dataclass(frozen=True)
class Blocks:
    classes: Array  # the codes that the map has
    counts: Array  # (row, column, class): pixels in each block
    majority: Ints  # (row, column): the commonest class's place in `classes`, or −1 in a tie
    pure: Mask  # (row, column): whether all of the block is one class


def block_majority(codes: Any, size: int = 5) -> Blocks:
    """Find the commonest class in each square block of a map.

    Incomplete blocks at the edges are cut off, and a block with a masked pixel has no majority.

    Args:
        codes: The map, as an array of class codes.
        size: The side of a block, in pixels.

    Returns:
        A record of the `classes`, and for each block of their `counts`, its `majority` (−1 in a
        tie) and whether it is `pure`.
    """
    fine = np.ma.asarray(codes)
    if fine.ndim != 2 or not 1 <= size <= min(fine.shape) or fine.count() == 0:
        raise InputError(f"The map must be rows and columns of codes, at least {size} each way.")
    rows, cols = (length // size for length in fine.shape)
    classes, area = np.unique(fine.compressed()), size**2
    counts = np.empty((rows, cols, len(classes)), np.min_scalar_type(area))
    for place, code in enumerate(classes):
        members = np.ma.filled(fine[: rows * size, : cols * size] == code, False)
        strips = members.reshape(rows, size, -1).sum(axis=1, dtype=counts.dtype)
        counts[..., place] = strips.reshape(rows, cols, size).sum(axis=2)
    most = counts.max(axis=2)
    decided = ((counts == most[..., None]).sum(axis=2) == 1) & (counts.sum(axis=2) == area)
    return Blocks(classes, counts, np.where(decided, counts.argmax(axis=2), -1), most == area)
