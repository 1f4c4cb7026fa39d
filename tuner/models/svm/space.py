"""The SVM's search space: default ranges for each kernel, and the checks on a user's own."""

import math
from typing import Any

from tuner.errors import InputError, unknown
from tuner.models.parameters import Branch, Range, Values

PARAMETERS = ("kernel", "C", "gamma", "degree", "coef0", "class_weight")
LARGEST_DEGREE = 20


def _octaves(low: int, high: int, per: int = 1) -> Range:
    return Range(2.0**low / per, 2.0**high / per, log=True)


def _defaults(d: int) -> dict[str, Branch]:
    """Ranges that held the best setting on real tables, for standardised data of d features."""
    return {
        "linear": {"C": _octaves(-7, 3)},
        "rbf": {"C": _octaves(-1, 11), "gamma": _octaves(-6, 4, d)},
        "poly": {
            "C": _octaves(-3, 7),
            "gamma": _octaves(-4, 0, d),
            "degree": (2, 3),
            "coef0": (1.0,),
        },
        "sigmoid": {"C": _octaves(1, 11), "gamma": _octaves(-6, -2, d), "coef0": (-1.0,)},
    }


def _value(name: str, value: Any, features: int) -> Any:
    if name == "kernel":
        kernel = str(value).casefold()
        if kernel not in _defaults(features):
            raise unknown("kernel", value, _defaults(features))
        return kernel
    if name == "class_weight":
        if value not in (None, "none", "None", "balanced"):
            raise unknown("class_weight", value, ["none", "balanced"])
        return value if value == "balanced" else None
    if name == "gamma" and value in ("scale", "auto"):
        return 1 / features  # the same on standardised data
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"space.{name}: {value!r} is not a number. Write it as 0.5, 1e-3 or 2^-7.")
    if name == "degree" and value not in range(1, LARGEST_DEGREE + 1):
        raise InputError(
            f"space.degree: {value:g} is not a whole number from 1 to {LARGEST_DEGREE}."
        )
    if name != "coef0" and value <= 0:
        raise InputError(f"space.{name}: {value:g} is not positive. For 2^{value:g}, write that.")
    return int(value) if name == "degree" else float(value)


def _values(name: str, values: Values, features: int) -> Values:
    if name not in PARAMETERS:
        raise unknown("parameter", name, PARAMETERS)
    if not isinstance(values, Range):
        return tuple(dict.fromkeys(_value(name, value, features) for value in values))
    low, high = (_value(name, end, features) for end in (values.low, values.high))
    if name == "degree":
        return tuple(range(low, high + 1))
    return (low,) if low == high else values


def branches(given: Branch, features: int) -> list[Branch]:
    """A branch for each kernel, with only the parameters that the kernel has."""
    own = {name: _values(name, values, features) for name, values in given.items()}
    defaults = _defaults(features)
    kernels = own.pop("kernel", tuple(defaults))
    assert not isinstance(kernels, Range)
    weights = {"class_weight": own["class_weight"]} if "class_weight" in own else {}
    return [
        {"kernel": (kernel,)}
        | {name: own.get(name, values) for name, values in defaults[kernel].items()}
        | weights
        for kernel in kernels
    ]
