"""Mirrors a job into MLflow from one background thread. No fault there can fail the job."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from queue import SimpleQueue
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from tuner.data.samples import Samples
from tuner.result.record import Entry, Result, Tracked
from tuner.tracking.location import resolve_uri, without_passwords

if TYPE_CHECKING:
    from tuner.tracking.runs import JobRuns

SECONDS_AFTER_INTERRUPT = 1.0

logger = logging.getLogger(__name__)


class Tracker:
    """Does nothing until it is opened, or once the store has failed."""

    def __init__(self) -> None:
        self._runs: JobRuns | None = None
        self._uri = ""
        self._tasks: SimpleQueue[Callable[[JobRuns], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="tuner-mlflow", daemon=True)
        self._status = "FINISHED"

    def open(
        self, uri: str | None, experiment: str | None, name: str, params: Mapping[str, Any]
    ) -> None:
        self._uri = resolve_uri(uri)
        from tuner.tracking.runs import JobRuns

        try:
            self._runs = JobRuns(self._uri, experiment, name)
        except Exception as error:
            self._give_up(error)
            return
        self._thread.start()
        self._submit(lambda runs: runs.describe(params))

    @property
    def tracked(self) -> Tracked | None:
        return self._runs.tracked if self._runs else None

    def add_data(self, samples: Samples, context: str) -> None:
        self._submit(lambda runs: runs.add_data(samples, context))

    def start_search(self, name: str, params: Mapping[str, Any]) -> None:
        self._submit(lambda runs: runs.start_search(name, params))

    def add_batch(self, entries: Sequence[Entry]) -> None:
        def add(runs: "JobRuns") -> None:
            for entry in entries:
                if self._status != "KILLED":
                    runs.add_trial(entry)
            runs.draw_curves(entries[0].search)

        self._submit(add)

    def add_best(self, name: str, params: Mapping[str, Any], score: float) -> None:
        self._submit(lambda runs: runs.add_best(name, params, score))

    def add_result(self, result: Result, folder: Path) -> None:
        self._submit(lambda runs: runs.add_result(result, folder))

    def _submit(self, task: Callable[["JobRuns"], None]) -> None:
        if self._thread.is_alive():
            self._tasks.put(task)

    def _write(self) -> None:
        assert self._runs
        try:
            try:
                while (task := self._tasks.get()) and self._status != "KILLED":
                    task(self._runs)
            except Exception as error:
                self._give_up(error)
                self._status = "FAILED"
            self._runs.end(self._status)
        except Exception as error:
            if self._status != "FAILED":
                self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        cause = (str(error).splitlines() or [repr(error)])[0]
        logger.warning(
            without_passwords(
                f"MLflow cannot log to {self._uri} ({cause}). The job goes on without it; "
                "--tracking-uri chooses another store."
            )
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._thread.is_alive():
            return
        if kind is not None:
            self._status = "FAILED" if issubclass(kind, Exception) else "KILLED"
        self._tasks.put(None)
        try:
            if self._status != "KILLED":
                self._thread.join()
        finally:  # Ctrl-C, whether before or during that wait
            self._status = "KILLED"
            self._thread.join(SECONDS_AFTER_INTERRUPT)
