"""Opening an MLflow store, safely beside other jobs and without touching MLflow's global state."""

from contextlib import nullcontext
from itertools import count
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient, MlflowException

from tuner.tracking.database import (
    BESIDE,
    artifacts_of,
    check_schema,
    create_store,
    follow_move,
    quietly,
)
from tuner.tracking.location import Destination, database_of, is_database

KIND = {"mlflow.experimentKind": "custom_model_development"}  # so that it opens on its runs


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
    """A store is created if there is none, and migrated only if tuner made it."""
    database = database_of(uri)
    if is_database(uri) and (database is None or database.exists()):
        check_schema(uri)
    if database is None:
        with quietly() if is_database(uri) else nullcontext():
            return MlflowClient(uri)
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"), quietly():
        if not database.exists():
            create_store(database)
        client = MlflowClient(uri)
        follow_move(database)
    return client
