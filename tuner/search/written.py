"""A parameter's values as users write them: one value, a list, or a range."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat

from tuner._common.arrays import plain
from tuner._common.errors import InputError
from tuner._common.limits import MOST_VALUES, check_limit
from tuner._common.validation import validated
from tuner.search.parameters import Range, Values, WholeRange, typed_number

Number = Annotated[FiniteFloat, BeforeValidator(typed_number)]


class _Bounds(BaseModel):
    model_config = ConfigDict(extra="forbid")

    low: Number
    high: Number
    log: bool | None = None
    integer: bool = False


def _range(name: str, written: Mapping[str, Any]) -> Values:
    bounds = validated(_Bounds, written, f"space.{name}.")
    low, high = bounds.low, bounds.high
    if low > high:
        raise InputError(f"space.{name}: low is above high. Swap them.")
    if bounds.log and low <= 0:
        raise InputError(f"space.{name}: a log range must be positive. Write 2^-3, not -3.")
    log = low > 0 if bounds.log is None else bounds.log
    if not bounds.integer:
        return Range(low, high, log) if low < high else (low,)
    if not (low.is_integer() and high.is_integer()):
        raise InputError(f"space.{name}: the ends of an integer range must be whole numbers.")
    return WholeRange(int(low), int(high), log) if low < high else (int(low),)


def _bounds(name: str, distribution: Any) -> dict[str, Any]:
    """Of one of scipy's distributions."""
    kind = getattr(getattr(distribution, "dist", None), "name", None)
    if kind not in ("uniform", "loguniform", "reciprocal", "randint"):
        raise InputError(
            f"space.{name}: of scipy's distributions, use uniform, loguniform or randint."
        )
    low, high = map(float, distribution.support())
    even, whole = kind in ("uniform", "randint"), kind == "randint"
    return {"low": low, "high": high, "log": not even, "integer": whole}


def write_values(values: Values) -> Any:
    """As `read_values` takes them."""
    if isinstance(values, Range):
        return {"low": values.low, "high": values.high, "log": values.log}
    return list(values)


def read_values(name: str, written: Any, choice: Callable[[Any], Any] = typed_number) -> Values:
    """`choice` reads each value of a list."""
    if isinstance(written, Range):
        integer = written.integer or isinstance(written, WholeRange)
        written = write_values(written) | {"integer": integer}
    elif hasattr(written, "rvs"):
        written = _bounds(name, written)
    if isinstance(written, Mapping):
        return _range(name, written)
    items = written if isinstance(written, list | tuple | range | np.ndarray) else [written]
    if len(items) == 0:
        raise InputError(f"space.{name} is empty. Give it a value, or leave it out.")
    check_limit(len(items), MOST_VALUES, f"space.{name} lists {{}} values", "Give it as a range.")
    return tuple(choice(plain(v)) for v in items)
