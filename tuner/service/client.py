"""A service's routes as calls, which outlast its restart."""

import os
import secrets
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import requests
import tenacity

from tuner._common.addresses import without_passwords
from tuner._common.errors import PROXY_ALONE, InputError, Outage
from tuner.service.settings import TOKEN_VARIABLE, UPLOADS
from tuner.service.status import Status

SECONDS_TO_ANSWER, SECONDS_OF_SILENCE, CHUNK = 60, 120, 2**20


class Client:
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

    def _attempt(
        self, method: str, path: str, body: Path | None, into: IO[bytes] | None, **options: Any
    ) -> requests.Response:
        options |= {"timeout": SECONDS_TO_ANSWER, "allow_redirects": False, "stream": bool(into)}
        with body.open("rb") if body else nullcontext() as data:
            answer = self._session.request(method, self.url + path, data=data, **options)
        if answer.status_code in PROXY_ALONE:
            raise requests.ConnectionError
        if into and answer.ok:
            into.seek(0)
            into.truncate()
            into.writelines(answer.iter_content(CHUNK))
        return answer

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
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(requests.RequestException),
            wait=tenacity.wait_fixed(0.5),
            # A long upload that breaks off is tried again too.
            stop=tenacity.stop_after_delay(self.patience) & tenacity.stop_after_attempt(2),
        )
        try:
            answer = attempts(self._attempt, method, path, body, into, **options)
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
