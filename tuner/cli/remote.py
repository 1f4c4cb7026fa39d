"""`run` and `resume` with --server."""

import logging
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from tuner._common.errors import InputError, Outage
from tuner.cli.outcome import new_folder
from tuner.cli.progress import watching
from tuner.job.config.schema import Job
from tuner.job.execution import writing_in
from tuner.result.result import Result
from tuner.service.client import Client
from tuner.service.transfer import check_vacant

logger = logging.getLogger(__name__)


def _follow(client: Client, job_id: str) -> None:
    said: set[str] = set()
    with watching() as watch:
        for status in client.follow(job_id):
            for note in status.notes:
                if note not in said:
                    said.add(note)
                    logger.warning(note)
            for title, step in status.steps.items():
                watch(title, step.done, step.total)


def _finish(client: Client, job_id: str, folder: Path) -> Result:
    url = client.connection.url
    print(f"Job {job_id} on {url}", file=sys.stderr)
    try:
        _follow(client, job_id)
        with writing_in(folder):
            return client.result(job_id, folder)
    except (KeyboardInterrupt, Outage) as error:
        if isinstance(error, KeyboardInterrupt):
            client.connection.patience = 0
            with suppress(InputError, Outage):
                error.add_note(f"The job is {client.cancel(job_id).state}.")
        command = "tuner", "resume", job_id, "--server", url, "--out", str(folder)
        error.add_note(f"To go on: {shlex.join(command)}")
        raise


def run_remotely(url: str, job: Job, folder: Path) -> Result:
    check_vacant(folder)
    client = Client(url)
    return _finish(client, client.submit(job), folder)


def resume_remotely(url: str, job_id: str, folder: Path | None) -> Result:
    client = Client(url)
    job = client.status(job_id)
    check_vacant(folder := folder or new_folder(job.name))
    if job.state != "finished":
        client.resume(job.id)
    return _finish(client, job.id, folder)
