"""The commands for servers: MLflow's UI, the service and its tokens."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tuner._common.errors import InputError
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
    keep: Annotated[
        str | None, Option(metavar="TIME", help="Then ended jobs and unused uploads go: 30d.")
    ] = None,
    keep_size: Annotated[
        str | None, Option(metavar="SIZE", help="Beyond it, the oldest of those go: 100GB.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="A certificate, for HTTPS.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
) -> None:
    """Take jobs from a browser, Python or HTTP. The first token is TUNER_TOKEN, or ROOT/token."""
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
        keep=None if keep is None else _age(keep),
        keep_size=None if keep_size is None else parse_size(keep_size, "--keep-size"),
    )
    app.serve(settings, host, port, tls_cert, tls_key)


def _age(text: str) -> float:
    """A bare number would be seconds, though it is most likely meant as days."""
    from tuner._common.validation import seconds

    if not (text[-1:].isalpha() and isinstance(age := seconds(text), float) and age > 0):
        raise InputError(f"--keep {text}: write a time with its unit, such as 30d or 12h.")
    return age


def token(
    action: Annotated[Literal["add", "list", "revoke"], Argument()],
    root: Annotated[Path, Option(help="The service's folder.")],
    name: Annotated[str, Argument(help="Whose token it is.")] = "",
    admin: Annotated[bool, Option("--admin", help="It sees everyone's jobs and files.")] = False,
) -> None:
    """Make, list or revoke a service's named tokens. That counts at once, while it runs."""
    from tuner.service.access import Access

    if action == "add":
        root.mkdir(parents=True, exist_ok=True)
        print(Access(root).add(name, admin))
        print(f"That is {name}'s token. It cannot be shown again.", file=sys.stderr)
    elif action == "revoke":
        Access(root).revoke(name)
    else:
        for user, made in Access(root).users():
            print(user.name, "administrator" if user.admin else "user", made, sep="\t")
