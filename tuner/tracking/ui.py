"""The MLflow UI, on the store that jobs log to."""

import os
import sqlite3
import sys
from contextlib import suppress
from typing import NoReturn

from tuner._common.addresses import without_passwords
from tuner._common.errors import InputError, Outage
from tuner.tracking.failure import OtherSchema, describe_failure
from tuner.tracking.location import database_of, is_database, is_server


def _check(uri: str) -> None:
    """MLflow's server would migrate the database, or quote its address in a traceback."""
    from tuner.tracking.database import check_schema
    from tuner.tracking.liveness import reach

    try:
        reach(uri)
        check_schema(uri)
    except OtherSchema as error:
        raise InputError(
            f"The UI cannot open {describe_failure(error, uri)}. Run `mlflow ui` from the MLflow "
            "that made it, or give another --tracking-uri."
        ) from None
    except Exception as error:  # each driver has its own
        raise Outage(f"The UI cannot open {describe_failure(error, uri)}.") from None


def _admitting(host: str, port: int, allowed_hosts: str | None) -> dict[str, str]:
    """MLflow checks a request's host, and apart from that the origin of the page that sends it."""
    names = [name.strip() for name in (allowed_hosts or "").split(",") if name.strip()]
    local = [f"{name}:{port}" for name in ("localhost", "127.0.0.1", "[::1]")]
    own = [] if host in ("0.0.0.0", "::") else [f"[{host}]" if ":" in host else host]
    hosts = [form for name in (*names, *own) for form in (name, f"{name}:{port}")]
    # A bare * admits any host, but must not admit the pages of any site.
    pages = [name for name in hosts if not name.startswith("*") or name.startswith("*.")]
    origins = (f"{scheme}://{name}" for name in pages for scheme in ("http", "https"))
    found = {"MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": ",".join(origins)} if pages else {}
    return found | ({"MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(hosts + local)} if names else {})


def serve_ui(uri: str, host: str, port: int, allowed_hosts: str | None) -> NoReturn:
    """Become MLflow's server."""
    shown = without_passwords(uri)
    if is_server(uri):
        raise InputError(f"{shown} is a server with its own UI. Open it in a browser.")
    database = database_of(uri)
    if database and not database.exists():
        raise InputError(
            f"There is no store at {database}. Run a job in this folder first, "
            "or give --tracking-uri."
        )
    if is_database(uri):
        _check(uri)
    elif shown != uri:
        raise InputError(f"{shown} is not a database that MLflow knows. Check --tracking-uri.")
    if database:
        from tuner.tracking.database import follow_move  # which loads MLflow

        with suppress(sqlite3.Error):  # it may be read-only, or still empty
            follow_move(database)
    command = [sys.executable, "-m", "mlflow", "server"]
    # One worker and no job runners: a fifth of the memory, and a third of the wait.
    command += ["--host", host, "--port", str(port), "--workers", "1"]
    # Not as arguments, which every user of the machine can list. No other store is opened.
    stores = dict.fromkeys(["MLFLOW_BACKEND_STORE_URI", "MLFLOW_REGISTRY_STORE_URI"], uri)
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment |= _admitting(host, port, allowed_hosts) | dict(os.environ) | stores
    os.execve(sys.executable, command, environment)
