"""`run` and `resume` with --server."""

import logging
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

from tuner._common.errors import InputError, Outage
from tuner.cli.outcome import new_folder
from tuner.cli.progress import watching
from tuner.job.config.schema import Job
from tuner.job.execution import writing_in
from tuner.result.result import Result
from tuner.service.client import Client, check_vacant, fetch, send

POLL = 0.3

logger = logging.getLogger(__name__)


def _follow(client: Client, job_id: str, local: dict[str, str]) -> None:
    def here(text: str) -> str:
        for remote, path in local.items():
            text = text.replace(remote, path)
        return text

    said: set[str] = set()
    with watching() as watch:
        while True:
            status = client.status(job_id)
            for note in status.notes:
                if note not in said:
                    said.add(note)
                    logger.warning(here(note))
            for title, step in status.steps.items():
                watch(title, step.done, step.total)
            if status.state not in ("queued", "running"):
                break
            time.sleep(POLL)
    if status.state != "finished":
        message = here(status.error or f"The job was {status.state}.")
        raise InputError(message) if status.wrong_input else Outage(message)


def _finish(client: Client, job_id: str, folder: Path, local: dict[str, str]) -> Result:
    print(f"Job {job_id} on {client.url}", file=sys.stderr)
    try:
        _follow(client, job_id, local)
        with writing_in(folder):
            return fetch(client, job_id, folder, local)
    except (KeyboardInterrupt, Outage) as error:
        if isinstance(error, KeyboardInterrupt):
            client.patience = 0
            with suppress(InputError, Outage):
                error.add_note(f"The job is {client.status(job_id, 'cancel').state}.")
        command = "tuner", "resume", job_id, "--server", client.url, "--out", str(folder)
        error.add_note(f"To go on: {shlex.join(command)}")
        raise


def run_remotely(url: str, job: Job, folder: Path) -> Result:
    check_vacant(folder)
    client = Client(url)
    content, local = send(client, job)
    return _finish(client, client.submit(content), folder, local)


def resume_remotely(url: str, job_id: str, folder: Path | None) -> Result:
    client = Client(url)
    job = client.status(job_id)
    check_vacant(folder := folder or new_folder(job.name))
    if job.state != "finished":
        client.status(job.id, "resume")
    return _finish(client, job.id, folder, {})
