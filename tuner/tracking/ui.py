"""The MLflow UI, on the store that jobs log to."""

import os
import sqlite3
import sys
from contextlib import suppress
from typing import NoReturn

from tuner.errors import InputError
from tuner.tracking.embedded import follow_move
from tuner.tracking.location import database_of, is_server, without_passwords


def serve_ui(uri: str, host: str, port: int, allowed_hosts: str | None) -> NoReturn:
    """Become MLflow's server."""
    if is_server(uri):
        raise InputError(
            f"{without_passwords(uri)} is a server with its own UI. Open it in a browser."
        )
    database = database_of(uri)
    if database and not database.exists():
        raise InputError(
            f"There is no store at {database}. Run a job in this folder first, "
            "or give --tracking-uri."
        )
    if database:
        with suppress(sqlite3.Error):  # MLflow says best what is wrong with a store
            follow_move(database)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri]
    # One worker and no job runners: a fifth of the memory, and a third of the wait.
    command += ["--host", host, "--port", str(port), "--workers", "1"]
    command += ["--allowed-hosts", allowed_hosts] if allowed_hosts else []
    os.execve(
        sys.executable, command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    )
