"""What surrounds a job's pipeline, whether it is new or resumed: its folder, cluster and MLflow."""

import json
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from tuner._common.addresses import without_passwords
from tuner._common.errors import InputError, Outage, outages
from tuner._common.files import write_whole
from tuner._common.keywords import given, known_keywords
from tuner._common.progress import Watch, unwatched
from tuner._common.validation import validated
from tuner.data.table import read_text
from tuner.geo.scene.source import SceneSource
from tuner.job.conclusion import note_extensions
from tuner.job.config.reading import read_job
from tuner.job.config.schema import RUNTIME_KEYS, Job
from tuner.job.data import read_data
from tuner.job.pace import Pace
from tuner.job.pipeline import Prepared, compute, prepare
from tuner.job.plan import search_specs, vote_spec
from tuner.job.searches import best_of
from tuner.job.splits import short_cut
from tuner.parallel.cluster import connected
from tuner.parallel.workers import Runner, thread_count
from tuner.records.files import JOB, RERUN, RESULT, SAMPLES, TRIALS
from tuner.records.job import Cuts
from tuner.records.resume import DataSet, ResumeInfo
from tuner.result.folder import (
    adopt_rerun,
    claim,
    is_unfinished,
    load,
    locked,
    work_folder,
    write_result,
)
from tuner.result.journal import Journal, read_entries
from tuner.result.result import Result
from tuner.search.parameters import setting_text
from tuner.tasks.metrics import figure
from tuner.tracking.location import remembered_uri, resolve_uri, without_autologging
from tuner.tracking.process import tracker_for
from tuner.tracking.tracker import Tracker

AS_BEFORE = "data.as_before"  # among the terms of a job
EARLIER_CAP = 20_000

logger = logging.getLogger(__name__)


def _runtime_of(job: Job) -> dict[str, Any]:
    store = {"tracking_uri": without_passwords(resolve_uri(job.tracking_uri))}
    return job.model_dump(mode="json", include=RUNTIME_KEYS - {"out"}) | store


def _resume_info(prepared: Prepared) -> ResumeInfo:
    job, data = prepared.job, prepared.data
    parts = {"training": data.samples, "evaluation": data.test}
    terms = job.model_dump(mode="json", exclude={"name", "data", *RUNTIME_KEYS})
    if isinstance(job.data, SceneSource) and job.data.as_before:
        terms[AS_BEFORE] = True
    return ResumeInfo(
        terms=terms | {"data.features": data.samples.model_features},
        runtime=_runtime_of(job),
        notes=prepared.notes,
        remarks=prepared.remarks,
        data=[
            DataSet(name=part.source, digest=part.digest(), rows=len(part), context=context)
            for context, part in parts.items()
            if part is not None
        ],
    )


def _job_text(prepared: Prepared) -> str:
    return f"{SAMPLES}{prepared.data.digest}\n{prepared.job.to_yaml()}"


def _as_begun(prepared: Prepared, earlier: ResumeInfo | None) -> Prepared:
    """A job that began before format 4 took no short cuts, and its trials must stay comparable."""
    if earlier and earlier.terms.get("exact", True) and not prepared.job.exact:
        return prepare(prepared.job.model_copy(update={"exact": True}), prepared.data)
    return prepared


def _read_as_begun(job: Job, earlier: ResumeInfo | None) -> Job:
    is_recent = not earlier or ("exact" in earlier.terms and AS_BEFORE not in earlier.terms)
    if is_recent or not isinstance(job.data, SceneSource):
        return job
    return job.model_copy(update={"data": job.data.read_as_before()})


def with_earlier_cap(job: Job) -> Job:
    """A job that was stopped before format 4 keeps its cap on pixels, and how it read them."""
    if not (isinstance(job.data, SceneSource) and job.out and is_unfinished(job.out)):
        return job
    earlier = ResumeInfo.read(job.out)
    if not job.data.max_samples and not (earlier and "exact" in earlier.terms):
        data = job.data.model_copy(update={"max_samples": EARLIER_CAP})
        job = job.model_copy(update={"data": data})
    return _read_as_begun(job, earlier)


