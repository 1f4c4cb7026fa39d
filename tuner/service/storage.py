"""What a root holds of uploads, and the removal of old jobs and files."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tuner.service.access import HOMES
from tuner.service.confinement import written_paths
from tuner.service.queue import Queue
from tuner.service.settings import UPLOADS, Settings
from tuner.service.status import State

SECONDS_BETWEEN_SWEEPS = 60.0
GRACE = 3600  # seconds in which a job for an upload may still come, however full the root is

logger = logging.getLogger(__name__)


def upload_folders(home: Path) -> list[Path]:
    """With those of the users below it."""
    found = *home.glob(f"{UPLOADS}/*"), *home.glob(f"{HOMES}/*/{UPLOADS}/*")
    return sorted(folder for folder in found if folder.is_dir() and not folder.is_symlink())


def size_of(folder: Path) -> int:
    size = 0
    for top, _, names in folder.walk():
        for name in names:
            with suppress(OSError):  # a running job may just have replaced it
                size += (top / name).lstat().st_size
    return size


class Needs:
    """The upload folders that the jobs in these states name, or that any job does."""

    def __init__(self, root: Path, queue: Queue, states: Collection[State] = ()) -> None:
        self._patterns = {
            Path(os.path.normpath(root / home / path)).parent
            for home, content in queue.contents(states)
            for path in written_paths(content)
        }

    def __contains__(self, folder: Path) -> bool:
        return folder in self._patterns or any(
            fnmatchcase(str(folder), str(pattern))
            for pattern in self._patterns
            if set(str(pattern)) & set("*?[")
        )


class _Old(NamedTuple):
    since: float
    size: int
    what: str | Path  # a job's id, or a folder of uploads


class Sweeper(threading.Thread):
    """Removes the jobs that have ended, and the uploads that no job names, oldest first."""

    def __init__(self, settings: Settings, queue: Queue) -> None:
        super().__init__(name="tuner-sweeper", daemon=True)
        self._settings, self._queue = settings, queue

    def _jobs(self) -> Iterator[_Old]:
        for job_id, ended, folders in self._queue.ended():
            sizes = (size_of(self._settings.folder(one)) for one in folders)
            yield _Old(ended, sum(sizes) if self._settings.keep_size else 0, job_id)

    def _uploads(self) -> Iterator[_Old]:
        needed = Needs(self._settings.root, self._queue)
        for folder in upload_folders(self._settings.root):
            if folder not in needed:
                yield _Old(folder.stat().st_mtime, size_of(folder), folder)

    def _total(self) -> int:
        root = self._settings.root
        return size_of(root / "jobs") + sum(map(size_of, upload_folders(root)))

    def sweep(self) -> None:
        keep, most, now = self._settings.keep, self._settings.keep_size, time.time()
        excess = self._total() - most if most else 0
        while True:
            for old in sorted([*self._uploads(), *self._jobs()], key=lambda one: one.since):
                may_go = isinstance(old.what, str) or now - old.since > GRACE
                if not ((keep and now - old.since > keep) or (excess > 0 and may_go)):
                    continue
                excess -= old.size
                if isinstance(old.what, Path):
                    shutil.rmtree(old.what, ignore_errors=True)
                elif self._queue.delete(old.what, if_ended=True) and excess > 0:
                    break  # its uploads may now go before a newer job does
            else:
                return

    def run(self) -> None:
        while True:
            try:
                self.sweep()
            except Exception as error:  # such as a full disk, which may pass
                logger.warning(f"Old jobs cannot be removed just now: {error}")
            time.sleep(min(SECONDS_BETWEEN_SWEEPS, (self._settings.keep or 600) / 4))
