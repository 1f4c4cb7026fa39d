"""An embedded store that was copied or moved. MLflow keeps its artifacts' paths as absolute."""

import sqlite3
from contextlib import closing
from pathlib import Path

BESIDE = "tuner.artifacts_beside"  # tags an experiment whose artifacts lie beside the database
COLUMNS = {
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
    "experiments": ["artifact_location"],
}


def artifacts_of(database: Path) -> Path:
    return database.parent / "artifacts"


def follow_move(database: Path) -> None:
    """Point the store at the artifacts that came with it."""
    new = artifacts_of(database).as_uri()
    if not artifacts_of(database).is_dir():
        return
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        places = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
            "USING (experiment_id) WHERE key = ? AND value = 'True' AND artifact_location != ?",
            (BESIDE, new),
        ).fetchall()
        for (old,) in places:
            for table, columns in COLUMNS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": new},
                    )
