"""Noticing a dead or frozen store, where MLflow's client would wait for minutes or for ever."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context

import requests

from tuner._common.errors import PROXY_ALONE
from tuner.tracking.database import connection_to
from tuner.tracking.location import THREAD_NAME, database_of, is_database, is_server

SECONDS_TO_CONNECT, SECONDS_TO_QUERY, SECONDS_OF_PATIENCE = 5, 20, 2.0
SILENT = "it does not answer"

# MLflow logs a traceback for each error of a database, of which the job's one note tells.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda line: line.threadName != THREAD_NAME)


def _started[T](work: Callable[[], T]) -> Future[T]:
    """On a thread that Python does not wait for, since no driver's call can be stopped."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name=THREAD_NAME, daemon=True).start()
    return future


def _reach_server(uri: str) -> None:
    # The second route needs the server's own database, which may be what is down.
    routes = {
        "health": SECONDS_TO_CONNECT,
        "api/2.0/mlflow/experiments/get?experiment_id=0": SECONDS_TO_QUERY,
    }
    for route, seconds in routes.items():
        try:
            status = requests.get(f"{uri.rstrip('/')}/{route}", timeout=seconds).status_code
        except requests.exceptions.SSLError:  # it is there, and MLflow may have its certificate
            return
        except requests.RequestException:
            raise ConnectionError(SILENT) from None
        if status in (500, *PROXY_ALONE):
            raise ConnectionError(f"it answers {status}")


def _reach_database(uri: str) -> None:
    def connect() -> None:
        with connection_to(uri):
            pass

    attempt = _started(connect)
    if not wait([attempt], SECONDS_TO_CONNECT).done:
        raise ConnectionError(SILENT)
    if error := attempt.exception():
        raise ConnectionError(str(error)) from None


def reach(uri: str) -> None:
    """Raises ConnectionError unless the store answers within seconds."""
    if is_server(uri):
        _reach_server(uri)
    elif is_database(uri) and not database_of(uri):
        _reach_database(uri)


def while_alive[T](uri: str, work: Callable[[], T]) -> T:
    """Do the work, but wait for it only as long as the store answers."""
    reach(uri)
    future = _started(work)
    while not wait([future], SECONDS_OF_PATIENCE).done:
        reach(uri)
    return future.result()
