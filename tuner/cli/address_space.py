"""Running under `ulimit -v` or `-d`, which count memory that is reserved and never used."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

M_ARENA_MAX = -8  # glibc's number for that option of mallopt
LAST_BYTES = 2**25  # of a limit, within which allocations will have failed


def _limits() -> dict[str, int]:
    """Those that are set, by the line of /proc/self/status that counts towards each."""
    if sys.platform != "linux":
        return {}
    import resource

    kinds = {"VmPeak": resource.RLIMIT_AS, "VmData": resource.RLIMIT_DATA}
    limits = {name: resource.getrlimit(kind)[0] for name, kind in kinds.items()}
    return {name: limit for name, limit in limits.items() if limit != resource.RLIM_INFINITY}


def fit_address_space() -> None:
    """Keep libraries from reserving most of a limit. It must come before any of them loads."""
    if _limits():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves 1 GB
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each has a stack and a buffer
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(M_ARENA_MAX, 1)  # or each thread reserves 64 MB


@contextmanager
def blaming_limits() -> Iterator[None]:
    """At a limit, libraries fail with errors of any kind. Raise those as a MemoryError."""
    try:
        yield
    except (SystemError, ImportError, OSError, AttributeError) as error:
        for name, limit in _limits().items():
            used = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
            if 1024 * int(used[0]) > limit - LAST_BYTES:
                raise MemoryError(f"ulimit allows {limit / 1e6:,.0f} MB") from error
        raise
