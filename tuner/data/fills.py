"""The numbers that programs write where they have no value."""

import numpy as np

from tuner._common.arrays import Floats

LARGEST_VALUE = 1e30  # anything larger is a nodata marker, such as float32's −3.4e38
SURE_FILLS = (-9999, -9999.9, -9999.99, -99999, -999999, -9999999, -32768, -(2**31), 1 - 2**31)
LIKELY_FILLS = (
    *(-99, -99.9, -99.99, -999, -999.9, -999.99, -8888, -32767, -1e10, -1e20),
    *(9999, 32767, 65535, 99999, 2**31 - 1, 2**32 - 1, 1e20),
)
FILLS = np.array([*SURE_FILLS, *LIKELY_FILLS], np.float32)  # as rasters hold them
FAR = 3  # times the largest other value


def _is_fill(number: float, others: Floats) -> bool:
    """A number among its column's other values is one of them, as −999 may be for a depth."""
    if len(others) == 0:
        return True
    if number in FILLS[: len(SURE_FILLS)]:
        return bool(number < others.min())
    # A small one may be a dark pixel's reflectance, which a correction has left below 0.
    return bool((number < -100 and others.min() >= 0) or abs(number) > FAR * np.abs(others).max())


def marked_fills(x: Floats) -> Floats:
    """(sample, feature) with −9999 and the like replaced by a marker that is no measurement."""
    if x.size == 0:
        return x
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    marked = x
    reaching = (low <= FILLS[FILLS < 0].max()) | (high >= FILLS[FILLS > 0].min())
    for column in np.flatnonzero(reaching):
        values = x[:, column]
        singles = values.clip(-LARGEST_VALUE, LARGEST_VALUE).astype(np.float32)
        if (suspect := np.isin(singles, FILLS)).any():
            others = values[~suspect & (np.abs(values) < LARGEST_VALUE)]
            fills = [number for number in np.unique(singles[suspect]) if _is_fill(number, others)]
            marked = x.copy() if marked is x else marked
            marked[np.isin(singles, fills), column] = -LARGEST_VALUE
    return marked