def _open_tracker(tracker: Tracker, job: Job, design: str, info: ResumeInfo) -> None:
    """How a job starts in MLflow, whether it is new, resumed or only logged late."""
    params = job.model_dump(include={"model", "budget", "metric", "folds", "seed", "repeats"})
    params |= {"strategies": ",".join(job.strategies), "assessment": design}
    params["space"] = json.dumps(job.model_dump(mode="json")["space"], sort_keys=True)
    if job.data:
        params["max_samples"] = job.data.max_samples or "automatic"
    tracker.open(job.tracking_uri, job.experiment, job.name, params, info)
    for spec in *search_specs(job), *[vote_spec(job)] * bool(job.vote):
        what = {"strategy": spec.strategy, "model": spec.family, "seed": job.seed + spec.repeat}
        tracker.start_search(spec.key, job.strategies.get(spec.strategy, {}) | what)


@contextmanager
def writing_in(path: Path) -> Iterator[None]:
    try:
        with outages(f"The work in {path} cannot go on"):
            yield
    except OSError as error:
        raise Outage(f"The work in {path} cannot go on: {error.strerror or error}.") from error


def _work_in(
    path: Path,
    prepared: Prepared,
    info: ResumeInfo,
    cluster: Runner | None,
    watch: Watch,
    began: float,
) -> Result:
    """Finish the job in a folder that is locked for it, from whatever trials it has."""
    (job, data, plan, splits, *_), work = prepared, work_folder(path)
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
        # A new store takes seconds to make, so that begins as soon as the design is certain.
        certain = not job.timeout or splits.design != "nested"
        if job.tracking and certain:
            _open_tracker(tracker, job, splits.design, info)
        reused = read_entries(path / TRIALS) if info.extensions and work != path else ()
        pace = Pace(job, data, plan, cluster.count if cluster else thread_count(job.workers), began)
        if job.timeout:
            # Trials without a record of their cuts are from before there were any.
            begun = journal.count or reused
            info.cuts = info.cuts or (Cuts(paths=1) if begun else pace.cuts(splits))
            info.write(path)
            prepared = prepared.with_cuts(info.cuts)
        if job.tracking and not certain:
            _open_tracker(tracker, job, prepared.splits.design, info)
        for note in short_cut(job, data, prepared.splits):
            logger.warning(note)
        result = compute(prepared, journal, tracker.add_batch, cluster, watch, pace, reused)
        note_extensions(result, info.extensions)
        result.mlflow = tracker.tracked
        if job.out or result.mlflow:
            write_result(result, work)
            adopt_rerun(path)
        tracker.add_result(result, path)
    return result


@outages()
def execute(prepared: Prepared, watch: Watch = unwatched, began: float | None = None) -> Result:
    """A timeout counts from `began`, on the clock of `time.perf_counter`."""
    job, began = prepared.job, began or time.perf_counter()
    with ExitStack() as stack:
        path = job.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(writing_in(path))
        # First, so that a mistyped address costs the folder nothing.
        cluster = stack.enter_context(connected(job.scheduler, job.memory))
        text = _job_text(prepared)
        prepared = _as_begun(prepared, ResumeInfo.read(path) if is_unfinished(path) else None)
        info = stack.enter_context(claim(path, text, _resume_info(prepared)))
        return _work_in(path, prepared, info, cluster, watch, began)


def _log_late(job: Job, path: Path, info: ResumeInfo | None) -> Result:
    result = load(path)
    if job.tracking and info:
        info.runtime |= _runtime_of(job)
        info.write(path)
        with Tracker(path) as tracker:
            _open_tracker(tracker, job, result.assessment, info)
            for _, entries in groupby(result.trials, lambda entry: entry.search):
                tracker.add_batch(list(entries))
            if tracker.tracked not in (None, result.mlflow):
                result.mlflow = tracker.tracked
                write_whole(path / RESULT, result.to_json().encode())
            tracker.add_result(result, path)
    return result


def check_unchanged(path: Path, prepared: Prepared) -> ResumeInfo:
    """Returns what the job would need to be resumed."""
    earlier, now = ResumeInfo.read(path), _resume_info(prepared)
    if earlier:
        same = [part.digest for part in earlier.data] == [part.digest for part in now.data]
    else:
        same = prepared.data.digest in read_text(path / JOB).split()
    if not same:
        raise InputError(
            f"The data of {path} has changed since the job began, so its trials no longer hold. "
            "If the files are as they were, a newer tuner may read or split them differently. "
            f"Restore the files that its {JOB} names, finish the job with the tuner that began "
            "it, or run it into a new folder."
        )
    for key, value in earlier.terms.items() if earlier else ():
        if now.terms.get(key) != value and not (key == "exact" and value):
            raise InputError(
                f"{path / JOB}: {key} has changed since the job began, so its trials no longer "
                "hold. Change it back, or run the job into a new folder."
            )
    return now


