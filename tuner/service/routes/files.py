"""The routes for users' files."""

import filecmp
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from tuner._common.errors import InputError
from tuner._common.files import scratch_folder
from tuner._common.limits import check_nesting
from tuner.service.access import User
from tuner.service.confinement import SPECIAL, check_content, check_inside
from tuner.service.guard import Caller
from tuner.service.preview import Preview, preview
from tuner.service.queue import Queue
from tuner.service.settings import SPARE_DISK, UPLOADS, Settings
from tuner.service.status import ACTIVE
from tuner.service.storage import Needs, upload_folders

LONGEST_NAME = 200
NEARLY_FULL = "The service's disk is nearly full. Make room there, and try again."
Name = Annotated[str, InPath(max_length=LONGEST_NAME)]
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Upload(BaseModel):
    path: str  # for a job's `data`
    size: int


class Folder(BaseModel):
    name: str
    owner: str | None  # if it is another user's
    uploaded: datetime
    files: list[Upload]


def _described(path: Path, home: Path) -> Upload:
    return Upload(path=path.relative_to(home).as_posix(), size=path.stat().st_size)


def file_routes(settings: Settings, queue: Queue) -> APIRouter:
    """A file never changes, so no job's data can change under it."""
    router, root = APIRouter(tags=["files"]), settings.root

    def place(user: User, folder: str, name: str) -> Path:
        for part in folder, name:
            plain = part.isprintable() and len(part.encode()) <= LONGEST_NAME
            if not plain or part.startswith(".") or set(part) & {*SPECIAL, "/"}:
                raise InputError(
                    f"{part!r} cannot name a file here: it is too long, starts with a dot, or has "
                    f"a letter that cannot be seen or one of {SPECIAL}. Rename it."
                )
        check_inside(path := root / user.home / UPLOADS / folder / name, root / user.home, name)
        return path

    @router.get("/files/{folder}/{name}")
    def describe_file(folder: Name, name: Name, user: Caller) -> Upload:
        """Whether a file is there already."""
        if not (path := place(user, folder, name)).is_file():
            raise HTTPException(404, "There is no such file.")
        with suppress(OSError):  # whoever asks is about to use it, so it counts as new
            os.utime(path.parent)
        return _described(path, root / user.home)

    @router.put("/files/{folder}/{name}", openapi_extra={"requestBody": {"content": BINARY}})
    async def upload_file(folder: Name, name: Name, request: Request, user: Caller) -> Upload:
        """Store the body as a file. Put a Shapefile's parts, or other sidecars, in one folder."""
        path = place(user, folder, name)
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise InputError("The body is a form. Send the file itself, as `curl -T` does.")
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
        return describe_file(folder, name, user)

    @router.get("/files")
    def list_files(user: Caller) -> list[Folder]:
        """The folders of uploads, newest first."""
        home, found = root / user.home, []
        for folder in upload_folders(home):
            with suppress(FileNotFoundError):  # it has just been removed
                owner = None if folder.parent.parent == home else folder.parent.parent.name
                files = [_described(file, home) for file in sorted(folder.iterdir())]
                time = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
                found.append(Folder(name=folder.name, owner=owner, uploaded=time, files=files))
        return sorted(found, key=lambda folder: folder.uploaded, reverse=True)

    @router.delete("/files/{folder}", status_code=204)
    def delete_files(folder: Name, user: Caller, owner: str | None = None) -> None:
        """A folder of uploads. An administrator may name another `owner`."""
        home = root / (User(owner, False) if owner and user.admin else user).home
        if (path := home / UPLOADS / folder) not in upload_folders(root / user.home):
            raise HTTPException(404, "There is no such folder.")
        if path in Needs(root, queue, ACTIVE):
            raise HTTPException(409, "A job is using these files. Cancel it first.")
        shutil.rmtree(path)

    @router.post("/preview")
    def preview_files(data: Annotated[dict[str, Any], Body()], user: Caller) -> Preview:
        """What tuner reads in the files of a job's `data`: their columns, and a scene's bands."""
        check_nesting(data)
        return preview(data, settings, root / user.home)

    return router
