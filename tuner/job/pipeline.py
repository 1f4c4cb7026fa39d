"""A planned job from start to end: searches, finalists, comparison, result folder."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from threadpoolctl import threadpool_limits

from tuner.job.comparison import compare, predictions_of
from tuner.job.completion import complete
from tuner.job.entrants import Entrant
from tuner.job.finalists import choices_of, fit_models
from tuner.job.plan import Plan
from tuner.job.searches import run_searches
from tuner.report.page import save_report
from tuner.result.folder import POLYGONS, claim
from tuner.result.record import Entry, Result
from tuner.search.registry import BASELINE
from tuner.tracking.location import without_autologging
from tuner.tracking.tracker import Tracker
from tuner.workers import Watch, Workers, unwatched

logger = logging.getLogger(__name__)


def _open_tracker(tracker: Tracker, plan: Plan) -> None:
    job = plan.job
    params = job.model_dump(include={"model", "budget", "metric", "folds", "seed", "repeats"})
    params |= {"strategies": ",".join(job.strategies), "assessment": plan.design}
    tracker.open(job.tracking_uri, job.experiment, job.name, params)
    tracker.add_data(plan.samples, "training")
    if plan.design == "test" and (test := plan.stages[-1].test):
        tracker.add_data(test, "evaluation")
    for entrant in plan.entrants:
        own = {"strategy": entrant.strategy, "model": entrant.family}
        options = job.strategies.get(entrant.strategy, {})
        tracker.start_search(entrant.key, options | own | {"seed": job.seed + entrant.repeat})


def execute(plan: Plan, watch: Watch = unwatched) -> Result:
    job, notes = plan.job, [*plan.notes, *plan.remarks]
    for note in notes:
        logger.warning(note)
    with ExitStack() as stack:
        path = job.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = stack.enter_context(claim(path, f"# samples: {plan.digest}\n{job.to_yaml()}"))
        for learner in plan.learners.values():
            learner.family.load()
        stack.enter_context(without_autologging())
        # The workers fill the cores already, and BLAS rounds differently on several threads.
        stack.enter_context(threadpool_limits(1, "blas"))
        tracker = stack.enter_context(Tracker())
        if job.tracking:
            _open_tracker(tracker, plan)
        trials: list[Entry] = []

        def record(entries: Sequence[Entry]) -> None:
            folder.append(entries)
            tracker.add_batch(entries)
            trials.extend(entries)

        def progress(entrant: Entrant, more: float) -> None:
            if entrant.strategy != BASELINE:
                done[entrant.name] = done.get(entrant.name, 0) + more
                total = plan.budget * len(plan.stages) * job.repeats
                watch(f"{entrant.name} trials", done[entrant.name], total)

        predictions = []
        done: dict[str, float] = {}
        with Workers(job.workers, job.memory) as workers:
            for stage in plan.stages:
                searches = run_searches(plan, stage, workers, record, progress)
                choices = choices_of(plan, searches, fill=stage.outer_fold is not None)
                models, doubts = fit_models(plan, choices, stage.train, stage.codes, workers)
                if stage.test is not None:
                    predictions.append(predictions_of(plan, models, stage.test))
            choices = {key: own for key, own in choices.items() if not searches[key].entrant.repeat}
            if plan.design == "holdout":
                models, doubts = fit_models(plan, choices, plan.samples, plan.codes, workers)
            models, held_out = complete(plan, {name: models[name] for name in choices}, workers)

        result = compare(plan, searches, models, predictions, trials)
        for note in (*result.notes, *doubts):
            logger.warning(note)
        result.notes = [*notes, *result.notes, *doubts]
        result.mlflow = tracker.tracked
        if plan.survey:
            from tuner.job.pictures import quick_look
            from tuner.job.polygons import write_polygons

            write_polygons(plan, plan.survey, result, held_out[result.best_name], path / POLYGONS)
            result.picture = quick_look(plan.survey, result, job.workers)
        if job.out or result.mlflow:
            save_report(result, path)
        folder.write(result)
        tracker.add_result(result, path)
    return result
