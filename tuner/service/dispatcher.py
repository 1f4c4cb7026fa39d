"""Starts the queued jobs, a set number at a time, and notes how they end."""

import logging
import multiprocessing
import shutil
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from tuner.service.child import SECONDS_TO_STOP, STOPPED, run_job
from tuner.service.mirror import mirror
from tuner.service.queue import Queue
from tuner.service.searches import Searches
from tuner.service.settings import Settings
from tuner.service.status import Progress, State

TICK, SECONDS_TO_RETRY = 0.05, 1
MIRRORS = 2  # searches that are copied into MLflow at a time
LOST = 255  # multiprocessing's exit code once the process that it forks from is gone
OUTCOMES: dict[int | None, State] = {
    0: "finished",
    **dict.fromkeys([STOPPED, LOST, -signal.SIGTERM, -signal.SIGINT], "queued"),
}

logger = logging.getLogger(__name__)


class Dispatcher(threading.Thread):
    def __init__(self, settings: Settings, queue: Queue, searches: Searches) -> None:
        super().__init__(name="tuner-dispatcher", daemon=True)
        self._settings, self._queue, self._searches = settings, queue, searches
        self._predictions: set[str] = set()  # among the running
        self._mirrors: dict[str, BaseProcess] = {}
        self._forkserver = multiprocessing.get_context("forkserver")
        self._forkserver.set_forkserver_preload(["tuner.service.warm"])
        self._running: dict[str, BaseProcess] = {}
        self._reasons: dict[str, Connection] = {}  # on which each says why it failed
        self._deadlines: dict[str, float] = {}  # of those that were told to stop
        self._closing = threading.Event()

    def _launch(self, job_id: str) -> None:
        if (order := self._queue.order(job_id)) is None:
            return
        try:
            reason, sender = self._forkserver.Pipe(duplex=False)
            with sender:
                arguments = self._settings, order, sender
                process = self._forkserver.Process(target=run_job, args=arguments)
                process.start()
        except (OSError, EOFError, MemoryError):
            self._queue.end(job_id, "queued", None)
            raise
        self._running[job_id], self._reasons[job_id] = process, reason
        self._predictions |= {job_id} if order.parent else set()

    def _ended(self, job_id: str, code: int | None) -> None:
        told = job_id in self._deadlines
        state = OUTCOMES.get(code, "queued" if told else "failed")
        progress, reason = None, self._reasons[job_id]
        if state == "failed":
            progress = Progress.read(self._settings.folder(job_id))
            progress.error = f"Its process was killed (code {code}), most likely for memory."
            progress.wrong_input = False
            with suppress(EOFError, OSError):
                if reason.poll():
                    progress.error, progress.wrong_input = reason.recv()
        self._queue.end(job_id, state, progress)
        self._deadlines.pop(job_id, None)
        self._predictions.discard(job_id)
        self._reasons.pop(job_id).close()
        self._running.pop(job_id).close()

    def _tick(self) -> None:
        for job_id, process in list(self._running.items()):
            job = self._queue.find(job_id)
            if process.exitcode is not None:
                self._ended(job_id, process.exitcode)
            elif job_id in self._deadlines:
                if time.monotonic() > self._deadlines[job_id]:
                    process.kill()
            elif self._closing.is_set() or not job or job.state != "running":
                self._deadlines[job_id] = time.monotonic() + SECONDS_TO_STOP
                process.terminate()
        for job_id in set(self._queue.deleted()) - self._running.keys():
            shutil.rmtree(self._settings.folder(job_id), ignore_errors=True)
            self._queue.forget(job_id)
        self._queue.save(self._settings.folder)
        if not self._closing.is_set():
            self._start_waiting(predictions=False)
            self._start_waiting(predictions=True)
            self._mirror_searches()

    def _start_waiting(self, predictions: bool) -> None:
        """Predictions have places of their own, so that none waits for a long search."""
        for job_id in self._queue.waiting(self._settings.jobs, predictions):
            busy = [other for other in self._running if (other in self._predictions) == predictions]
            free = len(busy) < self._settings.jobs and job_id not in self._running
            if free and self._queue.move(job_id, ["queued"], "running"):
                self._launch(job_id)

    def _mirror_searches(self) -> None:
        self._mirrors = {key: one for key, one in self._mirrors.items() if one.is_alive()}
        if len(self._mirrors) < MIRRORS and (found := self._searches.next_to_log(self._mirrors)):
            arguments = self._settings.searches / found, self._settings.tracking_uri
            process = self._forkserver.Process(target=mirror, args=arguments, daemon=True)
            process.start()
            self._mirrors[found] = process

    def run(self) -> None:
        failing = False
        while self._running or not self._closing.is_set():
            try:
                self._tick()
                failing = False
            except Exception as error:  # such as a full disk, which may pass
                if not failing:
                    logger.warning(f"Jobs cannot be managed just now: {error}")
                failing = True
                self._closing.wait(SECONDS_TO_RETRY)
            time.sleep(TICK)

    def close(self) -> None:
        """Stop the running jobs. They go on when the service starts again."""
        self._closing.set()
        self.join(2 * SECONDS_TO_STOP)
