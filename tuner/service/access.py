"""Who may use a service: named tokens, and the sign-ins of its page. Only their hashes are kept."""

import hashlib
import re
import secrets
import sqlite3
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tuner._common.errors import InputError, unknown

FIRST, HOMES = "admin", "users"  # the name of the service's own token; and others' folders
NAME = re.compile(r"[a-z0-9][a-z0-9_.@-]{0,63}")
SESSION_SECONDS = 30 * 86_400
SCHEMA = """
CREATE TABLE IF NOT EXISTS tokens (name TEXT PRIMARY KEY, hash TEXT UNIQUE, admin INT, made TEXT);
CREATE TABLE IF NOT EXISTS sessions (hash TEXT PRIMARY KEY, name TEXT, proof TEXT, until REAL);
"""


class User(NamedTuple):
    name: str
    admin: bool

    @property
    def home(self) -> str:
        """Below the root: the folder from which the user's paths start, and cannot leave."""
        return "" if self.admin else f"{HOMES}/{self.name}"

    @property
    def limit(self) -> str | None:
        """The one owner whose things the user sees, or None for all."""
        return None if self.admin else self.name


def _hash(secret: str) -> str:
    """No slow hash is needed, as all that is stored was drawn at random from 2^256."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Access:
    """It asks its database each time, so a token that is revoked stops working at once."""

    def __init__(self, root: Path, first_token: str | None = None) -> None:
        try:
            (path := root / "access.db").touch(0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._db.executescript(SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{path} cannot be opened ({error}). Check --root.") from error
        self._lock, self._first = threading.Lock(), first_token and _hash(first_token)

    def _run(self, statement: str, *values: object) -> list[tuple[str, ...]]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def add(self, name: str, admin: bool) -> str:
        if not NAME.fullmatch(name) or name == FIRST:
            raise InputError(
                f"{name!r} cannot name a token. Use small letters, digits and _ . @ -, "
                f"but not {FIRST!r}."
            )
        token, now = secrets.token_urlsafe(32), datetime.now(UTC).date().isoformat()
        try:
            self._run("INSERT INTO tokens VALUES (?, ?, ?, ?)", name, _hash(token), admin, now)
        except sqlite3.IntegrityError:
            raise InputError(f"{name} has a token. To replace it, revoke it first.") from None
        return token

    def revoke(self, name: str) -> None:
        if not self._run("DELETE FROM tokens WHERE name = ? RETURNING name", name):
            raise unknown("token", name, (user.name for user, _ in self.users()))

    def users(self) -> list[tuple[User, str]]:
        """With the day on which each one's token was made."""
        rows = self._run("SELECT name, admin, made FROM tokens ORDER BY name")
        return [(User(name, bool(admin)), made) for name, admin, made in rows]

    def _holder(self, hashed: str) -> User | None:
        if self._first and secrets.compare_digest(hashed, self._first):
            return User(FIRST, True)
        rows = self._run("SELECT name, admin FROM tokens WHERE hash = ?", hashed)
        return User(rows[0][0], bool(rows[0][1])) if rows else None

    def by_token(self, token: str) -> User | None:
        return self._holder(_hash(token.strip()))

    def sign_in(self, token: str) -> str | None:
        """A secret that stands for the token, and ends with it."""
        if not (user := self.by_token(token)):
            return None
        session, now = secrets.token_urlsafe(32), time.time()
        values = _hash(session), user.name, _hash(session + _hash(token.strip()))
        self._run("DELETE FROM sessions WHERE until < ?", now)
        self._run("INSERT INTO sessions VALUES (?, ?, ?, ?)", *values, now + SESSION_SECONDS)
        return session

    def sign_out(self, session: str) -> None:
        self._run("DELETE FROM sessions WHERE hash = ?", _hash(session))

    def by_session(self, session: str) -> User | None:
        query = "SELECT name, proof, tokens.hash FROM sessions LEFT JOIN tokens USING (name)"
        found = self._run(
            f"{query} WHERE sessions.hash = ? AND until > ?", _hash(session), time.time()
        )
        for name, proof, hashed in found:
            if (current := self._first if name == FIRST else hashed) and proof == _hash(
                session + current
            ):
                return self._holder(current)
        return None
