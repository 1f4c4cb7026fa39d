"""Names for the array types that the packages pass to each other, and their scalars."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own. Anything else is returned as it is."""
    return value.item() if isinstance(value, np.generic) else value


def is_quantity(y: Array) -> bool:
    """Whether what a model trains on is a quantity, and not class codes."""
    return y.dtype.kind == "f"


def in_turns(codes: Ints, seed: int) -> Ints:
    """The places in a random order in which the classes take turns, so any start has them all."""
    order = np.random.default_rng(seed).permutation(len(codes))
    by_class, turn = np.argsort(codes[order], kind="stable"), np.empty_like(order)
    ranked = codes[order][by_class]
    turn[by_class] = np.arange(len(order)) - np.searchsorted(ranked, ranked)
    return order[np.argsort(turn, kind="stable")]
