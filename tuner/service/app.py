"""The service from its start to its end."""

import logging
import os
import secrets
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from filelock import FileLock, Timeout
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuner._common.errors import InputError, outage_of, printable
from tuner._common.files import clear_scratch
from tuner._common.limits import LARGEST_JOB
from tuner.service.confinement import confine_gdal
from tuner.service.dispatcher import Dispatcher
from tuner.service.queue import Full, Queue
from tuner.service.routes import job_routes, upload_routes
from tuner.service.settings import TOKEN_VARIABLE, Settings

OPEN = ("/health", "/docs", "/openapi.json")

logger = logging.getLogger(__name__)


class _Guard:
    """Checks the token and the size of a request, before anything reads its body."""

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


def _token(root: Path) -> str:
    # Taken out, so that the jobs' processes do not have it.
    if token := os.environ.pop(TOKEN_VARIABLE, "").strip():
        return token
    path = root / "token"
    path.touch(0o600)
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(32) + "\n")
    logger.warning(f"Clients need the token in {path}, as {TOKEN_VARIABLE}.")
    return path.read_text().strip()


def _refusal(request: Request, error: Exception) -> JSONResponse:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
    return JSONResponse({"detail": printable(detail)}, 429 if isinstance(error, Full) else 422)


def _shortage(request: Request, error: Exception) -> JSONResponse:
    if not (outage := outage_of(error, "The service cannot store that")):
        raise error
    return JSONResponse({"detail": printable(str(outage))}, 507)


def _make_app(settings: Settings) -> FastAPI:
    queue = Queue(settings.root / "jobs.db", settings.max_queue)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        dispatcher = Dispatcher(settings, queue)
        dispatcher.start()
        yield
        dispatcher.close()

    app = FastAPI(title="tuner", version=version("svm-tuner"), lifespan=lifespan, redoc_url=None)
    app.add_middleware(_Guard, token=_token(settings.root), max_upload=settings.max_upload)
    for kind in InputError, RequestValidationError, Full:
        app.add_exception_handler(kind, _refusal)
    for failure in OSError, sqlite3.Error, MemoryError, RuntimeError:
        app.add_exception_handler(failure, _shortage)
    # The guard does the checking. This tells the API's docs of it.
    bearer = Depends(HTTPBearer(auto_error=False))
    for router in upload_routes(settings), job_routes(settings, queue):
        app.include_router(router, dependencies=[bearer])

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


def serve(settings: Settings, host: str, port: int) -> None:
    try:
        settings.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(settings.root / ".lock", blocking=False).acquire()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except Timeout:
        raise InputError(f"Another service is using {settings.root}.") from None
    except OSError as error:
        raise InputError(f"The service cannot start: {error}. Check --root and --port.") from error
    with lock, listener:
        clear_scratch(settings.root)
        confine_gdal()
        config = uvicorn.Config(
            _make_app(settings), log_level="warning", ws="none", timeout_graceful_shutdown=5
        )
        logger.warning(f"Serving {settings.root} at http://{host}:{port}; /docs has the API.")
        uvicorn.Server(config).run([listener])
