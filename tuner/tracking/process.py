"""A tracker in a process of its own, where MLflow's import and client cannot hold up a search."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from tuner.records.job import Tracked
from tuner.tracking.location import database_of, resolve_uri
from tuner.tracking.tracker import Tracker, logger

# Looking for garbage among the libraries' modules would take a quarter of its time.
SERVE = f"import gc; gc.set_threshold(100_000); import {__name__} as writer; writer.serve()"
SECONDS_TO_END = 5  # after Ctrl-C. It needs more than one only while it makes a store

_waiting: list[subprocess.Popen[bytes]] = []


@cache
def start_process() -> None:
    """For the first job, as early as can be, since MLflow takes seconds to load.

    A program that has it loaded already, or runs job after job, is better off with a thread.
    """
    if "mlflow" not in sys.modules and Path(sys.executable).name.startswith("python"):  # not QGIS
        path = os.pathsep.join(folder for folder in sys.path if isinstance(folder, str))
        settings = {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
        with suppress(OSError):  # then a thread does it
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", SERVE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | settings,
                start_new_session=True,  # Ctrl-C reaches it through `close`
            )
            _waiting.append(child)


def tracker_for(folder: Path | None) -> Tracker:
    start_process()
    with suppress(IndexError):
        return _Apart(folder, _waiting.pop())
    return Tracker(folder)


def _send(pipe: IO[bytes], *message: Any) -> None:
    with suppress(OSError):  # the reader notices that the other side has gone
        pipe.write(pickle.dumps(message))
        pipe.flush()


def _received(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


class _Apart(Tracker):
    def __init__(self, folder: Path | None, child: "subprocess.Popen[bytes]") -> None:
        super().__init__(folder)
        self._child, self._sender, self._opened = child, ThreadPoolExecutor(1), threading.Event()

    def open(self, uri: str | None, *arguments: Any) -> None:
        # A job that is stopped before the store is made must not take it for one that has moved.
        if database := database_of(uri := resolve_uri(uri)):
            with suppress(OSError):  # which the process reports
                database.parent.mkdir(parents=True, exist_ok=True)
        self._thread.start()
        self._submit(self.folder, uri, *arguments)

    def _submit(self, *message: Any) -> None:
        assert self._child.stdin
        self._sender.submit(_send, self._child.stdin, *message)

    def _write(self) -> None:
        """Here the thread only listens."""
        assert self._child.stdout
        for (news,) in _received(self._child.stdout):
            if isinstance(news, str):
                logger.warning(news)
            else:
                self._tracked = news
                self._opened.set()
        if self._child.wait() and self._status != "KILLED":
            logger.warning("The process that logs to MLflow died. `tuner resume` logs the rest.")
        self._opened.set()

    @property
    def tracked(self) -> Tracked | None:
        self._opened.wait()
        return self._tracked

    def close(self, status: str) -> None:
        try:
            if status != "KILLED":
                self._submit("close", status)
                self._thread.join()
        finally:  # Ctrl-C, whether before or during that wait
            self._status = "KILLED"
            self._submit("close", "KILLED")
            self._thread.join(SECONDS_TO_END)
            self._child.kill()
            self._thread.join()
            self._sender.submit(self._child.__exit__, None, None, None)
            self._sender.shutdown()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    notes = logging.Handler()
    notes.emit = lambda record: _send(replies, record.getMessage())  # type: ignore[method-assign]
    logger.addHandler(notes)
    logger.propagate, messages = False, _received(sys.stdin.buffer)
    tracker, waiting, opening = Tracker(), SimpleQueue[Any](), threading.Event()

    def listen() -> None:
        for message in messages:
            waiting.put(message)
            if message == ("close", "KILLED"):
                tracker.interrupt()
                if not opening.is_set():  # so there is no run to end
                    break
        os._exit(1)  # the job was killed, and may soon be resumed with these runs

    threading.Thread(target=listen, daemon=True).start()
    with suppress(ImportError):  # which opening reports
        import tuner.tracking.runs  # noqa: F401  while the job reads its data

    tracker.folder, *arguments = waiting.get()
    opening.set()
    tracker.open(*arguments)
    _send(replies, tracker.tracked)
    while (message := waiting.get())[0] != "close":
        tracker._submit(*message)
    tracker.close(message[1])
    os._exit(0)  # unloading MLflow would take another half second
