"""A study of many fits as one MLflow run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tuner.errors import Outage
from tuner.tracking.ledger import Ledger, tags_of
from tuner.tracking.location import resolve_uri, without_passwords
from tuner.tracking.store import open_store


def log_study(
    name: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    files: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    experiment: str | None = None,
) -> str:
    """Log to the store that a job would use, and return the run's id."""
    uri = resolve_uri(tracking_uri)
    try:
        client, experiment_id = open_store(uri, experiment)
        ledger = Ledger(client, experiment_id)
        run_id = ledger.create(name, tags_of("study", name))
        ledger.log(run_id, params, [(key, float(value), 0) for key, value in metrics.items()])
        for file in files:
            client.log_artifact(run_id, str(file))
        client.set_terminated(run_id)
    except Exception as error:  # each kind of store has its own
        raise Outage(without_passwords(f"MLflow cannot log to {uri}: {error}")) from error
    return run_id
