"""The SVM's search space: default ranges for each kernel, and the checks on a user's own."""

from functools import partial
from typing import Any

from tuner._common.errors import unknown
from tuner.models.weights import class_weight
from tuner.search import parameters
from tuner.search.parameters import Branch, Range, Values, octaves

PARAMETERS = ("kernel", "C", "gamma", "degree", "coef0", "class_weight")
LARGEST_DEGREE = 20


def default_ranges(d: int) -> dict[str, Branch]:
    """Ranges that held the best setting on real tables, for standardised data of d features."""
    return {
        "linear": {"C": octaves(-7, 3)},
        "rbf": {"C": octaves(-1, 11), "gamma": octaves(-6, 4, d)},
        "poly": {
            "C": octaves(-3, 7),
            "gamma": octaves(-4, 0, d),
            "degree": (2, 3),
            "coef0": (1.0,),
        },
        "sigmoid": {"C": octaves(1, 11), "gamma": octaves(-6, -2, d), "coef0": (-1.0,)},
    }


def _value(name: str, value: Any, features: int) -> Any:
    if name == "kernel":
        kernel = str(value).casefold()
        if kernel not in default_ranges(features):
            raise unknown("kernel", value, default_ranges(features))
        return kernel
    if name == "class_weight":
        return class_weight(value)
    if name == "gamma" and value in ("scale", "auto"):
        return 1 / features  # the same on standardised data
    if name == "degree":
        return parameters.whole(name, value, LARGEST_DEGREE)
    return (parameters.finite if name == "coef0" else parameters.positive)(name, value)


def _values(name: str, given: Values, features: int) -> Values:
    values = parameters.checked(given, partial(_value, name, features=features))
    if name == "degree" and isinstance(values, Range):
        return tuple(range(int(values.low), int(values.high) + 1))
    return values


def branches(
    given: Branch, features: int, defaults: dict[str, Branch] | None = None
) -> list[Branch]:
    """A branch for each kernel of `defaults`, with only the parameters that the kernel has."""
    checked = {name: _values(name, values, features) for name, values in given.items()}
    defaults = defaults or default_ranges(features)
    kernels = checked.pop("kernel", tuple(defaults))
    assert not isinstance(kernels, Range)
    weights = {"class_weight": checked["class_weight"]} if "class_weight" in checked else {}
    return [
        {"kernel": (kernel,)}
        | {name: checked.get(name, values) for name, values in defaults[kernel].items()}
        | weights
        for kernel in kernels
        if kernel in defaults
    ]
