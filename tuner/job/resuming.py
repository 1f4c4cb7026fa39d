"""Finishing a job that was stopped, or only its record in MLflow."""

from itertools import groupby
from pathlib import Path

from tuner._common.errors import InputError
from tuner._common.files import write_whole
from tuner._common.keywords import given, known_keywords
from tuner._common.progress import Watch, unwatched
from tuner.data.table import read_text
from tuner.job.config.reading import read_job
from tuner.job.config.schema import Job
from tuner.job.data import read_data
from tuner.job.execution import open_tracker, resume_info, runtime_of, work_in, writing_in
from tuner.job.pipeline import Prepared, prepare
from tuner.job.searches import best_of
from tuner.parallel.cluster import connected
from tuner.records.files import JOB, RESULT, TRIALS
from tuner.records.resume import ResumeInfo
from tuner.result.folder import is_unfinished, load, locked
from tuner.result.journal import read_entries
from tuner.result.result import Result
from tuner.search.parameters import setting_text
from tuner.tracking.location import remembered_uri
from tuner.tracking.tracker import Tracker


def _log_late(job: Job, path: Path, info: ResumeInfo | None) -> Result:
    result = load(path)
    if job.tracking and info:
        info.runtime |= runtime_of(job)
        info.write(path)
        with Tracker(path) as tracker:
            open_tracker(tracker, job, result.assessment, info)
            for _, entries in groupby(result.trials, lambda entry: entry.search):
                tracker.add_batch(list(entries))
            if tracker.tracked not in (None, result.mlflow):
                result.mlflow = tracker.tracked
                write_whole(path / RESULT, result.to_json().encode())
            tracker.add_result(result, path)
    return result


def check_unchanged(path: Path, prepared: Prepared) -> ResumeInfo:
    """Returns what the job would need to be resumed."""
    earlier, now = ResumeInfo.read(path), resume_info(prepared)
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
        if now.terms.get(key) != value:
            raise InputError(
                f"{path / JOB}: {key} has changed since the job began, so its trials no longer "
                "hold. Change it back, or run the job into a new folder."
            )
    return now


def _finish(job: Job, path: Path, earlier: ResumeInfo | None, watch: Watch) -> Result:
    if job.data is None:
        raise InputError(
            f"The samples of {path} came from Python. Call tuner.tune as before, with the same "
            "`out`, and it goes on."
        )
    prepared = prepare(job, read_data(job, watch))
    if earlier:
        prepared = prepared._replace(notes=earlier.notes, remarks=earlier.remarks)
    info = check_unchanged(path, prepared).continuing(earlier)
    info.write(path)
    with connected(job.scheduler, job.memory) as cluster:
        return work_in(path, prepared, info, cluster, watch)


@known_keywords()
def resume(
    folder: str | Path,
    *,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    tracking: bool | None = None,
    tracking_uri: str | Path | None = None,
    experiment: str | None = None,
    watch: Watch = unwatched,
) -> Result:
    """Finish a stopped job, and log whatever MLflow lacks of it.

    The keywords say where it runs and logs, where that differs from before.
    """
    keys = given(locals(), "folder", "watch")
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
        if is_unfinished(path):
            return _finish(job, path, info, watch)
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
        f"{setting_text(best.params)}, with a CV score of {best.score:.4f}."
    )
