"""The threads that do the work, with their share of memory and a way to stop them at once."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import cache, cached_property, partial
from typing import Any, Protocol, Self
from weakref import WeakSet, finalize

import numpy as np
from joblib import cpu_count

from tuner._common.arrays import Array
from tuner.parallel.memory import DEFAULT_MEMORY, SPARE_MEMORY, affordable, free_memory

SURE_MEMORY = 2**24  # too little for a buffer to be worth asking the system what is free
THREAD_MEMORY = 2**27  # a thread's stack, its malloc arena and the least that a solve needs
ALIGNMENT = 64
THREAD_NAME = "tuner-worker"
SECONDS_TO_STOP = 0.5  # after an error. A call into LAPACK or scikit-learn cannot be stopped
SECONDS_BETWEEN_LOOKS = 0.05
FEW_ROWS, MOST_ROWS = 256, 16_384  # too few to be worth threads; as many as stay in cache


_local = threading.local()
_open_pools: dict[object, int] = {}  # and their threads
_adopted: "WeakSet[Worker]" = WeakSet()  # those of all living threads, in a pool or not
_claims: dict[int, int] = {}  # the bytes of each living claim


class Claim:
    """Bytes that count against the budget for as long as this lives."""

    def __init__(self, size: int) -> None:
        _claims[id(self)] = size
        finalize(self, _claims.pop, id(self))


def _claimed() -> int:
    return sum(_claims.copy().values())


class _Buffer:
    """Aligned bytes that are reused, since touching new pages costs as much as filling them."""

    def __init__(self) -> None:
        self.size = 0
        self._memory: Array = np.empty(ALIGNMENT, np.uint8)

    def take(self, size: int) -> Array:
        if size > self.size:
            # The old bytes go first, and no size is recorded that an allocation has not given.
            self.size, self._memory = 0, np.empty(ALIGNMENT, np.uint8)
            larger = size + size // 32  # the next fold may be a little larger
            self.size, self._memory = larger, np.empty(larger + ALIGNMENT, np.uint8)
        start = -self._memory.ctypes.data % ALIGNMENT
        return self._memory[start : start + size // ALIGNMENT * ALIGNMENT]


class Worker:
    """What compiled code needs from the thread that it runs on: memory, and when to stop."""

    def __init__(self, memory: int = DEFAULT_MEMORY, stop: Array | None = None) -> None:
        self.stop = np.zeros(1, np.uint8) if stop is None else stop
        self.topic: Any = None  # of its last task
        self._memory = memory
        self._scratch, self._lasting = _Buffer(), _Buffer()
        self._owner: object = None
        self._held: Any = None

    @cached_property
    def _affordable(self) -> int:
        """Asked once, as this thread's own buffers would count against it later."""
        return affordable(self._memory, max(1, len(_adopted), sum(_open_pools.copy().values())))

    def _share(self, wanted: int) -> int:
        """The budget is the whole process's, so it is divided among the threads of all pools."""
        memory = max(self._memory - _claimed(), self._memory // 4)
        share = memory // max(1, sum(_open_pools.copy().values()))
        if max(wanted, self._scratch.size, self._lasting.size) > SURE_MEMORY:
            share = min(share, self._affordable)
        return share * 31 // 32

    @property
    def room(self) -> int:
        """For what is kept only to save time. Half of the budget is left to kernel values."""
        return max(0, self._memory // 2 - _claimed())

    def scratch(self, least: int, wanted: int) -> Array:
        """Bytes for one task: as many as wanted, within this thread's share."""
        share = self._share(wanted)
        size = max(least, min(wanted, share))
        if self._scratch.size > 1.1 * max(size, share):
            self._scratch = _Buffer()
        if max(size, self._scratch.size) + self._lasting.size > 1.1 * share:
            self._lasting, self._owner, self._held = _Buffer(), None, None
        return self._scratch.take(size)

    def lasting[T](
        self, owner: object, least: int, wanted: int, new_index: Callable[[], T]
    ) -> tuple[Array, T]:
        """What `scratch` leaves of the share, and an index to it. Both last while `owner` does."""
        if owner is not self._owner:
            size = max(least, min(wanted, self._share(wanted) - self._scratch.size))
            self._owner = self._held = None
            self._owner, self._held = owner, (self._lasting.take(size), new_index())
        held: tuple[Array, T] = self._held
        return held

    def check(self) -> None:
        if self.stop[0]:
            raise CancelledError


@cache
def _cores() -> int:
    """Those that this process may use, under a container's limit too, and has memory for."""
    return int(max(1, min(cpu_count(), (free_memory() - SPARE_MEMORY) / THREAD_MEMORY)))


def any_running() -> bool:
    return any(thread.name.startswith(THREAD_NAME) for thread in threading.enumerate())


def thread_count(wanted: int | None) -> int:
    return wanted or _cores()


def current_worker() -> Worker:
    """This thread's worker, or a passing one on a thread outside any pool."""
    return getattr(_local, "worker", None) or Worker()


def adopt_thread(memory: int, stop: Array | None = None) -> None:
    """Give this thread a worker that lasts from task to task, unless it has one."""
    if not hasattr(_local, "worker"):
        _local.worker = Worker(memory, stop)
        _adopted.add(_local.worker)


class Runner(Protocol):
    """Where work units run: on this machine's threads, or on a cluster's."""

    @property
    def count(self) -> int: ...

    def share[T](self, value: T) -> T:
        """What stands for a large value among the arguments of tasks."""

    def submit_all[T](self, tasks: Iterable[tuple[Hashable, "partial[T]"]]) -> list[Future[T]]:
        """Run (topic, task) pairs, after those of earlier calls."""

    def abandon(self, futures: Sequence[Future[Any]]) -> None:
        """Give up these, which are all that are unfinished."""


class Workers(ThreadPoolExecutor):
    """A thread pool to use in a `with` block. An exception there stops all work at once."""

    def __init__(self, count: int | None = None, memory: int = DEFAULT_MEMORY) -> None:
        self.count = thread_count(count)
        self._stop = stop = np.zeros(1, np.uint8)
        # By the number of the call that brought them, and by topic.
        self._waiting: dict[tuple[int, Hashable], deque[tuple[Future[Any], partial[Any]]]] = {}
        self._choosing, self._calls = threading.Lock(), itertools.count()
        super().__init__(self.count, THREAD_NAME, adopt_thread, (memory, stop))

    def share[T](self, value: T) -> T:
        return value

    def submit_all[T](self, tasks: Iterable[tuple[Hashable, "partial[T]"]]) -> list[Future[T]]:
        """A thread keeps to one topic, for what it remembers."""
        futures: list[Future[T]] = []
        with self._choosing:
            call = next(self._calls)
            for topic, task in tasks:
                futures.append(Future())
                self._waiting.setdefault((call, topic), deque()).append((futures[-1], task))
        for _ in futures:
            self.submit(self._run_next)
        return futures

    def abandon(self, futures: Sequence[Future[Any]]) -> None:
        self._stop[0] = 1
        wait(futures)
        self._stop[0] = 0

    def unless[T](self, is_late: Callable[[], bool], work: Callable[[], T]) -> T | None:
        """None if the work, which uses these threads, became late. They then stay stopped."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(SECONDS_BETWEEN_LOOKS):
                self._stop[0] |= is_late()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            outcome = work()
        except CancelledError:
            if not self._stop[0]:
                raise
        finally:
            ended.set()
            watcher.join()
        return None if self._stop[0] else outcome

    def stream[S, T](self, function: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
        """As `map`, but only a little ahead of the reader, so that results do not pile up."""
        ahead: deque[Future[T]] = deque()
        for item in items:
            ahead.append(self.submit(function, item))
            if len(ahead) > self.count:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def _run_next(self) -> None:
        worker, waiting = current_worker(), self._waiting
        with self._choosing:
            if worker.topic not in waiting:
                worker.topic = max(waiting, key=lambda topic: (-topic[0], len(waiting[topic])))
            future, task = waiting[worker.topic].popleft()
            if not waiting[worker.topic]:
                del waiting[worker.topic]
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    def __enter__(self) -> Self:
        _open_pools[self] = self.count
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stop[0] |= kind is not None
        del _open_pools[self]
        self.shutdown(wait=kind is None, cancel_futures=True)
        deadline = time.monotonic() + SECONDS_TO_STOP
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))


def map_rows(function: Callable[[Array], Array], x: Array, count: int | None = None) -> Array:
    """Apply `function` to blocks of rows on `count` threads, and join the results."""
    if len(x) <= FEW_ROWS:
        return function(x)
    with Workers(count) as workers:
        blocks = max(workers.count, len(x) // MOST_ROWS)
        return np.concatenate(list(workers.map(function, np.array_split(x, blocks))))
