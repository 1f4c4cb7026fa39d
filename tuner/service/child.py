"""One job in a process of its own."""

import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from filelock import FileLock

from tuner._common.errors import InputError, Outage, outages
from tuner.job.data import read_data
from tuner.job.execution import check_unchanged, execute, resume, with_earlier_cap
from tuner.job.pipeline import prepare
from tuner.parallel.memory import affordable
from tuner.records.files import RESULT
from tuner.records.resume import ResumeInfo
from tuner.result.folder import is_unfinished
from tuner.service.confinement import admit, check_size, shown_from, without_exceptions_to_the_proxy
from tuner.service.prediction import predict
from tuner.service.queue import Order
from tuner.service.settings import Settings
from tuner.service.status import Progress, Tally

FAILED, STOPPED = 1, 130
SECONDS_BETWEEN_REPORTS, SECONDS_TO_STOP = 0.2, 5
LONGEST_REASON = 3000  # characters, which a pipe holds until the process has ended


class _Reporter(logging.Handler):
    def __init__(self, settings: Settings, order: Order) -> None:
        super().__init__()
        self._homes, self._folder = (
            (settings.root / order.home, settings.root),
            settings.folder(order.id),
        )
        self.progress, self._written = Progress(), 0.0

    def text(self, message: object) -> str:
        return shown_from(self._homes[1], shown_from(self._homes[0], message))

    def write(self) -> None:
        self._written = time.monotonic()
        with suppress(InputError, Outage):  # a full disk is for the job itself to report
            self.progress.write(self._folder)

    def emit(self, record: logging.LogRecord) -> None:
        self.progress.notes.append(self.text(record.getMessage()))
        self.write()

    def watch(self, title: str, done: float, total: int) -> None:
        self.progress.steps[title] = Tally(done=round(done), total=total)
        if time.monotonic() > self._written + SECONDS_BETWEEN_REPORTS:
            self.write()


def stop_with_the_service() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SECONDS_TO_STOP)
    os._exit(STOPPED)


def _work(settings: Settings, order: Order, reporter: _Reporter) -> None:
    out, home, content = settings.result(order.id), settings.root / order.home, order.content
    if order.parent:
        places = settings.result(order.parent), home, settings.outputs(order.id)
        with without_exceptions_to_the_proxy():
            predict(content, *places, settings.threads, reporter.watch)
        return
    if (out / RESULT).exists():
        resume(out, tracking=content.get("tracking", True), tracking_uri=settings.tracking_uri)
        return
    began, memory = time.perf_counter(), affordable(settings.memory, settings.jobs)
    fixed = {"workers": settings.threads, "memory": memory, "out": out}
    fixed["tracking_uri"] = settings.tracking_uri
    if is_unfinished(out) and (begun := ResumeInfo.read(out)) and "vote" not in begun.terms:
        content = content | {"plain": True}  # which was the default job before format 3
    job = with_earlier_cap(admit(content, settings, home).model_copy(update=fixed))
    with without_exceptions_to_the_proxy():
        prepared = prepare(job, read_data(job, reporter.watch))
    check_size(job, prepared.plan.budget, settings)
    if is_unfinished(out):
        check_unchanged(out, prepared)
    execute(prepared, reporter.watch, began)


def run_job(settings: Settings, order: Order, reason: Connection) -> None:
    """A failure is told through `reason`, as it may be that nothing can be written."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reporter, status = _Reporter(settings, order), 0
    logging.getLogger("tuner").addHandler(reporter)
    try:
        with outages("The job cannot go on"):
            threading.Thread(target=stop_with_the_service, daemon=True).start()
            # The process of an earlier service may not have ended yet.
            with FileLock(settings.folder(order.id) / ".lock"):
                reporter.write()
                _work(settings, order, reporter)
    except KeyboardInterrupt:
        os._exit(STOPPED)
    except Exception as error:
        status, known = FAILED, isinstance(error, InputError | Outage)
        text = reporter.text(error if known else repr(error))
        with suppress(OSError):  # the service may be gone, or its log be on the full disk
            reason.send((text[:LONGEST_REASON], isinstance(error, InputError)))
            if not known:
                traceback.print_exc()
    reporter.write()
    os._exit(status)
