"""Sending a job and its files to a service, and fetching its result."""

import hashlib
import json
import os
import secrets
import tempfile
import zipfile
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import requests
import tenacity
import yaml

from tuner._common.addresses import without_passwords
from tuner._common.errors import PROXY_ALONE, InputError, Outage
from tuner._common.files import existing, replacing, split_part
from tuner.geo.products.kinds import is_stac
from tuner.geo.products.metadata import metadata_files, product_name
from tuner.job.config.reading import IMAGES
from tuner.job.config.schema import Job, job_yaml
from tuner.records.files import JOB, RESULT
from tuner.result.folder import load
from tuner.result.result import Result
from tuner.service.settings import TOKEN_VARIABLE, UPLOADS
from tuner.service.status import Status

SECONDS_TO_ANSWER, SECONDS_OF_SILENCE, CHUNK = 60, 120, 2**20

WORLD_FILES = (".tfw", ".pgw", ".jgw", ".j2w", ".wld")
SIDECARS = (".hdr", ".aux.xml", ".aux", ".msk", ".vat.dbf", ".vat.cpg")
COMPANIONS = (".shx", ".dbf", ".prj", ".cpg", *SIDECARS, *WORLD_FILES)


class Client:
    """A service's routes as calls, which outlast its restart."""

    def __init__(self, url: str) -> None:
        # The token is all that signs a request, so a password here has no use.
        self.url = without_passwords(url if "://" in url else f"http://{url}").rstrip("/")
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (token and token.isprintable()):
            raise InputError(f"Set {TOKEN_VARIABLE} to the service's token.")

        def sign(request: Any) -> Any:  # a plain header would give way to ~/.netrc
            request.headers["Authorization"] = f"Bearer {token}".encode()
            return request

        self.patience = SECONDS_OF_SILENCE
        self._session = requests.Session()
        self._session.auth = sign
        try:
            self._session.get(f"{self.url}/health", timeout=10).raise_for_status()
        except requests.RequestException as error:
            raise InputError(f"No service answers at {self.url}. Check --server.") from error

    def _call(
        self,
        method: str,
        path: str,
        body: Path | None = None,
        into: IO[bytes] | None = None,
        allowed: int | None = None,
        **options: Any,
    ) -> requests.Response:
        """Every route may be asked twice, so a lost answer is asked for again."""
        options |= {"timeout": SECONDS_TO_ANSWER, "allow_redirects": False, "stream": bool(into)}

        def attempt() -> requests.Response:
            with body.open("rb") if body else nullcontext() as data:
                answer = self._session.request(method, self.url + path, data=data, **options)
            if answer.status_code in PROXY_ALONE:
                raise requests.ConnectionError
            if into and answer.ok:
                into.seek(0)
                into.truncate()
                into.writelines(answer.iter_content(CHUNK))
            return answer

        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(requests.RequestException),
            wait=tenacity.wait_fixed(0.5),
            # A long upload that breaks off is tried again too.
            stop=tenacity.stop_after_delay(self.patience) & tenacity.stop_after_attempt(2),
        )
        try:
            answer = attempts(attempt)
        except tenacity.RetryError as error:
            raise Outage(f"The service at {self.url} no longer answers.") from error
        if answer.status_code < 300 or answer.status_code == allowed:
            return answer
        if answer.status_code == 401:
            raise InputError(f"{self.url} refuses the token. Check {TOKEN_VARIABLE}.")
        if answer.status_code < 500 and "json" in answer.headers.get("content-type", ""):
            raise InputError(str(answer.json().get("detail")))
        raise Outage(f"The service at {self.url} answers {answer.status_code} {answer.reason}.")

    def upload(self, file: Path, folder: str) -> str:
        """Its path on the server. `folder` must tell it from other files of its name."""
        path = f"/files/{folder}/{quote(file.name, safe='')}"
        if not self._call("GET", path, allowed=404).ok:
            self._call("PUT", path, body=file)
        return f"{UPLOADS}/{folder}/{file.name}"

    def submit(self, content: dict[str, Any]) -> str:
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        return str(self._call("POST", "/jobs", json=content, headers=headers).json()["id"])

    def status(self, job_id: str, action: str = "") -> Status:
        """After the `action`, which is cancel or resume, if there is one."""
        path = f"/jobs/{quote(job_id, safe='')}/{action}".rstrip("/")
        return Status.model_validate_json(self._call("POST" if action else "GET", path).content)

    def download(self, job_id: str, into: IO[bytes]) -> None:
        self._call("GET", f"/jobs/{quote(job_id, safe='')}/folder", into=into)


def _upload(client: Client, path: Path, is_image: bool) -> str:
    """With what is read beside it, into a folder that is named for their content."""
    if is_image and (is_stac(path) or path.is_dir()):
        raise InputError(f"The service takes files, and follows no links. Give {path} as a zip.")
    file, part = existing(path)
    if (pending := file.with_name(f"{file.name}-wal")).exists() and pending.stat().st_size:
        raise InputError(f"{file} is open in a program that holds changes to it. Close it there.")
    names = {f"{base}{end}".casefold() for base in (file.stem, file.name) for end in COMPANIONS}
    files = sorted(other for other in file.parent.iterdir() if other.name.casefold() in names)
    files += [*metadata_files(path), file] if is_image else [file]
    # A folder's name may be all that says which product a band is of.
    product = f"_{name}" if is_image and (name := product_name(file)) else ""
    digest = hashlib.sha256()
    try:
        for member in files:
            with member.open("rb") as content:
                digest.update(os.fsencode(member.name))
                digest.update(hashlib.file_digest(content, "sha256").digest())
        uploaded = [client.upload(member, digest.hexdigest()[:32] + product) for member in files]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from error
    return uploaded[-1] + (f"#{part}" if part else "")


def send(client: Client, job: Job) -> tuple[dict[str, Any], dict[str, str]]:
    """The job as the service takes it, and the local path of each file that it names."""
    content, local = json.loads(job.model_dump_json(exclude={"out"})), {}
    # A stack that is also the mask must arrive as one file.
    images = {split_part(p)[0] for key in IMAGES for p in getattr(job.source, key, ())}

    def moved(path: Path) -> str:
        local[remote := _upload(client, path, split_part(path)[0] in images)] = str(path)
        return remote

    for key, value in job.source:
        if isinstance(value, Path):
            content["data"][key] = moved(value)
        elif isinstance(value, list) and all(isinstance(item, Path) for item in value):
            content["data"][key] = list(map(moved, value))
    return content, local


def check_vacant(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already holds something. Choose another --out.")


def _localise(path: Path, local: dict[str, str]) -> None:
    """So that `tuner predict` finds the job's own scene."""

    def here(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(here, value))
        return next((local[remote] for remote in local if str(value).endswith(remote)), value)

    heading, _, text = path.read_text("utf-8").partition("\n")
    content = yaml.safe_load(text)
    content["data"] = {key: here(value) for key, value in content["data"].items()}
    path.write_text(f"{heading}\n{job_yaml(content)}", "utf-8")


def fetch(client: Client, job_id: str, folder: Path, local: dict[str, str]) -> Result:
    check_vacant(folder)
    with replacing(folder / RESULT) as last, tempfile.TemporaryFile(dir=folder) as archive:
        client.download(job_id, archive)
        zipfile.ZipFile(archive).extractall(last.parent)
        _localise(last.with_name(JOB), local)
    return load(folder)
