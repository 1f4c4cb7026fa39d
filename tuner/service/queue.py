"""The jobs and their states, in a database that outlives the service."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from tuner.service.access import FIRST, User
from tuner.service.status import ACTIVE, Progress, State, Summary

SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, key TEXT UNIQUE,
    name TEXT, state TEXT, submitted TEXT, content TEXT
);
CREATE TABLE IF NOT EXISTS deleted (id TEXT);  -- whose folders are still to be removed
"""
# Earlier roots lack these, and their jobs are the administrator's.
LATER_COLUMNS = {
    "owner": f"TEXT DEFAULT '{FIRST}'",
    "home": "TEXT DEFAULT ''",
    "parent": "TEXT",
    "changed": "TEXT",
}
# How jobs have ended, until the disk has room to record it. `latest` has those states.
IN_MEMORY = """
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE unsaved (id TEXT PRIMARY KEY, state TEXT, progress TEXT);
CREATE TEMP VIEW latest AS
    SELECT number, id, key, name, coalesce(unsaved.state, jobs.state) AS state, submitted,
        owner, home, parent, content, coalesce(changed, submitted) AS changed
    FROM jobs LEFT JOIN unsaved USING (id);
"""


class Full(Exception):
    pass


class Order(NamedTuple):
    """What a job's process is told."""

    id: str
    home: str  # of whoever submitted it
    parent: str | None  # of a prediction
    content: dict[str, Any]


def _now() -> str:
    return datetime.now(UTC).isoformat()


class Queue:
    def __init__(self, path: Path, most_waiting: int) -> None:
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._lock, self._most = threading.RLock(), most_waiting
        self._db.executescript(SCHEMA)
        present = {row["name"] for row in self._run("PRAGMA table_info(jobs)")}
        for column in (column for column in LATER_COLUMNS if column not in present):
            self._run(f"ALTER TABLE jobs ADD COLUMN {column} {LATER_COLUMNS[column]}")
        self._db.executescript(IN_MEMORY)
        self._run("UPDATE jobs SET state = 'queued' WHERE state = 'running'")

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def _select(self, condition: str, *values: object) -> list[Summary]:
        rows = self._run(
            f"SELECT id, name, state, submitted, owner, parent FROM latest WHERE {condition}",
            *values,
        )
        return [Summary(**row) for row in rows]

    def _check_room(self) -> None:
        if self._run("SELECT count(*) FROM latest WHERE state = 'queued'")[0][0] >= self._most:
            raise Full(f"{self._most:,} jobs are waiting, which is the limit. Try again later.")

    def add(
        self,
        name: str,
        content: dict[str, Any],
        user: User,
        key: str | None,
        parent: str | None = None,
    ) -> Summary:
        """A job whose `key` was seen before is that job."""
        key = key and (key if user.name == FIRST else f"{user.name}\n{key}")
        with self._lock:
            if earlier := self._select("key = ?", key):
                return earlier[0]
            self._check_room()
            values = (job_id := secrets.token_hex(8)), key, name, _now(), json.dumps(content)
            self._run(
                "INSERT INTO jobs (id, key, name, submitted, content, owner, home, parent, state) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued')",
                *(*values, user.name, user.home, parent),
            )
            return self._select("id = ?", job_id)[0]

    def find(self, job_id: str, owner: str | None = None) -> Summary | None:
        return next(
            iter(self._select("id = ? AND owner = coalesce(?, owner)", job_id, owner)), None
        )

    def order(self, job_id: str) -> Order | None:
        for home, parent, content in self._run(
            "SELECT home, parent, content FROM jobs WHERE id = ?", job_id
        ):
            return Order(job_id, home, parent, json.loads(content))
        return None

    def contents(self, states: Collection[State]) -> list[tuple[str, dict[str, Any]]]:
        """With their homes. No states are all."""
        rows = self._run("SELECT home, content, state FROM latest")
        return [
            (home, json.loads(text)) for home, text, state in rows if state in (states or [state])
        ]

    def newest(
        self,
        owner: str | None,
        state: State | None = None,
        limit: int = -1,
        offset: int = 0,
        parent: str | None = None,
    ) -> list[Summary]:
        condition = "owner = coalesce(?, owner) AND state = coalesce(?, state) AND parent IS ?"
        paging = "ORDER BY number DESC LIMIT ? OFFSET ?"
        return self._select(f"{condition} {paging}", owner, state, parent, limit, offset)

    def waiting(self, limit: int, predictions: bool) -> list[str]:
        condition = "state = 'queued' AND (parent NOTNULL) = ? ORDER BY number LIMIT ?"
        return [job.id for job in self._select(condition, predictions, limit)]

    def ended(self) -> list[tuple[str, float, list[str]]]:
        """The jobs that are at rest with all their predictions: since when, and all those ids."""
        rows = self._run(
            "SELECT coalesce(parent, id), max(changed), group_concat(id) FROM latest "
            "GROUP BY 1 HAVING NOT max(state IN ('queued', 'running'))"
        )
        return [(a, datetime.fromisoformat(b).timestamp(), c.split(",")) for a, b, c in rows]

    def delete(self, job_id: str, if_ended: bool = False) -> bool:
        """With its predictions. Their folders go once their processes have ended."""
        with self._lock:
            family = self._select("? IN (id, parent)", job_id)
            if if_ended and any(job.state in ACTIVE for job in family):
                return False
            with self._db:
                self._run("BEGIN")
                for job in family:
                    self._run("INSERT INTO deleted VALUES (?)", job.id)
                    self._run("DELETE FROM jobs WHERE id = ?", job.id)
                    self._run("DELETE FROM unsaved WHERE id = ?", job.id)
            return bool(family)

    def deleted(self) -> list[str]:
        return [row[0] for row in self._run("SELECT id FROM deleted")]

    def forget(self, job_id: str) -> None:
        self._run("DELETE FROM deleted WHERE id = ?", job_id)

    def move(self, job_id: str, before: Collection[State], after: State) -> bool:
        """Change its state, if that is one of `before`."""
        with self._lock:
            if moved := bool((job := self.find(job_id)) and job.state in before):
                self._run(
                    "UPDATE jobs SET state = ?, changed = ? WHERE id = ?", after, _now(), job_id
                )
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
            if (job := self.find(job_id)) and job.state not in ACTIVE:
                self._check_room()
                self.move(job_id, [job.state], "queued")
