"""Opening an MLflow store, safely beside other jobs and without touching MLflow's global state."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import count
from pathlib import Path

import requests
from filelock import FileLock
from mlflow import MlflowClient, MlflowException

from tuner.errors import PROXY_ALONE
from tuner.files import replacing
from tuner.tracking.embedded import BESIDE, artifacts_of, follow_move
from tuner.tracking.location import database_of, is_server, sqlite_uri

DEFAULT_EXPERIMENT = "tuner"
CONNECT_SECONDS = 5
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


def reach(uri: str) -> None:
    """Fail at once on a dead or frozen server, where MLflow's client would retry for minutes."""
    if not is_server(uri):
        return
    try:
        answer = requests.get(f"{uri.rstrip('/')}/health", timeout=CONNECT_SECONDS)
    except requests.exceptions.SSLError:  # it is there, and MLflow may have its certificate
        return
    except requests.RequestException:
        raise ConnectionError("it does not answer") from None
    if answer.status_code in PROXY_ALONE:
        raise ConnectionError(f"it answers {answer.status_code}")


def _experiment(client: MlflowClient, name: str, database: Path | None) -> str:
    # A deleted experiment keeps its name, and restoring it would bring its runs back.
    for attempt in count(1):
        own = name if attempt == 1 else f"{name}-{attempt}"
        found = client.get_experiment_by_name(own)
        if found is None:
            try:
                location = artifacts_of(database).as_uri() if database else None
                return client.create_experiment(own, location, KIND | {BESIDE: str(bool(database))})
            except MlflowException:  # another job may have just made it
                if (found := client.get_experiment_by_name(own)) is None:
                    raise
        if found.lifecycle_stage == "active":
            break
    assert found is not None
    return str(found.experiment_id)


def open_store(uri: str, experiment: str | None) -> tuple[MlflowClient, str]:
    """A client, and the id of the experiment to log in. Both are created if need be."""
    database = database_of(uri.partition("?")[0])
    if database:
        database.parent.mkdir(parents=True, exist_ok=True)
    reach(uri)
    with FileLock(f"{database}.lock") if database else nullcontext():
        if database and not database.exists():
            _create(database)
        client = MlflowClient(uri)
        if database:
            follow_move(database)
        name = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
        return client, _experiment(client, name, database)
