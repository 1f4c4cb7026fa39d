"""What the parameters of SVC and SVR may be."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from tuner.models.svm.kernels import NAMES

Rule = tuple[str, Callable[[Any], bool]]
PRECOMPUTED = "precomputed"


def _is_number(value: Any, least: float = -np.inf) -> bool:
    return isinstance(value, Real) and least <= float(value) and abs(float(value)) < np.inf


def _is_whole(value: Any, least: float = 0) -> bool:
    return isinstance(value, Integral) and _is_number(value, least)


def is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


_POSITIVE: Rule = "a positive number", lambda v: _is_number(v) and v > 0
_FLAG: Rule = "True or False", lambda v: isinstance(v, bool | np.bool_)

RULES: dict[str, Rule] = {
    "C": ("a positive number", lambda v: isinstance(v, Real) and float(v) > 0),
    "kernel": (
        f"one of {', '.join(NAMES)}, {PRECOMPUTED} or a function",
        lambda v: is_among(v, *NAMES, PRECOMPUTED) or callable(v),
    ),
    "gamma": (
        "scale, auto or 0 or more",
        lambda v: is_among(v, "scale", "auto") or _is_number(v, 0),
    ),
    "degree": ("a whole number", _is_whole),
    "coef0": ("a number", _is_number),
    "epsilon": ("a number of 0 or more", lambda v: _is_number(v, 0)),
    "class_weight": (
        "balanced or a dict",
        lambda v: isinstance(v, dict | None) or is_among(v, "balanced"),
    ),
    "tol": _POSITIVE,
    "max_iter": ("a whole number, or -1 for no limit", lambda v: _is_whole(v, -1)),
    "decision_function_shape": ("ovr or ovo", lambda v: is_among(v, "ovr", "ovo")),
    "break_ties": _FLAG,
    "probability": _FLAG,
    "random_state": (
        "a whole number, a RandomState or None",
        lambda v: isinstance(v, np.random.RandomState | None) or _is_whole(v),
    ),
    "shrinking": _FLAG,
    "cache_size": _POSITIVE,
    "verbose": ("a whole number", lambda v: isinstance(v, np.bool_) or _is_whole(v)),
    "memory": ("a size", lambda v: isinstance(v, str | Integral)),
    "n_jobs": ("a whole number", lambda v: v is None or isinstance(v, Integral)),
}
