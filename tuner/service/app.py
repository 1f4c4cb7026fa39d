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

from tuner._common.errors import InputError, outage_of, printable
from tuner._common.files import clear_scratch
from tuner.service.confinement import confine_gdal
from tuner.service.dispatcher import Dispatcher
from tuner.service.guard import Guard
from tuner.service.jobs import job_routes
from tuner.service.queue import Full, Queue
from tuner.service.settings import TOKEN_VARIABLE, Settings
from tuner.service.uploads import upload_routes

logger = logging.getLogger(__name__)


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
    app.add_middleware(Guard, token=_token(settings.root), max_upload=settings.max_upload)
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
