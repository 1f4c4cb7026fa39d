"""A planned job from start to end: searches, finalists, comparison, result folder."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from tuner._common.addresses import without_passwords
from tuner._common.errors import Outage, outages
from tuner.job.comparison import compare, predictions_of
from tuner.job.completion import complete
from tuner.job.config.schema import CIRCUMSTANCES, Job
from tuner.job.finalists import choices_of, fit_models
from tuner.job.mirror import open_tracker
from tuner.job.plan import Plan
from tuner.job.searches import Searches
from tuner.parallel.cluster import connected
from tuner.parallel.workers import Runner, Watch, Workers, unwatched
from tuner.records.job import Entry, Result
from tuner.records.resume import DataSet, Ticket
from tuner.report.page import save_report
from tuner.result.folder import (
    POLYGONS,
    SAMPLES,
    TRIALS,
    adopt_rerun,
    claim,
    work_folder,
    write_result,
)
from tuner.result.journal import Journal
from tuner.tracking.location import resolve_uri, without_autologging
from tuner.tracking.tracker import Tracker

logger = logging.getLogger(__name__)


def circumstances_of(job: Job) -> dict[str, Any]:
    store = {"tracking_uri": without_passwords(resolve_uri(job.tracking_uri))}
    return job.model_dump(mode="json", include=CIRCUMSTANCES - {"out"}) | store


def ticket_of(plan: Plan) -> Ticket:
    job, parts = plan.job, {"training": plan.samples}
    if plan.design == "test" and (test := plan.stages[-1].test):
        parts["evaluation"] = test
    data = [
        DataSet(name=own.source, digest=own.digest(), rows=len(own), context=context)
        for context, own in parts.items()
    ]
    terms = job.model_dump(mode="json", exclude={"name", "data", *CIRCUMSTANCES})
    terms["data.features"] = plan.samples.model_features
    return Ticket(
        terms=terms,
        circumstances=circumstances_of(job),
        notes=plan.notes,
        remarks=plan.remarks,
        data=data,
    )


def _compute(
    plan: Plan, journal: Journal, tracker: Tracker, cluster: Runner | None, watch: Watch
) -> Result:
    job, predictions = plan.job, []
    trials: list[Entry] = []

    def record(entries: Sequence[Entry]) -> None:
        tracker.add_batch(entries)
        trials.extend(entries)

    with Workers(job.workers, job.memory) as workers:
        searches = Searches(plan, cluster or workers, journal, record, watch)
        for stage in plan.stages:
            found = searches.run(stage)
            choices = choices_of(plan, found, fill=stage.outer_fold is not None)
            models, doubts = fit_models(plan, choices, stage.train, stage.codes, workers)
            if stage.test is not None:
                predictions.append(predictions_of(plan, models, stage.test))
        choices = {key: own for key, own in choices.items() if not found[key].entrant.repeat}
        if plan.design == "holdout":
            models, doubts = fit_models(plan, choices, plan.samples, plan.codes, workers)
        models, held_out = complete(plan, {name: models[name] for name in choices}, workers)

    result = compare(plan, found, models, predictions, trials)
    for note in (*result.notes, *doubts):
        logger.warning(note)
    result.notes = [*plan.notes, *plan.remarks, *result.notes, *doubts]
    if plan.survey:
        from tuner.apply.reports import quick_look
        from tuner.job.polygons import write_polygons

        polygons = journal.path.with_name(POLYGONS)
        write_polygons(plan, plan.survey, result, held_out[result.best_name], polygons)
        result.picture = quick_look(plan.survey, result, job.workers)
    return result


@contextmanager
def writing_in(path: Path) -> Iterator[None]:
    try:
        with outages(f"The work in {path} cannot go on"):
            yield
    except OSError as error:
        raise Outage(f"The work in {path} cannot go on: {error.strerror or error}.") from error


def work_in(path: Path, plan: Plan, ticket: Ticket, cluster: Runner | None, watch: Watch) -> Result:
    """Finish the job in a folder that is locked for it, from whatever trials it has."""
    job, work = plan.job, work_folder(path)
    journal = Journal(work / TRIALS)
    for note in *plan.notes, *plan.remarks:
        logger.warning(note)
    if journal.count:
        logger.warning(f"Going on from the {journal.count:,} trials in {path}.")
    for learner in plan.learners.values():
        learner.family.load()
    # The workers fill the cores already, and BLAS rounds differently on several threads.
    with without_autologging(), threadpool_limits(1, "blas"), Tracker(job.out) as tracker:
        if job.tracking:
            open_tracker(tracker, job, plan.design, ticket)
        result = _compute(plan, journal, tracker, cluster, watch)
        result.mlflow = tracker.tracked
        if job.out or result.mlflow:
            save_report(result, work)
            write_result(result, work)
            adopt_rerun(path)
        tracker.add_result(result, path)
    return result


@outages()
def execute(plan: Plan, watch: Watch = unwatched) -> Result:
    with ExitStack() as stack:
        path = plan.job.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(writing_in(path))
        # First, so that a mistyped address costs the folder nothing.
        cluster = stack.enter_context(connected(plan.job.scheduler, plan.job.memory))
        text = f"{SAMPLES}{plan.digest}\n{plan.job.to_yaml()}"
        ticket = stack.enter_context(claim(path, text, ticket_of(plan)))
        return work_in(path, plan, ticket, cluster, watch)
