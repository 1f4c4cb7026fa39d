from typing import Annotated

from typer import Option

from tuner.cli import options
from tuner.tracking.location import UI_PORT, resolve_uri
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
