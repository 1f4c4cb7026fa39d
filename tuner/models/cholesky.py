"""Positive definite systems of two blocks, of which many share the first.

With A = L Lᵀ and W = L⁻¹ B, the system [A B; Bᵀ D] needs only a factor of D − WᵀW beside L.
LAPACK is called directly, to work in place and without the GIL: numpy copies each matrix twice,
and scipy's wrappers hold the GIL. It takes a matrix's rows for columns.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from tuner._common.arrays import Floats


@cache
def _routine(name: str, arguments: int) -> Any:
    module = "scipy.linalg.cython_" + ("lapack" if name == "dpotrf" else "blas")
    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
    return kind(get_cython_function_address(module, name))


def _call(name: str, flags: str, *values: Any) -> None:
    """Fortran takes all by reference, and after each matrix the distance between its rows."""
    arguments: list[Any] = [flag.encode() for flag in flags]
    for value in values:
        if not isinstance(value, np.ndarray):
            kind = ctypes.c_double if isinstance(value, float) else ctypes.c_int64
            arguments.append(ctypes.byref(kind(value)))
            continue
        arguments.append(value.ctypes.data)
        if value.ndim == 2:
            arguments.append(ctypes.byref(ctypes.c_int64(value.strides[0] // value.itemsize)))
    _routine(name, len(arguments))(*arguments)


def factorised(matrix: Floats) -> Floats:
    """The matrix becomes its factor. Its rows must be contiguous, as must all here."""
    _call("dpotrf", "L", len(matrix), matrix, failure := np.zeros(1, np.int64))
    if failure[0]:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return matrix


def _divided(factor: Floats, rows: Floats, transposed: bool = False) -> Floats:
    """Each row becomes L⁻¹, or L⁻ᵀ, times itself."""
    flags = "LLTN" if transposed else "LLNN"
    _call("dtrsm", flags, len(factor), len(rows), 1.0, factor, rows)
    return rows


def solved(factor: Floats, cross: Floats, rest: Floats, sides: Floats) -> Floats:
    """A solution for each row of `sides`. It uses up `cross` and `rest`, which are Bᵀ and D."""
    count, w = len(factor), _divided(factor, cross)
    _call("dsyrk", "LT", len(rest), count, -1.0, w, 1.0, rest)
    first, rest = _divided(factor, sides[:, :count].copy()), factorised(rest)
    second = _divided(rest, _divided(rest, sides[:, count:] - first @ w.T), transposed=True)
    return np.hstack([_divided(factor, first - second @ w, transposed=True), second])
