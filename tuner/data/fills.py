"""The numbers that programs write where they have no value."""

from collections.abc import Iterator

import numpy as np

from tuner._common.arrays import Floats, Singles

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


def _suspects(x: Floats) -> Iterator[tuple[int, Singles, Singles, Floats]]:
    """Each column that has any of FILLS: its place, its values, those fills, and its others."""
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    reaching = (low <= FILLS[FILLS < 0].max()) | (high >= FILLS[FILLS > 0].min())
    for column in np.flatnonzero(reaching):
        values = x[:, column]
        singles = values.clip(-LARGEST_VALUE, LARGEST_VALUE).astype(np.float32)
        if (suspect := np.isin(singles, FILLS)).any():
            others = values[~suspect & (np.abs(values) < LARGEST_VALUE)]
            yield int(column), singles, np.unique(singles[suspect]), others


def marked_fills(x: Floats) -> Floats:
    """(sample, feature) with −9999 and the like replaced by a marker that is no measurement."""
    marked = x
    for column, singles, suspects, others in _suspects(x) if x.size else ():
        fills = [number for number in suspects if _is_fill(number, others)]
        marked = x.copy() if marked is x else marked
        marked[np.isin(singles, fills), column] = -LARGEST_VALUE
    return marked


def telling_values(x: Floats) -> Floats:
    """A few rows that stand for all of `x` in `marked_fills`: each column's ends and suspects."""
    telling = np.full((2 + len(FILLS), x.shape[1]), np.nan)
    if x.size:
        measured = np.where(np.abs(x) < LARGEST_VALUE, x, np.nan)
        telling[:2] = np.fmin.reduce(measured), np.fmax.reduce(measured)
        for column, _, suspects, others in _suspects(x):
            telling[:2, column] = (others.min(), others.max()) if len(others) else np.nan
            telling[2 : 2 + len(suspects), column] = suspects
    return telling
