"""What surrounds a job's pipeline: its folder, its cluster and its record in MLflow."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from tuner._common.addresses import without_passwords
from tuner._common.errors import Outage, outages
from tuner._common.progress import Watch, unwatched
from tuner.job.config.schema import RUNTIME_KEYS, Job
from tuner.job.pipeline import Prepared, compute
from tuner.job.plan import search_specs
from tuner.parallel.cluster import connected
from tuner.parallel.workers import Runner
from tuner.records.files import SAMPLES, TRIALS
from tuner.records.resume import DataSet, ResumeInfo
from tuner.result.folder import adopt_rerun, claim, work_folder, write_result
from tuner.result.journal import Journal
from tuner.result.result import Result
from tuner.tracking.location import resolve_uri, without_autologging
from tuner.tracking.process import tracker_for
from tuner.tracking.tracker import Tracker

logger = logging.getLogger(__name__)


def runtime_of(job: Job) -> dict[str, Any]:
    store = {"tracking_uri": without_passwords(resolve_uri(job.tracking_uri))}
    return job.model_dump(mode="json", include=RUNTIME_KEYS - {"out"}) | store


def resume_info(prepared: Prepared) -> ResumeInfo:
    job, data = prepared.job, prepared.data
    parts = {"training": data.samples, "evaluation": data.test}
    terms = job.model_dump(mode="json", exclude={"name", "data", *RUNTIME_KEYS})
    return ResumeInfo(
        terms=terms | {"data.features": data.samples.model_features},
        runtime=runtime_of(job),
        notes=prepared.notes,
        remarks=prepared.remarks,
        data=[
            DataSet(name=part.source, digest=part.digest(), rows=len(part), context=context)
            for context, part in parts.items()
            if part is not None
        ],
    )


def open_tracker(tracker: Tracker, job: Job, design: str, info: ResumeInfo) -> None:
    """How a job starts in MLflow, whether it is new, resumed or only logged late."""
    params = job.model_dump(include={"model", "budget", "metric", "folds", "seed", "repeats"})
    params |= {"strategies": ",".join(job.strategies), "assessment": design}
    tracker.open(job.tracking_uri, job.experiment, job.name, params, info)
    for spec in search_specs(job):
        what = {"strategy": spec.strategy, "model": spec.family, "seed": job.seed + spec.repeat}
        tracker.start_search(spec.key, job.strategies.get(spec.strategy, {}) | what)


@contextmanager
def writing_in(path: Path) -> Iterator[None]:
    try:
        with outages(f"The work in {path} cannot go on"):
            yield
    except OSError as error:
        raise Outage(f"The work in {path} cannot go on: {error.strerror or error}.") from error


def work_in(
    path: Path, prepared: Prepared, info: ResumeInfo, cluster: Runner | None, watch: Watch
) -> Result:
    """Finish the job in a folder that is locked for it, from whatever trials it has."""
    job, work = prepared.job, work_folder(path)
    journal = Journal(work / TRIALS)
    for note in *prepared.notes, *prepared.remarks:
        logger.warning(note)
    if journal.count:
        logger.warning(f"Going on from the {journal.count:,} trials in {path}.")
    for learner in prepared.plan.learners.values():
        learner.family.load()
    tracker = tracker_for(job.out) if job.tracking else Tracker()
    # The workers fill the cores already, and BLAS rounds differently on several threads.
    with without_autologging(), threadpool_limits(1, "blas"), tracker:
        if job.tracking:
            open_tracker(tracker, job, prepared.splits.design, info)
        result = compute(prepared, journal, tracker.add_batch, cluster, watch)
        result.mlflow = tracker.tracked
        if job.out or result.mlflow:
            write_result(result, work)
            adopt_rerun(path)
        tracker.add_result(result, path)
    return result


@outages()
def execute(prepared: Prepared, watch: Watch = unwatched) -> Result:
    job = prepared.job
    with ExitStack() as stack:
        path = job.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(writing_in(path))
        # First, so that a mistyped address costs the folder nothing.
        cluster = stack.enter_context(connected(job.scheduler, job.memory))
        text = f"{SAMPLES}{prepared.data.digest}\n{job.to_yaml()}"
        info = stack.enter_context(claim(path, text, resume_info(prepared)))
        return work_in(path, prepared, info, cluster, watch)
