"""The token and the size of a request, checked before anything reads its body."""

import secrets

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuner._common.limits import LARGEST_JOB

OPEN = ("/health", "/docs", "/openapi.json")


class Guard:
    def __init__(self, app: ASGIApp, token: str, max_upload: int) -> None:
        self._app, self._token, self._max_upload = app, token.encode(), max_upload

    def _admits(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1")
        return scheme.lower() == "bearer" and secrets.compare_digest(given, self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, size = Headers(scope=scope), 0
        limit = self._max_upload if scope["method"] == "PUT" else LARGEST_JOB
        too_large = f"The request is over the service's limit of {limit:,} bytes."

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        app = self._app
        if scope["path"] not in OPEN and not self._admits(headers):
            detail = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            app = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif int(headers.get("content-length", 0)) > limit:
            app = JSONResponse({"detail": too_large}, 413)
        return await app(scope, counted, send)
