"""Work units on an existing Dask cluster."""

import asyncio
import logging
import pickle
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, closing, contextmanager
from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import Any

from threadpoolctl import threadpool_limits

from tuner._common.addresses import without_passwords
from tuner._common.errors import InputError, Outage
from tuner.parallel.workers import adopt_thread

CONNECT_SECONDS = 10
NOISY = ("distributed", "distributed.client", "tornado.application", "asyncio")  # loggers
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

    if differing := [name for name, here in _versions().items() if here != versions[name]]:
        wanted = " ".join(f"{name}=={versions[name]}" for name in differing)
        raise InputError(f"A Dask worker has other versions than this machine. Install {wanted}.")
    worker = get_worker()
    memory = min(memory, (worker.memory_manager.memory_limit or 2 * memory) // 2)
    adopt_thread(memory // worker.state.nthreads)
    _one_blas_thread()
    return function.value(*(argument.value for argument in arguments))


async def _fetch(remote: Any) -> Any:
    """Dask's own executor leaves a future pending if the scheduler dies as it is fetched."""
    try:
        return await remote
    finally:
        remote.release()  # which also cancels it


class Cluster:
    def __init__(self, client: Any, memory: int) -> None:
        self._client, self._memory = client, memory
        self.count = max(1, sum(client.nthreads().values()))

    def share[T](self, value: T) -> Any:
        """As a task, since scattered data would be lost with the workers that hold it."""
        return self._client.submit(_keep, _Parcel.of(value), pure=False)

    def submit_all[T](self, tasks: Iterable[tuple[Hashable, "partial[T]"]]) -> list[Future[T]]:
        from distributed import Future as Shared

        futures, loop = [], self._client.loop.asyncio_loop
        for _, task in tasks:
            parts = (p if isinstance(p, Shared) else _Parcel.of(p) for p in (task.func, *task.args))
            remote = self._client.submit(_run, _versions(), self._memory, *parts, pure=False)
            futures.append(asyncio.run_coroutine_threadsafe(_fetch(remote), loop))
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
def _quiet() -> Iterator[None]:
    """Dask logs a lost scheduler as long tracebacks, and warns of sending the samples."""
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        for noisy in map(logging.getLogger, NOISY):
            stack.callback(noisy.setLevel, noisy.level)
            noisy.setLevel(logging.CRITICAL)
        yield


@contextmanager
def connected(address: str | None, memory: int) -> Iterator[Cluster | None]:
    """None without an address. `memory` is for each worker process."""
    if not address:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError, resolve_address
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'svm-tuner[dask]'") from None
    # Dask signs in by certificates, and would take a password for a part of the host's name.
    address = without_passwords(address)
    try:
        resolve_address(address)  # a client that fails at this complains again as it is collected
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check --scheduler.") from error
    with _quiet(), closing(client):
        try:
            _check_workers(client, address)
            yield Cluster(client, memory)
        except KilledWorker as error:
            raise Outage("Dask's workers die on one task, most likely for memory.") from error
        except Exception as error:
            lost = isinstance(error, CancelledError | CommClosedError)
            if lost or client.status != "running":
                raise Outage(f"The Dask scheduler at {address} was lost.") from error
            raise
