"""Whether a database may be opened. MLflow would migrate one of another version in place."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow import __version__
from mlflow.store.db.utils import create_sqlalchemy_engine

from tuner.tracking.failure import OtherSchema
from tuner.tracking.location import database_of

FIRST_TABLES = {"experiments", "runs", "metrics", "params", "tags"}  # of every version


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
    """Pass a store of this MLflow's schema, or a database that holds no store yet."""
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
    raise OtherSchema(
        f"its schema is that of {age} MLflow than tuner's {__version__}, and it is left as it is "
        "so that its own MLflow can still open it"
    )
