"""What every request passes first: who sends it, and how large it is."""

import re
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuner._common.limits import LARGEST_JOB
from tuner.service.access import Access, User

OPEN = re.compile(r"/(|health|openapi\.json|docs(/.*)?|page/.*)")
SIGN_IN = "POST", "/session"
FROM_THE_PAGE = "x-tuner-page"  # a header, which another site cannot add without our consent
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}
REFUSED = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."


def cookie_name(request: Request) -> str:
    """Browsers share cookies among the ports of a host."""
    return f"tuner_{request.scope['server'][1]}"


def is_from_the_page(request: Request) -> bool:
    """SameSite would still let in another port of this host, or a sister domain."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return False
    return request.method in ("GET", "HEAD") or FROM_THE_PAGE in request.headers


def _caller(request: Request) -> User:
    user: User = request.scope["user"]
    return user


Caller = Annotated[User, Depends(_caller)]


class Guard:
    """It acts before anything reads the body."""

    def __init__(self, app: ASGIApp, access: Access, max_upload: int) -> None:
        self._app, self._access, self._max_upload = app, access, max_upload

    def _user(self, request: Request) -> User | None:
        if header := request.headers.get("authorization"):
            scheme, _, token = header.encode("latin-1").decode(errors="replace").partition(" ")
            return self._access.by_token(token) if scheme.lower() == "bearer" else None
        session = request.cookies.get(cookie_name(request))
        return self._access.by_session(session) if session and is_from_the_page(request) else None

    def _refusal(self, request: Request) -> Response:
        job = re.match(r"/jobs/(\w+)/", request.scope["path"], re.ASCII)
        if job and request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(f"../../#/jobs/{job[1]}", 303)  # where a person can sign in
        return JSONResponse({"detail": REFUSED}, 401, {"WWW-Authenticate": "Bearer"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, size = Request(scope), 0
        limit = self._max_upload if scope["method"] == "PUT" else LARGEST_JOB
        too_large = f"The request is over the service's limit of {limit:,} bytes."

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app, scope["user"] = self._app, self._user(request)
        is_open = OPEN.fullmatch(scope["path"]) or (scope["method"], scope["path"]) == SIGN_IN
        if not (is_open or scope["user"]):
            app = self._refusal(request)
        elif int(request.headers.get("content-length", 0)) > limit:
            app = JSONResponse({"detail": too_large}, 413)
        return await app(scope, counted, with_headers)
