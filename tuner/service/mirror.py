"""A hosted search's journal, copied into MLflow by a process of its own.

MLflow takes many times longer to log a trial than the service does to take one.
"""

import json
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from tuner._common.errors import InputError
from tuner.objective.folder import SEARCH
from tuner.objective.tracked import log_best, open_tracker, scoring_of
from tuner.records.files import LOCK, TRIALS
from tuner.records.job import Entry
from tuner.records.resume import ResumeInfo
from tuner.service.child import stop_with_the_service
from tuner.service.lines import Lines
from tuner.service.searches import ENDED, LOGGED, Stored
from tuner.tracking.tracker import Tracker

TICK, IDLE, LONGEST = 0.5, 10.0, 120.0  # seconds. After either of the latter, another has its turn


def _follow(folder: Path, uri: str) -> None:
    request, inner = Stored.read(folder).request, folder / "search"
    plan, key = request.plan(), json.loads((inner / SEARCH).read_bytes())["key"]
    with Tracker() as tracker:
        open_tracker(tracker, plan, request.name, uri, None, ResumeInfo(key=key, used=True))
        journal, parse = Lines(inner / TRIALS), TypeAdapter(Entry).validate_json
        entries: list[Entry] = []
        began = news = time.monotonic()
        while True:
            ended = (folder / ENDED).exists()
            entries += (new := list(map(parse, journal.read(len(entries)))))
            tracker.add_batch(new, scoring_of(plan))
            now = time.monotonic()
            news = now if new else news
            if ended:
                break
            if now > min(news + IDLE, began + LONGEST):
                tracker.close("RUNNING")
                return
            time.sleep(TICK)
        scored = (
            entry for entry in sorted(entries, key=lambda e: e.batch) if entry.score is not None
        )
        if best := max(scored, key=lambda entry: plan.sign * (entry.score or 0), default=None):
            log_best(tracker, plan, best)
    if not tracker.failed:
        (folder / LOGGED).touch()


def mirror(folder: Path, uri: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service
    os.nice(10)
    threading.Thread(target=stop_with_the_service, daemon=True).start()
    # The search may be deleted at any time, and an earlier service's process may not have ended.
    with suppress(OSError, InputError, ValidationError):
        if folder.is_dir():
            with FileLock(folder / LOCK):
                _follow(folder, uri)
    os._exit(0)
