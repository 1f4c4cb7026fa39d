"""Label arrays as the statistics need them: checked, and as codes into one table."""

from typing import Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Floats, Ints, plain
from tuner._common.errors import InputError, listed


def encode(**columns: Any) -> tuple[list[Any], list[Ints]]:
    """The sorted distinct values of some equally long columns, and each column as codes."""
    coded, tables = {}, []
    for name, column in columns.items():
        values = np.asarray(column, object if isinstance(column, list | tuple) else None)
        if values.ndim != 1 or len(values) == 0:
            raise InputError(f"{name} must hold one value a sample, not shape {values.shape}.")
        coded[name], table = pd.factorize(values)
        if coded[name].min() < 0:
            raise InputError(f"{name} has no value at position {coded[name].argmin()}.")
        tables.append([plain(v) for v in table.tolist()])
    if len(set(map(len, coded.values()))) > 1:
        lengths = ", ".join(f"{name} {len(codes)}" for name, codes in coded.items())
        raise InputError(f"The lengths differ: {lengths}. Give one value a sample in each.")
    distinct = list(dict.fromkeys(value for table in tables for value in table))
    try:
        distinct.sort()
    except TypeError:
        raise InputError(
            f"{' and '.join(columns)}: text is mixed with numbers ({listed(distinct)}). "
            "Convert all to one type."
        ) from None
    place = {value: code for code, value in enumerate(distinct)}
    return distinct, [
        np.array([place[value] for value in table])[codes]
        for codes, table in zip(coded.values(), tables, strict=True)
    ]


def group_codes(groups: Any, samples: int) -> Ints:
    """Groups as 0, 1, 2 … in order of appearance. A sample without a group is a group of one."""
    if groups is None:
        return np.arange(samples)
    if np.shape(groups) != (samples,):
        raise InputError(f"groups has shape {np.shape(groups)}, but there are {samples} samples.")
    codes = pd.factorize(np.asarray(groups, object if isinstance(groups, list) else None))[0]
    alone = codes < 0
    codes[alone] = codes.max() + 1 + np.arange(alone.sum())
    return codes.astype(np.int64)


def checked_weights(weights: Any, samples: int) -> Floats:
    """Without any, each sample counts once."""
    values = np.ones(samples) if weights is None else np.asarray(weights, float)
    if values.shape != (samples,) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError("weights must hold a positive number for each sample.")
    return values
