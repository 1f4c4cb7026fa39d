"""A job from its samples to its result. Each stage is a function from one record to the next."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from tuner._common.progress import Watch
from tuner.data.source import TableSource
from tuner.job.assessing import assess_finalists
from tuner.job.calibrating import calibrate
from tuner.job.conclusion import conclude
from tuner.job.config.schema import Job
from tuner.job.config.space import write_spaces
from tuner.job.data import Data
from tuner.job.finalists import best_settings, fit_models, lone_choice, predict
from tuner.job.importance import feature_weights, gains, steps_up
from tuner.job.plan import Plan, plan_searches
from tuner.job.searches import Searcher
from tuner.job.splits import Splits, split
from tuner.job.voting import make_voter
from tuner.parallel.workers import Runner, Workers
from tuner.records.files import POLYGONS
from tuner.records.job import Entry, Voted
from tuner.result.journal import Journal
from tuner.result.result import Result

LONE = "for lone pixels: "  # and then a family; no finalist has such a name

logger = logging.getLogger(__name__)


class Prepared(NamedTuple):
    """All that is settled, and checked, before the first trial."""

    job: Job  # with every default filled in
    data: Data
    plan: Plan
    splits: Splits
    notes: list[str]  # on the data
    remarks: list[str]  # on the search


def prepare(job: Job, data: Data) -> Prepared:
    splits = split(job, data)
    plan = plan_searches(job, data, means=bool(splits.reach and splits.reach.means))
    filled: dict[str, Any] = {"budget": plan.budget, "space": write_spaces(plan.spaces)}
    filled["plain"] = False  # the space says so now
    if isinstance(job.data, TableSource):
        filled["data"] = job.data.model_copy(update={"features": data.samples.features})
    remarks = [*plan.remarks, *splits.remarks]
    return Prepared(job.model_copy(update=filled), data, plan, splits, data.notes, remarks)


def compute(
    prepared: Prepared,
    journal: Journal,
    on_batch: Callable[[Sequence[Entry]], None],
    cluster: Runner | None,
    watch: Watch,
) -> Result:
    """What the journal has is replayed. `on_batch` gets every batch of trials."""
    job, data, plan, splits, notes, remarks = prepared
    with Workers(job.workers, job.memory) as workers:
        searcher = Searcher(job, plan, splits, data, cluster or workers, journal, on_batch, watch)
        voter = make_voter(job, plan, data, splits, workers)
        predictions, steps = [], {}
        for part in splits.rounds:
            searches = searcher.run(part)
            choices = best_settings(plan, searches, fill=part.outer_fold is not None)
            if voter:
                vote, search, _ = elected = voter(part.seen, searches)
                choices[search.spec.key], searches[search.spec.key] = vote, search
                steps = steps_up(searches, elected)
            if part.test is not None:
                assessed = choices | {step.column: step.choice for step in steps.values()}
                models, doubts = fit_models(plan, assessed, data, part.seen.rows, workers)
                predictions.append(predict(models, data, part.test, workers))

        choices = {key: choices[key] for key in choices if not searches[key].spec.repeat}
        if splits.design != "test":
            models, doubts = fit_models(plan, choices, data, slice(None), workers)
        lacking = {name: models[name].family for name in choices if models[name].uses_means}
        lone = {LONE + family: lone_choice(plan, searches, family) for family in lacking.values()}
        models |= fit_models(plan, lone, data, slice(None), workers)[0]
        made, held_out = calibrate(job, data, plan, splits.folds, choices | lone, models, workers)
        saved = {name: made[name] for name in choices}
        saved |= {name: replace(made[name], lone=made[LONE + f]) for name, f in lacking.items()}

    table = pd.concat(predictions).sort_values("row", ignore_index=True)
    found = assess_finalists(job, data, splits.design, searches, saved, table)
    result = conclude(job, data, plan, splits, searches, found, saved, searcher.trials)
    result.weights = feature_weights(plan, data, result.model())
    if voter:
        result.vote = Voted(members=vote.members, lean=vote.lean, smoothing=vote.smoothing)
        result.gains = gains(job, plan, splits, table, steps)
    result.notes += [doubts[name] for name in saved if name in doubts]
    for note in result.notes:
        logger.warning(note)
    result.left_out[:0], result.notes = notes, [*notes, *remarks, *result.notes]
    if data.survey:  # only then is GDAL loaded
        from tuner.job.scenes import quick_look, write_polygons

        polygons = journal.path.with_name(POLYGONS)
        write_polygons(data, splits.folds, result, held_out[result.best_name], polygons)
        result.picture = quick_look(data.survey, result, job.workers)
    return result
