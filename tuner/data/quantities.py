"""Labels that are a quantity, such as a height, and not classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats, Ints, is_quantity
from tuner._common.errors import InputError, listed
from tuner._common.limits import MOST_CLASSES

STRATA = 5
MOST_DOTTED, MANY_CODES, FEWEST_ROWS = 20, 100, 10  # codes such as 2.1; whole ones; of a class


def is_continuous(values: Floats) -> bool:
    """Whether numbers are plainly a quantity. Class codes are few, or each has many rows."""
    values = values[np.isfinite(values)]
    distinct, count = pd.unique(values), len(values)
    mostly_unique = 2 * len(distinct) > count
    if len(distinct) <= 2:
        return False
    if (distinct % 1).any():
        return bool(len(distinct) > MOST_DOTTED or mostly_unique or distinct.min() < 1)
    if len(distinct) == count == np.ptp(distinct) + 1:  # the rows' numbers
        return False
    sparse = len(distinct) > MANY_CODES and count < FEWEST_ROWS * len(distinct)
    return sparse or len(distinct) > (MOST_DOTTED if mostly_unique else MOST_CLASSES)


def as_quantities(labels: Array, continuous: bool | None, source: str) -> Floats | None:
    """Labels as numbers if they are `continuous`, or without that, if they plainly are."""
    if continuous is False:
        return None
    places, distinct = pd.factorize(labels)
    written = pd.Series(distinct, dtype=object).map(
        lambda label: label.replace(",", ".") if isinstance(label, str) else label
    )
    values = pd.to_numeric(written, errors="coerce").to_numpy(float)
    if len(wrong := distinct[~np.isfinite(values)]):
        if continuous:
            raise InputError(
                f"{source}: regression needs a number for each label, not "
                f"{listed(wrong.tolist(), 3)}. Correct those, or choose another label."
            )
        return None
    return values[places] if continuous or is_continuous(values[places]) else None


def strata(parts: Sequence[Floats]) -> list[Ints]:
    """Ranges of about equal shares, which stand for classes in splits and checks against leaks."""
    whole = np.concatenate(parts)
    edges = np.quantile(whole, np.arange(1, STRATA) / STRATA, method="lower")
    codes = np.unique(np.searchsorted(edges, whole), return_inverse=True)[1]
    return np.split(codes, np.cumsum([len(part) for part in parts])[:-1])


def as_codes(y: Array) -> Ints:
    """Class codes as they are, and quantities as their strata."""
    return strata([y])[0] if is_quantity(y) else y
