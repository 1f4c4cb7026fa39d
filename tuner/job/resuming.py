"""Finishing a job that was stopped, or only its record in MLflow."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from tuner._common.errors import InputError, unknown
from tuner._common.files import write_whole
from tuner.data.table import read_text
from tuner.job.api import plan_from_files
from tuner.job.config.reading import read_job
from tuner.job.config.schema import CIRCUMSTANCES, Job
from tuner.job.mirror import open_tracker
from tuner.job.pipeline import circumstances_of, ticket_of, work_in, writing_in
from tuner.job.plan import Plan
from tuner.job.searches import best_of
from tuner.parallel.cluster import connected
from tuner.parallel.workers import Watch, unwatched
from tuner.records.job import Result
from tuner.records.resume import Ticket
from tuner.result.folder import JOB, RESULT, TRIALS, is_unfinished, load, locked
from tuner.result.journal import read_entries
from tuner.search.parameters import setting_text
from tuner.tracking.location import remembered_uri
from tuner.tracking.tracker import Tracker


def _log_late(job: Job, path: Path, ticket: Ticket | None) -> Result:
    result = load(path)
    if job.tracking and ticket:
        ticket.circumstances |= circumstances_of(job)
        ticket.write(path)
        with Tracker(path) as tracker:
            open_tracker(tracker, job, result.assessment, ticket)
            for _, entries in groupby(result.trials, lambda entry: entry.search):
                tracker.add_batch(list(entries))
            if tracker.tracked not in (None, result.mlflow):
                result.mlflow = tracker.tracked
                write_whole(path / RESULT, result.to_json().encode())
            tracker.add_result(result, path)
    return result


def check_unchanged(path: Path, plan: Plan) -> Ticket:
    """Returns the plan's ticket."""
    earlier, now = Ticket.read(path), ticket_of(plan)
    if earlier:
        same = [own.digest for own in earlier.data] == [own.digest for own in now.data]
    else:
        same = plan.digest in read_text(path / JOB).split()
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


def _finish(job: Job, path: Path, earlier: Ticket | None, watch: Watch) -> Result:
    if job.data is None:
        raise InputError(
            f"The samples of {path} came from Python. Call tuner.tune as before, with the same "
            "`out`, and it goes on."
        )
    plan = plan_from_files(job, watch)
    if earlier:
        plan = replace(plan, notes=earlier.notes, remarks=earlier.remarks)
    ticket = check_unchanged(path, plan).continuing(earlier)
    ticket.write(path)
    with connected(job.scheduler, job.memory) as cluster:
        return work_in(path, plan, ticket, cluster, watch)


def resume(folder: str | Path, *, watch: Watch = unwatched, **options: Any) -> Result:
    """Finish a stopped job, and log whatever MLflow lacks of it.

    `options` say where it runs and logs, where that differs from before.
    """
    path = Path(folder).resolve()
    if not (path / JOB).is_file():
        raise InputError(f"{folder} is not a result folder: it has no {JOB}. Give a run's --out.")
    for name in options.keys() - (CIRCUMSTANCES - {"out"}):
        raise unknown("option", name, sorted(CIRCUMSTANCES - {"out"}))
    with writing_in(path), locked(path):
        ticket = Ticket.read(path)
        before = dict(ticket.circumstances) if ticket else {}
        before["tracking_uri"] = remembered_uri(before.get("tracking_uri"))
        given = {name: value for name, value in options.items() if value is not None}
        if "tracking_uri" in given:
            given.setdefault("tracking", True)
        job = read_job(path / JOB, out=path, **before | given)
        if is_unfinished(path):
            return _finish(job, path, ticket, watch)
        # A folder from a service has no ticket, and is logged only on request.
        return _log_late(job, path, ticket or (Ticket() if "tracking_uri" in given else None))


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
