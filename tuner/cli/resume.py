from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner.cli import options
from tuner.cli.progress import watching


def resume(
    result: Annotated[Path, Argument(help="A job's result folder, or with --server its id.")],
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    tracking: options.Tracking = None,
    tracking_uri: options.TrackingUri = None,
    server: options.Server = None,
    out: Annotated[Path | None, Option(help="With --server, the folder to fetch it into.")] = None,
    json: options.Json = False,
) -> None:
    """Finish a job that was stopped, and log whatever MLflow lacks of it."""
    given = {key: value for key, value in locals().items() if value is not None}
    given = {key: given[key] for key in given.keys() - {"result", "server", "out", "json"}}
    if given if server else out:
        raise InputError("--out is for a job on a --server, and no other option is.")

    from tuner.cli.outcome import present, resumable
    from tuner.job import resuming

    if server:
        from tuner.cli.remote import resume_remotely

        return present(resume_remotely(server, str(result), out), json, on_server=True)
    with resumable(result), watching() as watch:
        found = resuming.resume(result, watch=watch, **given)
    return present(found, json)
