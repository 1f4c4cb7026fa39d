"""Private random numbers for libraries that only know the global generators."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from scipy.stats import qmc

from tuner._common.arrays import Floats


def rebound(function: Any, **names: object) -> Callable[..., Any]:
    """A copy of a library's function that sees `names` in place of its module's globals.

    Swapping the global state in and out would not do: any other thread could draw from it.
    """
    scope = function.__globals__ | names
    return FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


def latin_hypercube(count: int, dimensions: int, seed: int) -> Floats:
    """A Latin hypercube: a first generation that meets every kernel and every part of a range."""
    points: Floats = qmc.LatinHypercube(dimensions, seed=np.random.default_rng(seed)).random(count)
    return points


def sobol(count: int, dimensions: int, seed: int) -> Floats:
    """The start of a scrambled Sobol sequence, which is even in pairs of dimensions too."""
    sequence = qmc.Sobol(dimensions, seed=np.random.default_rng(seed))
    points: Floats = sequence.random_base2((count - 1).bit_length())
    return points[:count]
