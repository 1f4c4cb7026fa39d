"""The service from its start to its end."""

import logging
import os
import secrets
import socket
import sqlite3
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from filelock import FileLock, Timeout

from tuner._common.errors import InputError, outage_of, printable
from tuner._common.files import clear_scratch
from tuner.service.access import Access
from tuner.service.confinement import confine_gdal, shown_from
from tuner.service.dispatcher import Dispatcher
from tuner.service.guard import Guard
from tuner.service.queue import Full, Queue
from tuner.service.routes.files import file_routes
from tuner.service.routes.jobs import job_routes
from tuner.service.routes.searches import search_routes
from tuner.service.routes.session import PAGE, session_routes
from tuner.service.searches import Searches
from tuner.service.settings import TOKEN_VARIABLE, Settings
from tuner.service.storage import Sweeper

logger = logging.getLogger(__name__)


def _token(root: Path) -> str:
    # Taken out, so that the jobs' processes do not have it.
    if token := os.environ.pop(TOKEN_VARIABLE, "").strip():
        return token
    path = root / "token"
    path.touch(0o600)
    if not (token := path.read_text("utf-8-sig", "replace").strip()):
        path.write_text((token := secrets.token_urlsafe(32)) + "\n")
    if not token.isprintable() or "\ufffd" in token:  # no client could send it
        raise InputError(f"{path} must hold one token, on one line, in UTF-8. Mend or delete it.")
    logger.warning(f"Clients need the token in {path}, as {TOKEN_VARIABLE}.")
    return token


def _refusal(root: Path, request: Request, error: Exception) -> JSONResponse:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
    detail = shown_from(root / user.home, detail) if (user := request.scope["user"]) else detail
    return JSONResponse({"detail": printable(detail)}, 429 if isinstance(error, Full) else 422)


def _shortage(request: Request, error: Exception) -> JSONResponse:
    if not (outage := outage_of(error, "The service cannot store that")):
        raise error
    return JSONResponse({"detail": printable(str(outage))}, 507)


def _make_app(settings: Settings) -> FastAPI:
    queue, searches = Queue(settings.root / "jobs.db", settings.max_queue), Searches(settings)
    access = Access(settings.root, _token(settings.root))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        dispatcher = Dispatcher(settings, queue, searches)
        dispatcher.start()
        if settings.keep or settings.keep_size:
            Sweeper(settings, queue).start()
        yield
        dispatcher.close()

    app = FastAPIOffline(
        title="tuner",
        version=version("svm-tuner"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
    )
    app.add_middleware(Guard, access=access, max_upload=settings.max_upload)
    for kind in InputError, RequestValidationError, Full:
        app.add_exception_handler(kind, partial(_refusal, settings.root))
    for failure in OSError, sqlite3.Error, MemoryError, RuntimeError:
        app.add_exception_handler(failure, _shortage)
    # The guard does the checking. This tells the API's docs of it.
    bearer = Depends(HTTPBearer(auto_error=False))
    routers = file_routes(settings, queue), job_routes(settings, queue), search_routes(searches)
    for router in *routers, session_routes(access):
        app.include_router(router, dependencies=[bearer])
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


def _check_tls(cert: Path | None, key: Path | None) -> None:
    if key and not cert:
        raise InputError("--tls-key needs its certificate. Give that with --tls-cert.")
    try:
        if cert:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise InputError(
            f"{cert} and its key cannot be used ({error}). Give --tls-cert and --tls-key as PEM "
            "files that belong together, without a password."
        ) from error


def serve(
    settings: Settings, host: str, port: int, cert: Path | None = None, key: Path | None = None
) -> None:
    _check_tls(cert, key)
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
        # Or an answer's second packet waits 40 ms for the client to acknowledge the first.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        clear_scratch(settings.root)
        confine_gdal()
        config = uvicorn.Config(
            _make_app(settings),
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=5,
            ssl_certfile=cert,
            ssl_keyfile=key,
        )
        address = f"{'https' if cert else 'http'}://{host}:{port}"
        logger.warning(f"Serving {settings.root} at {address}. Open it in a browser, or see /docs.")
        uvicorn.Server(config).run([listener])
