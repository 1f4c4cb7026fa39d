"""The threads that do the work, with their share of memory and a way to stop them at once."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from types import TracebackType

import numpy as np
from joblib import cpu_count
from pydantic import ByteSize, TypeAdapter, ValidationError

from tuner.arrays import Array
from tuner.errors import InputError

DEFAULT_MEMORY, LEAST_MEMORY = 2 * 10**9, 10**6
ALIGNMENT = 64
FEW_ROWS, MOST_ROWS = 256, 16_384  # too few to be worth threads; as many as stay in cache


@dataclass
class Worker:
    """What compiled code needs from the thread that it runs on."""

    memory: int = DEFAULT_MEMORY
    stop: Array = field(default_factory=lambda: np.zeros(1, np.uint8))
    _scratch: Array = field(default_factory=lambda: np.empty(0, np.uint8))

    def scratch(self, least: int, wanted: int) -> Array:
        """Aligned bytes for kernel values: as many as wanted, within this thread's share.

        They are reused by the next call, since touching new pages costs as much as filling them.
        """
        size = max(least, min(wanted, self.memory)) // ALIGNMENT * ALIGNMENT
        if len(self._scratch) < size + ALIGNMENT:
            self._scratch = np.empty(size + size // 64 + ALIGNMENT, np.uint8)
        start = -self._scratch.ctypes.data % ALIGNMENT
        return self._scratch[start : start + size]

    def check(self) -> None:
        if self.stop[0]:
            raise CancelledError


_local = threading.local()


def current_worker() -> Worker:
    """This thread's worker, or a passing one on a thread outside any pool."""
    return getattr(_local, "worker", None) or Worker()


class Workers(ThreadPoolExecutor):
    """A thread pool that shares out `memory`. An exception in its `with` block stops all work."""

    def __init__(self, count: int | None = None, memory: int = DEFAULT_MEMORY) -> None:
        self.count = count or cpu_count()
        self._stop = stop = np.zeros(1, np.uint8)
        share = memory // self.count
        super().__init__(
            self.count, "tuner", lambda: setattr(_local, "worker", Worker(share, stop))
        )

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stop[0] = kind is not None
        self.shutdown(cancel_futures=True)


def map_rows(function: Callable[[Array], Array], x: Array, count: int | None = None) -> Array:
    """Apply `function` to blocks of rows on `count` threads, and join the results."""
    if len(x) <= FEW_ROWS:
        return function(x)
    with Workers(count) as workers:
        blocks = max(workers.count, len(x) // MOST_ROWS)
        return np.concatenate(list(workers.map(function, np.array_split(x, blocks))))


def parse_size(size: int | str) -> int:
    """Bytes from a number, or from text such as "2GB" or "512MiB"."""
    try:
        parsed = int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        parsed = 0
    if parsed < LEAST_MEMORY:
        raise InputError(
            f"memory: {size!r} is not a size of 1MB or more. Write it as 2GB or 500MB."
        )
    return parsed
