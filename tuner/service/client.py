"""A service's jobs, from Python."""

import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from pydantic import TypeAdapter

from tuner._common.errors import InputError, Outage
from tuner._common.files import Paths, check_outputs, expand, replacing_all
from tuner.data.table import named_as_table
from tuner.geo.scene.source import NONE
from tuner.job.config.reading import read_job
from tuner.job.config.schema import Job
from tuner.records.job import Entry
from tuner.result.result import Result
from tuner.service.connection import Connection
from tuner.service.status import ACTIVE, State, Status, Summary
from tuner.service.transfer import fetch, send, upload

POLL, PAGE = 0.2, 1000


def _route(job_id: str, more: str = "") -> str:
    return f"/jobs/{quote(job_id, safe='')}/{more}".rstrip("/")


def _as_file(value: Any, folder: str, name: str) -> Any:
    """A data frame as a file, and anything else as it is."""
    if not isinstance(value, pd.DataFrame):
        return value
    try:
        value.rename(columns=str).to_parquet(path := Path(folder, f"{name}.parquet"), index=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"The data frame cannot be sent: {error}") from error
    return path


class Client:
    """Runs jobs on a service that `tuner serve` has started.

    `submit` returns the id that the other methods take. A call waits for a service that restarts.

    Args:
        url: The service's address, such as `"http://127.0.0.1:8000"`.
        token: Your token. By default it is the environment's `TUNER_TOKEN`.
        verify: A certificate to trust, if the service's is self-signed.
    """

    def __init__(
        self, url: str, token: str | None = None, *, verify: str | Path | None = None
    ) -> None:
        self.connection = Connection(url, token, verify)
        self._local: dict[str, str] = {}  # the path here of each file that was sent

    def submit(self, job: Paths | Mapping[str, Any] | pd.DataFrame | Job, **options: Any) -> str:
        """Upload a job's files, queue it, and return its id.

        `job` and the `options` are as for `tuner.run`. A data frame may stand for the training
        table, and for `test`.
        """
        with tempfile.TemporaryDirectory() as folder:
            if not isinstance(job, Job):
                if isinstance(job, Mapping) and isinstance(data := job.get("data"), Mapping):
                    job = {**job, "data": {k: _as_file(v, folder, k) for k, v in data.items()}}
                options = {key: _as_file(value, folder, key) for key, value in options.items()}
                job = read_job(_as_file(job, folder, "train"), **options)
            content, local = send(self.connection, job)
        self._local |= {there: here for there, here in local.items() if not here.startswith(folder)}
        return self.connection.post_once("/jobs", content)

    def jobs(self, state: State | None = None) -> list[Summary]:
        """List the jobs that your token may see, newest first, or only those in one `state`."""
        found: list[Summary] = []
        while page := self._get("/jobs", state=state, offset=len(found)):
            found += map(Summary.model_validate, page)
        return found

    def _get(self, route: str, **query: Any) -> Any:
        return self.connection.call("GET", route, params=query).json()

    def _here(self, text: str) -> str:
        for remote, path in self._local.items():
            text = text.replace(remote, path)
        return text

    def status(self, job_id: str) -> Status:
        """Return the `state`, `steps`, `notes` and any `error` of the job `job_id`."""
        found = Status(**self._get(_route(job_id)))
        found.notes = list(map(self._here, found.notes))
        found.error = found.error and self._here(found.error)
        return found

    def follow(self, job_id: str, timeout: float | None = None) -> Iterator[Status]:
        """Yield the status of the job `job_id` again and again, until it has finished.

        It raises the job's error if that fails, and a TimeoutError after `timeout` seconds.
        """
        began = time.monotonic()
        while (status := self.status(job_id)).state in ACTIVE:
            yield status
            if timeout is not None and time.monotonic() > began + timeout:
                raise TimeoutError(f"The job is still {status.state} after {timeout:g} seconds.")
            time.sleep(POLL)
        yield status
        if status.state != "finished":
            message = status.error or f"The job was {status.state}."
            raise InputError(message) if status.wrong_input else Outage(message)

    def wait(self, job_id: str, timeout: float | None = None) -> Status:
        """Wait until the job `job_id` has finished, and return its status.

        It raises the job's error if that fails, and a TimeoutError after `timeout` seconds.
        """
        return deque(self.follow(job_id, timeout), maxlen=1).pop()

    def trials(self, job_id: str) -> Iterator[Entry]:
        """Yield each trial of the job `job_id`, from the first, until the job has ended."""
        count, read = 0, TypeAdapter(list[Entry]).validate_python
        while True:
            ended = self.status(job_id).state not in ACTIVE
            while page := self._get(_route(job_id, "trials"), offset=count, limit=PAGE):
                count += len(page)
                yield from read(page)
            if ended:
                return
            time.sleep(POLL)

    def cancel(self, job_id: str) -> Status:
        """Stop the job `job_id`, and keep its trials."""
        return Status(**self.connection.call("POST", _route(job_id, "cancel")).json())

    def resume(self, job_id: str) -> Status:
        """Queue the stopped job `job_id` again, to go on from its trials."""
        return Status(**self.connection.call("POST", _route(job_id, "resume")).json())

    def delete(self, job_id: str) -> None:
        """Stop the job `job_id`, and remove its result and predictions from the service."""
        self.status(job_id)  # a 404 below may answer a repeat, so a wrong id must show here
        self.connection.call("DELETE", _route(job_id), allowed=404)

    def result(self, job_id: str, out: str | Path | None = None) -> Result:
        """Wait for the job `job_id`, and fetch its `Result`. `out` is a folder to keep it in."""
        self.wait(job_id)
        if out is not None:
            return fetch(self.connection, _route(job_id, "folder"), Path(out), self._local)
        with tempfile.TemporaryDirectory() as folder:
            found = fetch(self.connection, _route(job_id, "folder"), Path(folder), self._local)
            found.folder = None
        return found

    def predict(
        self, job_id: str, data: Paths | pd.DataFrame | None, out: str | Path, **options: Any
    ) -> list[Path]:
        """Apply the model of the job `job_id` on the service, and return the files' paths.

        `data` is a table, a data frame, a scene, or None for the job's own scene. The files go into
        the folder `out`. The `options` are those of `POST /jobs/ID/predict`.
        """
        with tempfile.TemporaryDirectory() as folder:
            named = {
                key: options[key]
                for key in ("mask", "dates", "aoi")
                if options.get(key, NONE) != NONE
            }
            inputs = [] if data is None else expand(_as_file(data, folder, "table"))
            files = {"input": inputs} | {key: expand(value or ()) for key, value in named.items()}
            for key, paths in files.items():
                sent = [
                    upload(self.connection, p, key == "input" and not named_as_table(p))
                    for p in paths
                ]
                options[key] = next(iter(sent), None) if key == "aoi" else sent
        self.wait(job_id)
        task = self.connection.post_once(_route(job_id, "predict"), options)
        outputs = [Path(out, Path(name).name) for name in self.wait(task).outputs]
        check_outputs(outputs, [path for paths in files.values() for path in paths])
        with replacing_all(outputs) as drafts:
            for draft in drafts:
                with draft.open("wb") as file:
                    self.connection.call("GET", _route(task, f"outputs/{draft.name}"), into=file)
        self.delete(task)
        return outputs
