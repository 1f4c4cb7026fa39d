"""How tuner's hot loops are compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

# Where a literal 0 reaches a call, numba compiles the callee once more, for that value.
ZERO = cast(int, np.int64(0))

# Compiled code allocates nothing, so it can do without reference counts and their atomic updates.
_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL = {**_COMMON, "no_cpython_wrapper": True}


def compiled[F: Callable[..., object]](function: F) -> F:
    """An entry point from Python: runs without the GIL and is cached on disk."""
    try:
        return cast(F, numba.njit(function, nogil=True, cache=True, **_COMMON))
    except RuntimeError:  # no folder can hold the cache
        return cast(F, numba.njit(function, nogil=True, **_COMMON))


def internal[F: Callable[..., object]](function: F) -> F:
    """Called from compiled code only, which spares compiling a Python wrapper."""
    return cast(F, numba.njit(function, **_INTERNAL))


def inlined[F: Callable[..., object]](function: F) -> F:
    """An internal function that is always built into its caller."""
    return cast(F, numba.njit(function, forceinline=True, **_INTERNAL))


def merged[F: Callable[..., object]](function: F) -> F:
    """Compiled as part of its caller. Each separate level would compile all below it again."""
    return cast(F, numba.njit(function, inline="always", **_INTERNAL))


@cache  # threads that compile at the same time share one note
class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, what: str) -> None:
        self._notes = [f"Compiling {what} for this processor. This happens once."]

    def on_start(self, _: Any) -> None:
        if self._notes:
            logging.getLogger(__name__).warning(self._notes.pop())

    def on_end(self, _: Any) -> None:
        pass


def announced_compiling(what: str) -> Any:
    """A context that logs one note if anything in it has to be compiled."""
    return event.install_listener("numba:compile", _Announcer(what))
