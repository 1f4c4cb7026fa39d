"""A study of many fits as one MLflow run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tuner._common.errors import Outage
from tuner.tracking.failure import describe_failure
from tuner.tracking.liveness import while_alive
from tuner.tracking.location import destination_in, resolve_uri
from tuner.tracking.writer import RunWriter, tags_of


def log_study(
    name: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    files: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    experiment: str | None = None,
) -> str:
    """Log one run to MLflow, and return its id.

    Args:
        name: The run's name.
        params: The run's parameters, by name.
        metrics: The run's figures, by name.
        files: Files to store with the run.
        tracking_uri: MLflow's store. By default it is the one that a job would use.
        experiment: The MLflow experiment to log to.
    """
    uri = resolve_uri(tracking_uri)
    destination, addresses = destination_in(uri, experiment), [uri]

    def log() -> str:
        writer = RunWriter(uri, destination)
        run_id = writer.create(name, tags_of("study", name))
        addresses.append(writer.client.get_run(run_id).info.artifact_uri)
        writer.log(run_id, params, [(key, float(value), 0) for key, value in metrics.items()])
        for file in files:
            writer.client.log_artifact(run_id, str(file))
        writer.end(run_id)
        return run_id

    try:
        return while_alive(uri, log)
    except Exception as error:  # each kind of store has its own
        failure = describe_failure(error, *addresses)
    # Outside the handler, so that no traceback shows the library's own words.
    raise Outage(f"MLflow cannot log to {failure}.")
