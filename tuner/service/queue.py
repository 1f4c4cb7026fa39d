"""The jobs and their states, in a database that outlives the service."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tuner.service.status import Progress, State, Summary

SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, key TEXT UNIQUE,
    name TEXT, state TEXT, submitted TEXT, content TEXT
)
"""
# How jobs have ended, until the disk has room to record it. `latest` has those states.
IN_MEMORY = """
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE unsaved (id TEXT PRIMARY KEY, state TEXT, progress TEXT);
CREATE TEMP VIEW latest AS
    SELECT number, id, key, name, coalesce(unsaved.state, jobs.state) AS state, submitted
    FROM jobs LEFT JOIN unsaved USING (id);
"""


class Full(Exception):
    pass


class Queue:
    def __init__(self, path: Path, most_waiting: int) -> None:
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._lock, self._most = threading.RLock(), most_waiting
        self._run(SCHEMA)
        self._db.executescript(IN_MEMORY)
        self._run("UPDATE jobs SET state = 'queued' WHERE state = 'running'")

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def _select(self, condition: str, *values: object) -> list[Summary]:
        rows = self._run(
            f"SELECT id, name, state, submitted FROM latest WHERE {condition}", *values
        )
        return [Summary(**row) for row in rows]

    def _check_room(self) -> None:
        if self._run("SELECT count(*) FROM latest WHERE state = 'queued'")[0][0] >= self._most:
            raise Full(f"{self._most:,} jobs are waiting, which is the limit. Try again later.")

    def add(self, name: str, content: dict[str, Any], key: str | None) -> Summary:
        """A job whose `key` was seen before is that job."""
        with self._lock:
            if earlier := self._select("key = ?", key):
                return earlier[0]
            self._check_room()
            job_id, now = secrets.token_hex(8), datetime.now(UTC).isoformat()
            values = job_id, key, name, "queued", now, json.dumps(content)
            self._run("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
            return self._select("id = ?", job_id)[0]

    def find(self, job_id: str) -> Summary | None:
        return next(iter(self._select("id = ?", job_id)), None)

    def content(self, job_id: str) -> dict[str, Any]:
        return dict(json.loads(self._run("SELECT content FROM jobs WHERE id = ?", job_id)[0][0]))

    def newest(self, state: State | None, limit: int, offset: int) -> list[Summary]:
        condition = "state = coalesce(?, state) ORDER BY number DESC LIMIT ? OFFSET ?"
        return self._select(condition, state, limit, offset)

    def waiting(self, limit: int) -> list[str]:
        return [job.id for job in self._select("state = 'queued' ORDER BY number LIMIT ?", limit)]

    def move(self, job_id: str, before: Collection[State], after: State) -> bool:
        """Change its state, if that is one of `before`."""
        with self._lock:
            if moved := bool((job := self.find(job_id)) and job.state in before):
                self._run("UPDATE jobs SET state = ? WHERE id = ?", after, job_id)
                self._run("DELETE FROM unsaved WHERE id = ?", job_id)
            return moved

    def end(self, job_id: str, state: State, progress: Progress | None) -> None:
        """Note how a running job ended. It shows at once, though it lasts only after `save`."""
        with self._lock:
            if (job := self.find(job_id)) and job.state == "running":
                text = progress.model_dump_json() if progress else None
                self._run("INSERT INTO unsaved VALUES (?, ?, ?)", job_id, state, text)

    def unsaved_progress(self, job_id: str) -> Progress | None:
        rows = self._run("SELECT progress FROM unsaved WHERE id = ? AND progress NOTNULL", job_id)
        return Progress.model_validate_json(rows[0][0]) if rows else None

    def save(self, folder_of: Callable[[str], Path]) -> None:
        with self._lock:
            for job_id, state in self._run("SELECT id, state FROM unsaved"):
                if progress := self.unsaved_progress(job_id):
                    progress.write(folder_of(job_id))
                self.move(job_id, [state], state)

    def requeue(self, job_id: str) -> None:
        with self._lock:
            if (job := self.find(job_id)) and job.state not in ("queued", "running"):
                self._check_room()
                self.move(job_id, [job.state], "queued")
