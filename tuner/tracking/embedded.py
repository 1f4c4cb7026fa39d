"""Writing to an embedded store's tables, where MLflow's client cannot or takes far too long.

The tables are those of the one MLflow version that pyproject.toml allows.
"""

import sqlite3
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

BESIDE = "tuner.artifacts_beside"  # tags an experiment whose artifacts lie beside the database
PLACES = {
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
    "experiments": ["artifact_location"],
}
LONGEST_VALUE = 6000  # of a parameter, as MLflow cuts it


class EndedRun(NamedTuple):
    name: str
    status: str
    tags: Mapping[str, str]
    params: Mapping[str, Any]
    metrics: Mapping[str, float]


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


def insert_runs(database: Path, experiment: str, runs: Sequence[EndedRun]) -> list[str]:
    """Their ids. This is one transaction, where the client takes five for each run."""
    now, ids = int(time.time() * 1000), [uuid.uuid4().hex for _ in runs]
    with _transaction(database) as connection:
        for run_id, run in zip(ids, runs, strict=True):
            connection.execute(
                "INSERT INTO runs (run_uuid, name, source_type, source_name, entry_point_name, "
                "user_id, status, start_time, end_time, source_version, lifecycle_stage, "
                "artifact_uri, experiment_id) SELECT :id, :name, 'UNKNOWN', '', '', 'unknown', "
                ":status, :now, :now, '', 'active', rtrim(artifact_location, '/') || '/' || :id || "
                "'/artifacts', experiment_id FROM experiments WHERE experiment_id = :experiment",
                run._asdict() | {"id": run_id, "now": now, "experiment": experiment},
            )
            tags = {**run.tags, "mlflow.runName": run.name}
            for table, pairs in ("tags", tags), ("params", run.params):
                connection.executemany(
                    f"INSERT INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)",
                    [(key, str(value)[:LONGEST_VALUE], run_id) for key, value in pairs.items()],
                )
            for table in "metrics", "latest_metrics":
                connection.executemany(
                    f"INSERT INTO {table} (key, value, timestamp, step, is_nan, run_uuid) "
                    "VALUES (?, ?, ?, 0, 0, ?)",
                    [(key, value, now, run_id) for key, value in run.metrics.items()],
                )
    return ids
