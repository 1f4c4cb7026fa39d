"""Which store to use, and what the caller has set up. Nothing here waits for MLflow to load."""

import os
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

from tuner._common.addresses import DATABASES, escaped, same_place

SQLITE = "sqlite:///"
THREAD_NAME = "tuner-mlflow"
DEFAULT_EXPERIMENT = "tuner"
DEFAULT_DATABASE = Path("mlruns", "mlflow.db")
UI_PORT, JOBS_VIEW = 5000, "tuner-jobs"
TRAINING_VIEW = {"workflowType": "machine_learning"}  # the UI would open on language models


@cache
def _paths_are_quoted() -> bool:
    """SQLAlchemy 2.0 takes a database's path as it stands, and later ones as part of a URL."""
    return not version("sqlalchemy").startswith("2.0.")


def sqlite_uri(path: Path) -> str:
    name = path.absolute().as_posix()
    return SQLITE + (quote(name, safe="/:") if _paths_are_quoted() else name)


def database_of(uri: str) -> Path | None:
    """The file behind an embedded store."""
    found = re.match(r"sqlite(?:\+pysqlite)?:///(?:file:(?=.*[?&]uri=))?([^?]*)", uri)
    return Path(unquote(found[1]) if _paths_are_quoted() else found[1]) if found else None


def _pinned(uri: str) -> str:
    database = database_of(uri)
    return sqlite_uri(database) if database and "?" not in uri else escaped(uri)


def active_run() -> Any:
    """The calling program's active run, or None."""
    return sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None


def callers_uri() -> str | None:
    """The store that the calling program or the environment has chosen."""
    mlflow = sys.modules.get("mlflow")
    if mlflow and (mlflow.is_tracking_uri_set() or active_run()):
        return _pinned(mlflow.get_tracking_uri())
    return _pinned(os.environ.get("MLFLOW_TRACKING_URI", "")) or None


class Destination(NamedTuple):
    """Where in a store new runs go."""

    experiment: str
    experiment_id: str | None  # which outranks the name
    parent: str | None


def destination_in(uri: str, experiment: str | None) -> Destination:
    """The given experiment, else the caller's. Call it on the thread that has the active run."""
    callers = callers_uri()
    # An id means nothing in another store than the one that it was chosen in.
    shared = same_place(uri, callers) if callers else not database_of(uri)
    parent = active_run() if shared else None
    chosen = parent.info.experiment_id if parent else os.environ.get("MLFLOW_EXPERIMENT_ID")
    return Destination(
        experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT,
        chosen if shared and not experiment else None,
        parent.info.run_id if parent else None,
    )


def without_autologging() -> AbstractContextManager[object]:
    """Keeps a caller's `mlflow.autolog()` from making a run of every fit in a search."""
    if "mlflow" not in sys.modules:
        return nullcontext()
    from mlflow.utils.autologging_utils import disable_autologging

    return disable_autologging()


def is_path(uri: str) -> bool:
    return not re.match(r"\s*[A-Za-z][\w+.-]+:|databricks$", uri)


def resolve_uri(given: str | None) -> str:
    """The given store, else the caller's, else the default. A plain path is an embedded store."""
    if given and is_path(given):
        path = Path(given)
        return sqlite_uri(path if path.suffix == ".db" else path / DEFAULT_DATABASE.name)
    return _pinned((given or "").strip() or callers_uri() or sqlite_uri(DEFAULT_DATABASE))


def remembered_uri(uri: str | None) -> str | None:
    """A job's earlier store, unless that is gone, or the caller has it with its password."""
    database = database_of(uri or "")
    if same_place(callers_uri() or "", uri or "") or (database and not database.parent.is_dir()):
        return None
    return uri


def is_database(uri: str) -> bool:
    return uri.lower().startswith(("sqlite", *DATABASES))


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def view_page(experiment_id: str, key: str) -> str:
    query = urlencode({"viewStateShareKey": key} | TRAINING_VIEW)
    return f"#/experiments/{experiment_id}/runs?{query}"


def ui_links(uri: str, experiment_id: str, run_id: str) -> tuple[str, str]:
    """The run's page and the table of all jobs, on their server or in `tuner ui`."""
    base = uri.rstrip("/") if is_server(uri) else f"http://127.0.0.1:{UI_PORT}"
    run = f"#/experiments/{experiment_id}/runs/{run_id}?{urlencode(TRAINING_VIEW)}"
    return f"{base}/{run}", f"{base}/{view_page(experiment_id, JOBS_VIEW)}"
