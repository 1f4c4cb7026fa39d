"""The routes for users' files. A file never changes, so no job's data can under it."""

import filecmp
import os
import shutil
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from tuner._common.errors import InputError
from tuner._common.files import scratch_folder
from tuner.service.confinement import SPECIAL, check_content, check_inside
from tuner.service.settings import SPARE_DISK, UPLOADS, Settings

LONGEST_NAME = 200
NEARLY_FULL = "The service's disk is nearly full. Make room there, and try again."
Name = Annotated[str, InPath(max_length=LONGEST_NAME)]
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Upload(BaseModel):
    path: str  # for a job's `data`
    size: int


def upload_routes(settings: Settings) -> APIRouter:
    router, root = APIRouter(tags=["files"]), settings.root

    def place(folder: str, name: str) -> Path:
        for part in folder, name:
            plain = part.isprintable() and len(part.encode()) <= LONGEST_NAME
            if not plain or part.startswith(".") or set(part) & {*SPECIAL, "/"}:
                raise InputError(
                    f"{part!r} cannot name a file here: it is too long, starts with a dot, or has "
                    f"one of {SPECIAL}. Rename it."
                )
        check_inside(path := root / UPLOADS / folder / name, root, name)
        return path

    @router.get("/files/{folder}/{name}")
    def describe_file(folder: Name, name: Name) -> Upload:
        """Whether a file is there already."""
        if not (path := place(folder, name)).is_file():
            raise HTTPException(404, "There is no such file.")
        return Upload(path=path.relative_to(root).as_posix(), size=path.stat().st_size)

    @router.put("/files/{folder}/{name}", openapi_extra={"requestBody": {"content": BINARY}})
    async def upload_file(folder: Name, name: Name, request: Request) -> Upload:
        """Store the body as a file. Put a Shapefile's parts, or other sidecars, in one folder."""
        path = place(folder, name)
        with scratch_folder(root) as scratch:
            with (draft := Path(scratch, "upload")).open("wb") as file:
                try:
                    async for chunk in request.stream():
                        if shutil.disk_usage(root).free < SPARE_DISK:
                            raise HTTPException(507, NEARLY_FULL)
                        await run_in_threadpool(file.write, chunk)
                except ClientDisconnect:
                    raise HTTPException(400, "The upload was cut short.") from None
                file.flush()
                await run_in_threadpool(os.fsync, file.fileno())  # a late failure shows only here
            check_content(draft, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                draft.replace(path)
            elif not await run_in_threadpool(filecmp.cmp, draft, path, False):
                raise HTTPException(409, f"{name} is there with other content. Use a new folder.")
        return describe_file(folder, name)

    return router
