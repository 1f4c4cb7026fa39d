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
