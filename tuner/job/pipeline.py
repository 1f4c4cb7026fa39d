"""A planned job from start to end: searches, finalists, comparison, result folder."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tuner.arrays import Ints
from tuner.data.samples import Samples
from tuner.errors import InputError
from tuner.job.comparison import compare, predictions_of
from tuner.job.completion import complete
from tuner.job.plan import Plan
from tuner.job.searches import Search, run_searches
from tuner.models.parameters import Setting
from tuner.models.scaling import Scaler
from tuner.result.folder import POLYGONS, claim
from tuner.result.model import Model
from tuner.result.record import Entry, Result
from tuner.search.registry import BASELINE
from tuner.search.space import setting_key
from tuner.tracking.tracker import Tracker
from tuner.workers import Watch, Workers, unwatched

logger = logging.getLogger(__name__)


def _finalists(searches: Mapping[str, Search]) -> dict[str, Setting]:
    """Each search's best setting, where it has one."""
    found = {name: search.best.params for name, search in searches.items() if search.best}
    if BASELINE not in found or len(found) == 1:
        failed = [t for s in searches.values() if not s.best for t in s.trials]
        cause = f"The first, {failed[0].params}: {failed[0].error}" if failed else "None was asked."
        raise InputError(f"No trial succeeded. {cause} Change the space or the strategy.")
    return found


def _fit(
    plan: Plan, settings: Mapping[str, Setting], samples: Samples, codes: Ints, workers: Workers
) -> tuple[dict[str, Model], list[str]]:
    """Models fitted from nothing, and notes on any that did not converge."""
    scaler = Scaler.fit(samples.x, samples.components)
    trainer = plan.family.trainer(scaler(samples.x), codes)
    distinct = {setting_key(setting): setting for setting in settings.values()}
    fits = {key: trainer.fit(setting, workers) for key, setting in distinct.items()}
    models, notes = {}, []
    for name, setting in settings.items():
        classifier, converged = fits[setting_key(setting)]
        models[name] = Model(
            plan.job.model,
            setting,
            samples.features,
            samples.named,
            plan.classes,
            scaler,
            classifier,
        )
        if not converged:
            notes.append(f"{name}: the last fit stopped before it converged.")
    return models, notes


def _open_tracker(tracker: Tracker, plan: Plan) -> None:
    job = plan.job
    params = job.model_dump(include={"model", "budget", "metric", "folds", "seed"})
    params |= {"strategies": ",".join(job.strategies), "assessment": plan.design}
    tracker.open(job.tracking_uri, job.experiment, job.name, params)
    for name, options in {BASELINE: {}, **job.strategies}.items():
        tracker.start_search(name, options)


def execute(plan: Plan, watch: Watch = unwatched) -> Result:
    job, notes = plan.job, list(plan.notes)
    for note in notes:
        logger.warning(note)
    with ExitStack() as stack:
        path = job.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = stack.enter_context(claim(path, f"# samples: {plan.digest}\n{job.to_yaml()}"))
        plan.family.load()
        tracker = stack.enter_context(Tracker())
        if job.tracking:
            _open_tracker(tracker, plan)
        trials: list[Entry] = []

        def record(entries: Sequence[Entry]) -> None:
            folder.append(entries)
            tracker.add_batch(entries)
            trials.extend(entries)

        def progress(name: str, more: float) -> None:
            if name in done:
                done[name] += more
                watch(f"{name} trials", done[name], plan.budget * len(plan.stages))

        predictions, done = [], dict.fromkeys(job.strategies, 0.0)
        with Workers(job.workers, job.memory) as workers:
            for stage in plan.stages:
                searches = run_searches(plan, stage, workers, record, progress)
                settings = _finalists(searches)
                if stage.outer_fold is not None:  # whose search finds nothing keeps the default
                    settings = {name: settings.get(name, settings[BASELINE]) for name in searches}
                models, doubts = _fit(plan, settings, stage.train, stage.codes, workers)
                if stage.test is not None:
                    predictions.append(predictions_of(plan, models, stage.test))
            if plan.design == "holdout":
                models, doubts = _fit(plan, settings, plan.samples, plan.codes, workers)
            models, held_out = complete(plan, models, workers)

        result = compare(plan, searches, models, predictions, trials)
        for note in (*result.notes, *doubts):
            logger.warning(note)
        result.notes = [*notes, *result.notes, *doubts]
        result.mlflow = tracker.tracked
        if plan.survey:
            from tuner.job.polygons import write_polygons

            write_polygons(plan, plan.survey, result, held_out[result.best_name], path / POLYGONS)
        folder.write(result)
        tracker.add_result(result, path)
    return result
