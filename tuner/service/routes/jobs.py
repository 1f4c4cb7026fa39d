"""The routes for jobs, their results and their predictions."""

import json
import shutil
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException
from fastapi.responses import FileResponse, HTMLResponse, Response

from tuner._common.errors import unknown
from tuner._common.limits import check_nesting
from tuner.records.files import CONTENT, MODELS, REPORT, RESULT, TRIALS
from tuner.service.confinement import admit
from tuner.service.guard import Caller
from tuner.service.lines import Lines
from tuner.service.prediction import Prediction
from tuner.service.queue import Queue
from tuner.service.routes.shared import Key, Limit, Offset
from tuner.service.routes.zipping import Zip, zipped
from tuner.service.settings import Settings
from tuner.service.status import ACTIVE, Progress, State, Status, Summary

EXAMPLE = {"data": {"example": "statlog_landsat"}, "strategies": ["grid", "ga"], "budget": 24}
MOST_FOLLOWED = 100  # jobs whose journals need not be read again from their start
REPORT_POLICY = (
    "sandbox allow-same-origin; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
)


def job_routes(settings: Settings, queue: Queue) -> APIRouter:
    router = APIRouter(prefix="/jobs", tags=["jobs"])
    journal = lru_cache(MOST_FOLLOWED)(Lines)

    def visible(job_id: str, user: Caller) -> Summary:
        """Another's job is as if there were none."""
        if (job := queue.find(job_id, user.limit)) is None:
            raise HTTPException(404, "There is no such job.")
        return job

    Visible = Annotated[Summary, Depends(visible)]

    def has_result(job: Summary) -> bool:
        return (settings.result(job.id) / RESULT).exists()

    def finished(job: Summary) -> Path:
        """A result stays open while its job is logged again, whatever becomes of that."""
        if has_result(job):
            return settings.result(job.id)
        if job.state != "finished":
            raise HTTPException(409, f"The job has no result, as its state is {job.state}.")
        raise HTTPException(404, "The service holds no result of that job.")

    def outputs(job: Summary) -> list[str]:
        files = settings.outputs(job.id).glob("[!.]*") if job.state == "finished" else ()
        return sorted(file.name for file in files)

    @router.post("", status_code=201)
    def submit_job(
        job: Annotated[dict[str, Any], Body(examples=[EXAMPLE])],
        user: Caller,
        idempotency_key: Key = None,
    ) -> Summary:
        """Queue a job file's content. Its paths are as uploads give them.

        A request that is sent again with the same Idempotency-Key gives the first one's job.
        """
        check_nesting(job)
        name = admit(job, settings, settings.root / user.home).name
        return queue.add(name, job, user, idempotency_key or None)

    @router.get("")
    def list_jobs(
        user: Caller, state: State | None = None, limit: Limit = 1000, offset: Offset = 0
    ) -> list[Summary]:
        """Newest first."""
        return queue.newest(user.limit, state, limit, offset)

    @router.get("/{job_id}")
    def follow_job(job_id: str, user: Caller) -> Status:
        """Its state, progress and notes, and its error if it failed."""
        job, order = visible(job_id, user), queue.order(job_id)
        progress = queue.unsaved_progress(job.id) or Progress.read(settings.folder(job.id))
        if job.state != "failed":  # it may be that of an earlier attempt
            progress.error, progress.wrong_input = None, False
        return Status(
            **dict(job),
            **dict(progress),
            request=order.content if order else {},
            predictions=queue.newest(user.limit, parent=job.id),
            outputs=outputs(job),
        )

    @router.delete("/{job_id}", status_code=204)
    def delete_job(job: Visible) -> None:
        """Stop it, and remove its result and predictions. Its uploads and MLflow runs stay."""
        if job.state not in ACTIVE:  # first, as a full disk has no room to record it
            shutil.rmtree(settings.folder(job.id), ignore_errors=True)
        queue.delete(job.id)

    @router.post("/{job_id}/cancel")
    def cancel_job(job: Visible, user: Caller) -> Status:
        """Stop it. Its trials are kept, and if it has a result it is finished."""
        queue.move(job.id, ACTIVE, "finished" if has_result(job) else "cancelled")
        return follow_job(job.id, user)

    @router.post("/{job_id}/resume")
    def resume_job(job: Visible, user: Caller) -> Status:
        """Queue it again, to go on from its trials or to log what MLflow lacks of it."""
        if not outputs(job):  # a finished prediction has nothing more to do
            queue.requeue(job.id)
        return follow_job(job.id, user)

    @router.get("/{job_id}/trials")
    def list_trials(job: Visible, limit: Limit = 1000, offset: Offset = 0) -> Response:
        """The lines of trials.jsonl so far, as a list."""
        lines = journal(settings.result(job.id) / TRIALS).read(offset, limit)
        return Response(b"[%b]" % b",".join(lines), media_type="application/json")

    @router.get("/{job_id}/result")
    def get_result(job: Visible) -> Response:
        """result.json."""
        return FileResponse(finished(job) / RESULT)

    @router.get("/{job_id}/report", response_class=HTMLResponse)
    def get_report(job: Visible) -> Response:
        """report.html."""
        return FileResponse(
            finished(job) / REPORT, headers={"Content-Security-Policy": REPORT_POLICY}
        )

    @router.get("/{job_id}/model", response_class=Zip, status_code=200)
    def get_model(job: Visible, use: str | None = None) -> Zip:
        """The best model, or the one that `use` names, for `tuner.load_model`."""
        result = json.loads((finished(job) / RESULT).read_bytes())
        if (name := use or result["best"]) not in result["models"]:
            raise unknown("model", name, result["models"])
        return zipped(settings.result(job.id) / MODELS / name, ["."], "model")

    @router.get("/{job_id}/folder", response_class=Zip, status_code=200)
    def get_folder(job: Visible) -> Zip:
        """The result folder, for `tuner predict` and `tuner.load`; or a prediction's files."""
        if names := outputs(job):
            return zipped(settings.outputs(job.id), names, "prediction")
        return zipped(finished(job), CONTENT, "result")

    @router.post("/{job_id}/predict", status_code=201)
    def predict(
        job: Visible, asked: Prediction, user: Caller, idempotency_key: Key = None
    ) -> Summary:
        """Apply its model to a table or a scene. That is followed like a job, and has `outputs`."""
        finished(job)
        inputs = asked.files(settings.root / user.home).get("input", ())
        name = inputs[0].name if inputs else "the job's scene"
        content = asked.model_dump(exclude_defaults=True)
        return queue.add(name, content, user, idempotency_key or None, parent=job.id)

    @router.get("/{job_id}/outputs/{name}")
    def get_output(job: Visible, name: str) -> Response:
        """A file of a prediction."""
        if name not in outputs(job):
            raise HTTPException(404, "There is no such file.")
        return FileResponse(settings.outputs(job.id) / name, filename=name)

    return router
