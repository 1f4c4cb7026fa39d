"""Running under `ulimit -v` or `-d`, which count memory that is reserved and never used."""

import ctypes
import os
import sys

M_ARENA_MAX = -8  # glibc's number for that option of mallopt


def fit_address_space() -> None:
    """Keep libraries from reserving most of a limit. It must come before any of them loads."""
    if sys.platform != "linux":
        return
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if all(limit == resource.RLIM_INFINITY for limit in limits):
        return
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves 1 GB
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each has a stack and a buffer
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)  # or each thread reserves 64 MB
