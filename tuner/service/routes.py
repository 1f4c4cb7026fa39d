"""The routes for users' files, and for jobs and their results."""

import filecmp
import io
import json
import os
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, HTTPException, Query, Request
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, Response, StreamingResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from tuner._common.errors import InputError, unknown
from tuner._common.files import scratch_folder
from tuner._common.limits import check_nesting
from tuner.records.files import CONTENT, MODELS, REPORT, RESULT
from tuner.service.confinement import SPECIAL, admit, check_content, check_inside
from tuner.service.queue import Queue
from tuner.service.settings import SPARE_DISK, UPLOADS, Settings
from tuner.service.status import Progress, State, Status, Summary

LONGEST_NAME = 200
NEARLY_FULL = "The service's disk is nearly full. Make room there, and try again."
Name = Annotated[str, InPath(max_length=LONGEST_NAME)]
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
EXAMPLE = {"data": {"example": "statlog_landsat"}, "strategies": ["grid", "ga"], "budget": 24}


class Upload(BaseModel):
    path: str  # for a job's `data`
    size: int


def upload_routes(settings: Settings) -> APIRouter:
    """A file never changes, so no job's data can change under it."""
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


class Zip(StreamingResponse):
    media_type = "application/zip"


class _Outbox(io.RawIOBase):
    """What has been written and not yet sent."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, content: Any) -> int:
        self._parts.append(bytes(content))
        return len(self._parts[-1])

    def empty(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def _zipped(folder: Path, names: Sequence[str], name: str) -> Zip:
    """Packed file by file as it is sent, so that a result can be fetched from a full disk."""

    def chunks() -> Iterator[bytes]:
        outbox = _Outbox()
        with zipfile.ZipFile(outbox, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for top in (folder / name for name in names):
                for path in filter(Path.is_file, [top, *top.rglob("*")]):
                    archive.write(path, path.relative_to(folder))
                    yield outbox.empty()
        yield outbox.empty()

    return Zip(chunks(), headers={"Content-Disposition": f'attachment; filename="{name}.zip"'})


def job_routes(settings: Settings, queue: Queue) -> APIRouter:
    router = APIRouter(prefix="/jobs", tags=["jobs"])

    def finished(job_id: str) -> Path:
        if (state := follow_job(job_id).state) != "finished":
            raise HTTPException(409, f"The job has no result, as its state is {state}.")
        if not (settings.result(job_id) / RESULT).exists():
            raise HTTPException(404, "The job's result was deleted from the server.")
        return settings.result(job_id)

    @router.post("", status_code=201)
    def submit_job(
        job: Annotated[dict[str, Any], Body(examples=[EXAMPLE])],
        idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
    ) -> Summary:
        """Queue a job file's content. Its paths start from the root, as those of uploads do.

        A request that is sent again with the same Idempotency-Key gives the first one's job.
        """
        check_nesting(job)
        return queue.add(admit(job, settings).name, job, idempotency_key or None)

    @router.get("")
    def list_jobs(
        state: State | None = None,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> list[Summary]:
        """Newest first."""
        return queue.newest(state, limit, offset)

    @router.get("/{job_id}")
    def follow_job(job_id: str) -> Status:
        """Its state, progress and notes, and its error if it failed."""
        if (job := queue.find(job_id)) is None:
            raise HTTPException(404, "There is no such job.")
        progress = queue.unsaved_progress(job.id) or Progress.read(settings.folder(job.id))
        if job.state != "failed":  # it may be that of an earlier attempt
            progress.error, progress.wrong_input = None, False
        return Status(**dict(job), **dict(progress))

    @router.post("/{job_id}/cancel")
    def cancel_job(job_id: str) -> Status:
        """Stop it. Its trials are kept."""
        queue.move(job_id, ["queued", "running"], "cancelled")
        return follow_job(job_id)

    @router.post("/{job_id}/resume")
    def resume_job(job_id: str) -> Status:
        """Queue it again, to go on from its trials or to log what MLflow lacks of it."""
        queue.requeue(job_id)
        return follow_job(job_id)

    @router.get("/{job_id}/result")
    def get_result(job_id: str) -> Response:
        """result.json."""
        return FileResponse(finished(job_id) / RESULT)

    @router.get("/{job_id}/report", response_class=HTMLResponse)
    def get_report(job_id: str) -> Response:
        """report.html."""
        return FileResponse(finished(job_id) / REPORT)

    @router.get("/{job_id}/model", response_class=Zip, status_code=200)
    def get_model(job_id: str, use: str | None = None) -> Zip:
        """The best model, or the one that `use` names, for `tuner.load_model`."""
        result = json.loads((finished(job_id) / RESULT).read_bytes())
        if (name := use or result["best"]) not in result["models"]:
            raise unknown("model", name, result["models"])
        return _zipped(settings.result(job_id) / MODELS / name, ["."], "model")

    @router.get("/{job_id}/folder", response_class=Zip, status_code=200)
    def get_folder(job_id: str) -> Zip:
        """The whole result folder, for `tuner predict` and `tuner.load`."""
        return _zipped(finished(job_id), CONTENT, "result")

    return router
