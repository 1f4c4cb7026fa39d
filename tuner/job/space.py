"""The `space` section of a job: from what users write to branches, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat

from tuner.errors import InputError
from tuner.models.parameters import Branch, Range, Values, typed_number
from tuner.validation import split_commas, validated

Number = Annotated[FiniteFloat, BeforeValidator(typed_number)]


class _Bounds(BaseModel):
    model_config = ConfigDict(extra="forbid")

    low: Number
    high: Number
    log: bool | None = None


def _values(name: str, written: Any) -> Values:
    if isinstance(written, Mapping):
        bounds = validated(_Bounds, written, f"space.{name}.")
        if bounds.low > bounds.high:
            raise InputError(f"space.{name}: low is above high. Swap them.")
        if bounds.log and bounds.low <= 0:
            raise InputError(f"space.{name}: a log range must be positive. Write 2^-3, not -3.")
        return Range(bounds.low, bounds.high, bounds.low > 0 if bounds.log is None else bounds.log)
    if name == "kernel":
        written = split_commas(written)
    items = written if isinstance(written, list | tuple | range | np.ndarray) else [written]
    if len(items) == 0:
        raise InputError(f"space.{name} is empty. Give it a value, or leave it out.")
    return tuple(typed_number(v.item() if isinstance(v, np.generic) else v) for v in items)


def read_branch(written: Mapping[str, Any]) -> Branch:
    return {name: _values(name, values) for name, values in written.items()}


def write_branch(branch: Branch) -> dict[str, Any]:
    return {name: asdict(v) if isinstance(v, Range) else list(v) for name, v in branch.items()}


def with_kernels(space: list[dict[str, Any]], kernels: Any) -> list[dict[str, Any]]:
    """The space for these kernels. Each keeps the parts that name it, or else those for all."""
    parts = []
    for kernel in split_commas(kernels):
        own = [part for part in space if kernel in _values("kernel", part.get("kernel", kernel))]
        fallback = space if len(space) == 1 else [{}]
        parts += [part | {"kernel": kernel} for part in own or fallback]
    return parts
