"""Work units on an existing Dask cluster."""

import logging
import pickle
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from tuner.errors import InputError, Outage
from tuner.workers import adopt_thread

T = TypeVar("T")

CONNECT_SECONDS = 10
# What decides a unit's answer.
PACKAGES = ("svm-tuner", "numba", "numpy", "scipy", "scikit-learn")

logger = logging.getLogger(__name__)


class _Parcel:
    """A value that Dask neither looks into nor moves along with what a worker has added to it."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @classmethod
    def of(cls, value: object) -> "_Parcel":
        import cloudpickle

        return cls(cloudpickle.dumps(value))

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._content,)


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in PACKAGES}


@cache
def _one_blas_thread() -> None:
    import scipy.linalg  # noqa: F401  which has a BLAS of its own

    threadpool_limits(1, "blas")


def _keep(parcel: _Parcel) -> _Parcel:
    return parcel


def _run(versions: dict[str, str], memory: int, function: _Parcel, *arguments: _Parcel) -> Any:
    from distributed import get_worker

    if differing := [name for name, own in _versions().items() if own != versions[name]]:
        wanted = " ".join(f"{name}=={versions[name]}" for name in differing)
        raise InputError(f"A Dask worker has other versions than this machine. Install {wanted}.")
    worker = get_worker()
    memory = min(memory, (worker.memory_manager.memory_limit or 2 * memory) // 2)
    adopt_thread(memory // worker.state.nthreads)
    _one_blas_thread()
    return function.value(*(argument.value for argument in arguments))


class Cluster:
    def __init__(self, client: Any, memory: int) -> None:
        self._client, self._memory = client, memory
        self._executor = client.get_executor(pure=False)
        self.count = max(1, sum(client.nthreads().values()))

    def share(self, value: T) -> Any:
        """As a task, since scattered data would be lost with the workers that hold it."""
        return self._client.submit(_keep, _Parcel.of(value), pure=False)

    def submit_all(self, tasks: Iterable[tuple[Hashable, "partial[T]"]]) -> list[Future[T]]:
        from distributed import Future as Shared

        futures = []
        for _, task in tasks:
            parts = (p if isinstance(p, Shared) else _Parcel.of(p) for p in (task.func, *task.args))
            futures.append(self._executor.submit(_run, _versions(), self._memory, *parts))
        return futures

    def abandon(self, futures: Sequence[Future[Any]]) -> None:
        for future in futures:
            future.cancel()


def _check_workers(client: Any, address: str) -> None:
    if not client.nthreads():
        logger.warning(f"The cluster at {address} has no worker yet. Waiting for one.")
        client.wait_for_workers(1)
    # The library's own function, since one of ours could not be loaded where tuner is missing.
    for worker, found in client.run(version, PACKAGES[0], on_error="return").items():
        if isinstance(found, Exception):
            raise InputError(f"The Dask worker {worker} lacks tuner. Install {PACKAGES[0]} there.")
    try:
        client.run_on_scheduler(version, PACKAGES[0])
    except ImportError:
        raise InputError(f"The Dask scheduler lacks tuner. Install {PACKAGES[0]} there.") from None


@contextmanager
def connected(address: str | None, memory: int) -> Iterator[Cluster | None]:
    """None without an address. `memory` is for each worker process."""
    if not address:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import resolve_address
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'svm-tuner[dask]'") from None
    try:
        resolve_address(address)  # a client that fails at this complains again as it is collected
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check --scheduler.") from error
    # It would log a lost scheduler as a long traceback.
    dasks = logging.getLogger("distributed.client")
    level = dasks.level
    dasks.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            _check_workers(client, address)
            yield Cluster(client, memory)
    except KilledWorker as error:
        raise Outage("Dask's workers die on one of the tasks, most likely for memory.") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise Outage(f"The Dask scheduler at {address} was lost.") from error
    finally:
        client.close()
        dasks.setLevel(level)
