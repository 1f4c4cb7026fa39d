"""The one file that reaches past MLflow's public interface, to its database.

The client migrates any store that it opens, does not lock while it makes one, and cannot correct
the absolute paths in one that was moved. Each of these would cost users their runs. The tests run
this file on the oldest and the newest MLflow that tuner supports.
"""

import logging
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow import __version__
from mlflow.store.db.utils import create_sqlalchemy_engine
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy.exc import DatabaseError

from tuner._common.files import replacing, scratch_folder
from tuner.tracking.failure import OtherSchema
from tuner.tracking.location import database_of, sqlite_uri

FIRST_TABLES = {"experiments", "runs", "metrics", "params", "tags"}  # of every version
BESIDE = "tuner.artifacts_beside"  # tags an experiment whose artifacts lie beside the database
PLACES = {
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
    "experiments": ["artifact_location"],
}

_changing_logging = threading.Lock()
# What each open `quietly` found. Several threads may overlap, and the first has the program's own.
_logging_before: list[tuple[list[logging.Handler], int, int]] = []


@cache
def migrations() -> ScriptDirectory:
    return ScriptDirectory(str(files("mlflow.store.db_migrations")))


@contextmanager
def connection_to(uri: str) -> Iterator[sqlalchemy.Connection]:
    """One attempt, where MLflow's client makes ten in two minutes."""
    database = database_of(uri)
    if database and Path(f"{database}-wal").exists():
        # Closing a writable connection would move that log's changes into the file.
        address = f"{database.absolute().as_uri()}?mode=ro"
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(address, timeout=20, uri=True)
        )
    else:
        engine = create_sqlalchemy_engine(uri)
    try:
        with engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()


def check_schema(uri: str) -> None:
    """Pass a store of this MLflow's schema, an older one of ours, or an empty database."""
    with connection_to(uri) as connection:
        revisions = MigrationContext.configure(connection).get_current_heads()
        tables = FIRST_TABLES.intersection(sqlalchemy.inspect(connection).get_table_names())
    if not (revisions or tables):
        return
    if tables != FIRST_TABLES:
        raise OtherSchema("it is another program's database, and is left as it is")
    if list(revisions) == migrations().get_heads():
        return
    known = {script.revision for script in migrations().walk_revisions()}
    age = "an older" if known.issuperset(revisions) else "a newer"
    if age == "an older" and (database := database_of(uri)) and _is_ours(database):
        _migrate(database)
        return
    raise OtherSchema(
        f"its schema is that of {age} MLflow than tuner's {__version__}, and it is left as it is "
        "so that its own MLflow can still open it"
    )


def artifacts_of(database: Path) -> Path:
    return database.parent / "artifacts"


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    uri = f"{database.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, timeout=20, uri=True)) as connection, connection:
        yield connection


def follow_move(database: Path) -> None:
    """Point a copied or moved store at the artifacts that came with it. Its paths are absolute."""
    new = artifacts_of(database).as_uri()
    if not artifacts_of(database).is_dir():
        return
    with _transaction(database) as connection:
        places = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
            "USING (experiment_id) WHERE key = ? AND value = 'True' AND artifact_location != ?",
            (BESIDE, new),
        ).fetchall()
        for (old,) in places:
            for table, columns in PLACES.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": new},
                    )


@contextmanager
def quietly() -> Iterator[None]:
    """Without MLflow's chatter. An older one also replaces the program's logging set-up."""
    root = logging.getLogger()
    with _changing_logging:
        _logging_before.append(([*root.handlers], root.level, root.manager.disable))
        logging.disable(max(logging.INFO, root.manager.disable))
    try:
        yield
    finally:
        with _changing_logging:
            root.handlers, level, disabled = _logging_before.pop()
            root.setLevel(level)
            logging.disable(disabled)


def create_store(database: Path) -> None:
    """MLflow does not lock while it builds a schema, so nobody may see a half-built one."""
    with replacing(database) as scratch:
        SqlAlchemyStore(sqlite_uri(scratch), artifacts_of(database).as_uri()).engine.dispose()
        with closing(sqlite3.connect(scratch)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")


def _is_ours(database: Path) -> bool:
    """`create_store` keeps the default experiment's files below those of tuner's, which is next."""
    query = sqlalchemy.text(
        "SELECT 1 FROM experiments AS first JOIN experiment_tags USING (experiment_id), "
        "experiments AS zeroth WHERE first.experiment_id = 1 AND zeroth.experiment_id = 0 AND "
        "key = :tag AND zeroth.artifact_location LIKE '%/artifacts/0'"
    )
    with connection_to(sqlite_uri(database)) as connection, suppress(DatabaseError):
        return bool(connection.execute(query, {"tag": BESIDE}).first())
    return False


def _migrate(database: Path) -> None:
    """On a copy, since a migration that stops halfway would leave no store at all."""
    with FileLock(f"{database}.lock"), scratch_folder(database.parent) as folder:
        copy = folder / database.name
        with _transaction(database) as store, closing(sqlite3.connect(copy)) as draft:
            store.backup(draft)
            command = [sys.executable, "-Pm", "mlflow", "db", "upgrade", sqlite_uri(copy)]
            if subprocess.run(command, capture_output=True).returncode:
                raise OtherSchema("`mlflow db upgrade` fails on it, and it is left as it is")
            draft.backup(store)


def preload() -> None:
    """What MLflow would import only as a job logs."""
    import_module("mlflow.store.model_registry.sqlalchemy_store")
    migrations().get_heads()
