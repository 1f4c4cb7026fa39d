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
    port: Annotated[
        int, Option(min=1, max=65535, metavar="PORT", help="The port to listen on.")
    ] = UI_PORT,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    allowed_hosts: Annotated[
        str | None,
        Option(metavar="A,B", help="The host names by which other machines may reach the UI."),
    ] = None,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Serve MLflow's UI, to browse the jobs that were logged."""
    serve_ui(resolve_uri(tracking_uri), host, port, allowed_hosts)


def serve(
    root: Annotated[
        Path,
        Option(
            metavar="FOLDER",
            help="The folder for uploads and results. Jobs can read nothing outside it.",
        ),
    ],
    port: Annotated[
        int, Option(min=1, max=65535, metavar="PORT", help="The port to listen on.")
    ] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    jobs: Annotated[
        int,
        Option(
            min=1, metavar="N", help="The number of jobs that run at a time. They share the cores."
        ),
    ] = 1,
    memory: Annotated[
        str, Option(metavar="SIZE", help="The memory in which each job keeps kernel values.")
    ] = "2GB",
    tracking_uri: Annotated[
        str | None,
        Option(
            metavar="URI",
            help="MLflow's store, as an address or a folder.  [default: MLFLOW_TRACKING_URI, "
            "or ROOT/mlruns/]",
        ),
    ] = None,
    max_upload: Annotated[
        str, Option(metavar="SIZE", help="The largest file that may be uploaded.")
    ] = "4GB",
    max_trials: Annotated[
        int, Option(min=1, metavar="N", help="The most trials that one job may ask for.")
    ] = 20_000,
    max_queue: Annotated[
        int, Option(min=1, metavar="N", help="The most jobs that may wait for their turn.")
    ] = 1000,
    keep: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="Remove ended jobs and unused uploads after this time, such as 30d.  "
            "[default: keep them]",
        ),
    ] = None,
    keep_size: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Remove the oldest ended jobs and unused uploads while the total is over this "
            "size, such as 100GB.",
        ),
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="Serve HTTPS with this certificate.")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(metavar="FILE", help="The private key of --tls-cert.")
    ] = None,
) -> None:
    """Run a service that takes jobs from a browser, from Python or over HTTP.

    Its first token is TUNER_TOKEN, or else one that it writes to ROOT/token.
    """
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
    action: Annotated[
        Literal["add", "list", "revoke"],
        Argument(help="Whether to add a token, list the tokens' names, or revoke a token."),
    ],
    root: Annotated[
        Path, Option(metavar="FOLDER", help="The service's folder, as given to `tuner serve`.")
    ],
    name: Annotated[str, Argument(help="The name of the person whose token it is.")] = "",
    admin: Annotated[
        bool, Option("--admin", help="Let the new token see everyone's jobs and files.")
    ] = False,
) -> None:
    """Add, list or revoke a service's tokens. A running service follows at once."""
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
