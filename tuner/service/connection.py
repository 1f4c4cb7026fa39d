"""Calls to a service, which outlast its restart."""

import os
import secrets
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import requests
import tenacity

from tuner._common.addresses import without_passwords
from tuner._common.errors import PROXY_ALONE, InputError, Outage
from tuner.service.settings import TOKEN_VARIABLE

SECONDS_TO_ANSWER, SECONDS_OF_SILENCE, CHUNK = 60, 120, 2**20


class Connection:
    def __init__(
        self, url: str, token: str | None = None, verify: str | Path | None = None
    ) -> None:
        # The token is all that signs a request, so a password here has no use.
        self.url = without_passwords(url if "://" in url else f"http://{url}").rstrip("/")
        token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not (token and token.isprintable()):
            raise InputError(f"Set {TOKEN_VARIABLE} to the service's token.")

        def sign(request: Any) -> Any:  # a plain header would give way to ~/.netrc
            request.headers["Authorization"] = f"Bearer {token}".encode()
            return request

        self.patience = SECONDS_OF_SILENCE
        self._session = requests.Session()
        self._session.auth, self._verify = sign, str(verify) if verify else None
        try:
            self._session.get(
                f"{self.url}/health", timeout=10, verify=self._verify
            ).raise_for_status()
        except requests.exceptions.SSLError as error:
            raise InputError(
                f"The certificate of {self.url} is not trusted. Name its issuer's file in "
                "REQUESTS_CA_BUNDLE, or as the client's `verify`."
            ) from error
        except OSError as error:
            raise InputError(f"No service answers at {self.url}. Check --server.") from error

    def call(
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
        options["verify"] = self._verify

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

    def post_once(self, path: str, content: Any) -> str:
        """The id of what it creates, which is one however often the request is sent."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        return str(self.call("POST", path, json=content, headers=headers).json()["id"])
