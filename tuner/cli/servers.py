"""The commands that start a server: MLflow's UI, or the service."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tuner.cli import options
from tuner.tracking.location import UI_PORT, callers_uri, resolve_uri
from tuner.tracking.ui import serve_ui


def ui(
    port: Annotated[int, Option(min=1, max=65535)] = UI_PORT,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allowed_hosts: Annotated[
        str | None, Option(metavar="A,B", help="Host names by which others may reach it.")
    ] = None,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Serve the MLflow UI on the store that jobs log to."""
    serve_ui(resolve_uri(tracking_uri), host, port, allowed_hosts)


def serve(
    root: Annotated[Path, Option(help="The folder for data and results, which jobs cannot leave.")],
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    jobs: Annotated[int, Option(min=1, help="Jobs at a time, which share the cores.")] = 1,
    memory: Annotated[str, Option(metavar="SIZE", help="For each job's kernel values.")] = "2GB",
    tracking_uri: Annotated[
        str | None, Option(metavar="URI", help="[default: MLFLOW_TRACKING_URI, or ROOT/mlruns/]")
    ] = None,
    max_upload: Annotated[str, Option(metavar="SIZE", help="Of one file.")] = "4GB",
    max_trials: Annotated[int, Option(min=1, help="Of one job.")] = 20_000,
    max_queue: Annotated[int, Option(min=1, help="Jobs that may wait.")] = 1000,
) -> None:
    """Take jobs over HTTP. Clients need the token: TUNER_TOKEN, or else ROOT/token."""
    from tuner.parallel.memory import parse_size
    from tuner.parallel.workers import thread_count
    from tuner.service import app
    from tuner.service.settings import Settings

    root = root.resolve()
    settings = Settings(
        root=root,
        jobs=jobs,
        threads=max(1, thread_count(None) // jobs),
        memory=parse_size(memory),
        tracking_uri=resolve_uri(tracking_uri or callers_uri() or str(root / "mlruns")),
        max_upload=parse_size(max_upload, "--max-upload"),
        max_trials=max_trials,
        max_queue=max_queue,
    )
    app.serve(settings, host, port)
