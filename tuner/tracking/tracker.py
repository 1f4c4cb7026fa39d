"""Mirrors a job into MLflow from one background thread. No fault there can fail the job."""

import logging
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tuner._common.arrays import plain
from tuner.models.outside.storing import dumped, loaded
from tuner.records.job import Entry, JobRecord, Tracked
from tuner.records.resume import ResumeInfo
from tuner.tracking.failure import describe_failure, how_to_resume
from tuner.tracking.location import THREAD_NAME, destination_in, resolve_uri

if TYPE_CHECKING:
    from tuner.tracking.runs import JobRuns

SECONDS_AFTER_INTERRUPT = 1.0

logger = logging.getLogger(__name__)


class Scoring(NamedTuple):
    """What a search's scores are called in MLflow, and which way they improve."""

    metric: str
    sign: int = 1  # -1 if lower is better


CROSS_VALIDATED = Scoring("cv_score")


class Tracker:
    """Does nothing until it is opened, or once the store has failed."""

    def __init__(self, folder: Path | None = None) -> None:
        """`folder` is the job's, from which what cannot be logged now can be later."""
        self._runs: JobRuns | None = None
        self._tracked: Tracked | None = None
        self._uri, self.folder = "", folder
        self._tasks: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
        self._thread = threading.Thread(target=self._write, name=THREAD_NAME, daemon=True)
        self._status: str | None = "FINISHED"  # that the runs are to end with
        self._steps, self._failed = 0, False

    def open(
        self,
        uri: str | None,
        experiment: str | None,
        name: str,
        params: Mapping[str, Any],
        info: ResumeInfo | None = None,
    ) -> None:
        self._uri = resolve_uri(uri)
        destination = destination_in(self._uri, experiment)
        try:
            from tuner.tracking.liveness import while_alive
            from tuner.tracking.runs import JobRuns

            begin = partial(JobRuns, self._uri, destination, name, info or ResumeInfo())
            self._runs = while_alive(self._uri, begin)
        except Exception as error:
            self._give_up(error)
            return
        self._tracked = self._runs.tracked
        if not self._runs.complete:
            self._thread.start()
            self._submit("describe", params)

    @property
    def tracked(self) -> Tracked | None:
        return self._tracked

    @property
    def failed(self) -> bool:
        return self._failed

    def start_search(self, name: str, params: Mapping[str, Any]) -> None:
        self._submit("start_search", name, params)

    def add_batch(self, entries: Sequence[Entry], scoring: Scoring = CROSS_VALIDATED) -> None:
        for entry in entries:  # one by one, so that an interrupt need not wait for a whole batch
            self._submit("add_trial", entry, scoring)

    def add_best(
        self, name: str, params: Mapping[str, Any], score: float, scoring: Scoring = CROSS_VALIDATED
    ) -> None:
        self._submit("add_best", name, params, score, scoring)

    def add_estimator(self, params: Mapping[str, Any], estimator: Any) -> None:
        """The best model of a lone search."""
        if not self._thread.is_alive():
            return
        try:
            loaded(content := dumped(estimator))
        except Exception as error:
            logger.warning(f"The best model is not logged, since skops cannot store it: {error}")
            return
        names, classes = (getattr(estimator, key, ()) for key in ("feature_names_in_", "classes_"))
        self._submit("add_estimator", params, content, list(names), list(map(plain, classes)))

    def add_result(self, result: JobRecord, folder: Path) -> None:
        fields = JobRecord.model_fields.items()
        saved = {name: getattr(result, name) for name, field in fields if not field.exclude}
        self._submit("add_result", JobRecord.model_construct(**saved), folder)

    def _submit(self, *task: Any) -> None:
        """The name of a method of `JobRuns`, and its arguments."""
        if self._thread.is_alive():
            self._tasks.put(task)

    def _write(self) -> None:
        assert self._runs
        try:
            while (task := self._tasks.get()) and self._status not in ("KILLED", None):
                getattr(self._runs, task[0])(*task[1:])
                self._steps += 1
        except Exception as error:
            self._give_up(error)
            self._status = self._status and "FAILED"
        try:
            if self._status:
                self._runs.end(self._status)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        if self._failed:
            return
        self._failed = True
        artifacts = [self._runs.artifact_uri] if self._runs else []
        failure = describe_failure(error, self._uri, *artifacts)
        remedy = "set a tracking URI to choose another store"
        if self.folder:
            remedy = how_to_resume(error, self._uri, self.folder)
        logger.warning(f"MLflow cannot log to {failure}. The job goes on without it; {remedy}.")

    def _wait(self) -> None:
        """For the writer, as long as it gets on or its server answers."""
        from tuner.tracking.liveness import SECONDS_OF_PATIENCE, reach

        while self._thread.is_alive():
            steps = self._steps
            self._thread.join(SECONDS_OF_PATIENCE)
            try:
                if self._thread.is_alive() and steps == self._steps:
                    reach(self._uri)
            except ConnectionError as error:
                self._give_up(error)
                self._status = None  # it must not end a run that a resumed job has taken up
                return

    def interrupt(self) -> None:
        """Stop logging, and end the runs as killed."""
        self._status = self._status and "KILLED"

    def close(self, status: str) -> None:
        if not self._thread.is_alive():
            return
        self._status = status if self._status == "FINISHED" else self._status
        self._tasks.put(("draw_curves",))
        self._tasks.put(())
        try:
            if self._status != "KILLED":
                self._wait()
        finally:  # Ctrl-C, whether before or during that wait
            self.interrupt()
            self._thread.join(SECONDS_AFTER_INTERRUPT * bool(self._status))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        ending = "FAILED" if kind else "FINISHED"
        self.close("KILLED" if kind and not issubclass(kind, Exception) else ending)
