"""Opening an MLflow store, safely beside other jobs and without touching MLflow's global state."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient, MlflowException

from tuner._common.files import replacing
from tuner.tracking.embedded import BESIDE, artifacts_of, follow_move
from tuner.tracking.location import Destination, database_of, is_database, sqlite_uri
from tuner.tracking.schema import check_schema

KIND = {"mlflow.experimentKind": "custom_model_development"}  # so that it opens on its runs


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("mlflow")
    before = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(before)


def _create(database: Path) -> None:
    """MLflow does not lock while it builds a schema, so nobody may see a half-built one."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with replacing(database) as scratch, _quiet():
        SqlAlchemyStore(sqlite_uri(scratch), artifacts_of(database).as_uri()).engine.dispose()
        with closing(sqlite3.connect(scratch)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")


def _experiment(client: MlflowClient, name: str, database: Path | None) -> str:
    # A deleted experiment keeps its name, and restoring it would bring its runs back.
    for attempt in count(1):
        numbered = name if attempt == 1 else f"{name}-{attempt}"
        found = client.get_experiment_by_name(numbered)
        if found is None:
            try:
                location = artifacts_of(database).as_uri() if database else None
                tags = KIND | {BESIDE: str(bool(database))}
                return client.create_experiment(numbered, location, tags)
            except MlflowException:  # another job may have just made it
                if (found := client.get_experiment_by_name(numbered)) is None:
                    raise
        if found.lifecycle_stage == "active":
            break
    assert found is not None
    return str(found.experiment_id)


def experiment_in(client: MlflowClient, destination: Destination) -> str:
    """The id of the experiment to log in, which is created if need be."""
    database = database_of(client.tracking_uri)
    return destination.experiment_id or _experiment(client, destination.experiment, database)


def open_store(uri: str) -> MlflowClient:
    """A store is created if there is none, and never migrated."""
    database = database_of(uri)
    if is_database(uri) and (database is None or database.exists()):
        check_schema(uri)
    if database is None:
        return MlflowClient(uri)
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"):
        if not database.exists():
            _create(database)
        client = MlflowClient(uri)
        follow_move(database)
    return client