def _finish(
    job: Job, path: Path, earlier: ResumeInfo | None, budget: int | None, watch: Watch
) -> Result:
    """With a `budget`, a finished job is extended. Its result stays until the new one is whole."""
    if job.data is None:
        remedy = "Call tuner.tune as before, with the same `out`, and it goes on."
        if budget:
            remedy = "Only a job on files can be extended, so call tuner.tune with a larger budget."
        raise InputError(f"The samples of {path} came from Python. {remedy}")
    began, job = time.perf_counter(), _read_as_begun(job, earlier)
    prepared = _as_begun(prepare(job, read_data(job, watch)), earlier)
    if earlier:
        prepared = prepared._replace(notes=earlier.notes, remarks=earlier.remarks)
    info = check_unchanged(path, prepared).continuing(earlier)
    with connected(job.scheduler, job.memory) as cluster:
        if budget:
            larger = prepare(prepared.job.model_copy(update={"budget": budget}), prepared.data)
            prepared = larger._replace(notes=prepared.notes, remarks=prepared.remarks)
            first, info = load(path), _resume_info(prepared)
            info.extensions, info.cuts = first.assessments, first.cuts
            (path / RERUN).mkdir()
            write_whole(path / JOB, _job_text(prepared).encode())
        info.write(path)
        return _work_in(path, prepared, info, cluster, watch, began)


def _larger_budget(job: Job, path: Path, written: Any) -> int:
    budget = validated(Job, {"budget": written}).budget
    if is_unfinished(path):
        raise InputError(f"{path} is unfinished. Resume it without a budget, and then extend it.")
    if not (budget and job.budget and budget > job.budget):
        raise InputError(f"The job has had a budget of {job.budget:,}. Give a larger one.")
    return budget


@known_keywords()
def resume(
    folder: str | Path,
    *,
    budget: int | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    tracking: bool | None = None,
    tracking_uri: str | Path | None = None,
    experiment: str | None = None,
    watch: Watch = unwatched,
) -> Result:
    """Finish a stopped job, log whatever MLflow lacks of it, and return its `Result`.

    The other keywords are keys of a job. Give them only where it should run or log elsewhere than
    before.

    Args:
        folder: The job's result folder.
        budget: A larger number of settings for each strategy, to extend a finished job.
        watch: A function that is called with a step's title, the work done and the whole work, to
            show progress.
    """
    keys = given(locals(), "folder", "budget", "watch")
    path = Path(folder).resolve()
    if not (path / JOB).is_file():
        raise InputError(f"{folder} is not a result folder: it has no {JOB}. Give a run's --out.")
    with writing_in(path), locked(path):
        info = ResumeInfo.read(path)
        before = dict(info.runtime) if info else {}
        before["tracking_uri"] = remembered_uri(before.get("tracking_uri"))
        if "tracking_uri" in keys:
            keys.setdefault("tracking", True)
        job = read_job(path / JOB, out=path, **before | keys)
        if budget not in (None, job.budget):
            return _finish(job, path, info, _larger_budget(job, path, budget), watch)
        if is_unfinished(path):
            return _finish(job, path, info, None, watch)
        # A folder from a service has no resume.json, and is logged only on request.
        return _log_late(job, path, info or (ResumeInfo() if "tracking_uri" in keys else None))


def best_so_far(path: Path) -> str | None:
    """A sentence on a stopped job, from the last round of searches that it began."""
    entries = read_entries(path / TRIALS) if (path / TRIALS).exists() else []
    best = best_of(entry for entry in entries if entry.outer_fold == entries[-1].outer_fold)
    if best is None:
        return None
    where = "" if best.outer_fold is None else f" in outer fold {best.outer_fold}"
    return (
        f"{len(entries):,} trials are saved. The best so far{where} is {best.name}: "
        f"{setting_text(best.params)}, with a CV score of {figure(best.score or 0.0)}."
    )
