"""A job from its samples to its result. Each stage is a function from one record to the next."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Array
from tuner._common.progress import Watch
from tuner.data.source import TableSource
from tuner.job.assessing import assess_finalists
from tuner.job.calibrating import calibrate, with_novelty
from tuner.job.conclusion import conclude
from tuner.job.config.preset import for_task
from tuner.job.config.schema import Job
from tuner.job.config.space import write_spaces
from tuner.job.data import Data
from tuner.job.finalists import best_settings, fit_models, lone_choice, predict
from tuner.job.fitting import Choice, Fitter
from tuner.job.importance import Step, feature_weights, gains, steps_up
from tuner.job.plan import Plan, plan_searches, vote_spec
from tuner.job.scoring import Scoring, metric_of
from tuner.job.searches import Search, Searcher
from tuner.job.splits import Splits, split
from tuner.job.voting import make_voter
from tuner.parallel.workers import Runner, Workers
from tuner.records.files import POLYGONS
from tuner.records.job import Entry, Voted
from tuner.result.journal import Journal
from tuner.result.model import Model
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
    job = for_task(job, data.task.continuous)
    metric = metric_of(job, data.classes, data.y, data.samples.weights is not None)
    if data.survey and (metric.chances or data.task.continuous):  # only labels are smoothed
        reach = replace(data.survey.reach, smoothing=False)
        data = replace(data, survey=replace(data.survey, reach=reach))
    splits = split(job, data)
    tested = np.concatenate([part.test.labels for part in splits.rounds if part.test is not None])
    Scoring(job, data, metric, pd.DataFrame({"reference": tested})).check()
    plan = plan_searches(job, data, metric, means=bool(splits.reach and splits.reach.means))
    filled: dict[str, Any] = {"budget": plan.budget, "space": write_spaces(plan.spaces)}
    filled["plain"] = False  # the space says so now
    if isinstance(job.data, TableSource):
        filled["data"] = job.data.model_copy(update={"features": data.samples.features})
    remarks = [*plan.remarks, *splits.remarks]
    return Prepared(job.model_copy(update=filled), data, plan, splits, data.notes, remarks)


class _Rounds(NamedTuple):
    """What the last round chose, and what all the rounds' models predicted."""

    searches: dict[str, Search]
    choices: dict[str, Choice]
    steps: dict[str, Step]  # from the untuned model to the vote, if there is one
    table: pd.DataFrame
    fitted: tuple[dict[str, Model], dict[str, str]]  # in the last round that had test samples


def _run_rounds(
    prepared: Prepared, searcher: Searcher, fitter: Fitter, workers: Workers
) -> _Rounds:
    job, data, plan, splits, *_ = prepared
    voter, predictions, steps = make_voter(job, fitter, splits, workers), [], {}
    for part in splits.rounds:
        fitter.forget()
        searches = searcher.run(part)
        choices = best_settings(plan, searches, fill=part.outer_fold is not None)
        if voter:
            vote, search, _ = elected = voter(part.seen, searches)
            choices[search.spec.key], searches[search.spec.key] = vote, search
            steps = {} if plan.local else steps_up(searches, elected)  # which would double the fits
        if part.test is not None:
            assessed = choices | {step.column: step.choice for step in steps.values()}
            models, _ = fitted = fit_models(fitter, assessed, part.rows, workers)
            if plan.metric.chances:
                models = calibrate(fitter, part.seen, part.seen.trains, assessed, models, workers)[
                    0
                ]
            predictions.append(predict(models, data, part.test, plan.metric.chances, workers))
    choices = {key: choices[key] for key in choices if not searches[key].spec.repeat}
    table = pd.concat(predictions).sort_values("row", ignore_index=True)
    return _Rounds(searches, choices, steps, table, fitted)


def _saved_models(
    prepared: Prepared, rounds: _Rounds, fitter: Fitter, workers: Workers
) -> tuple[dict[str, Model], dict[str, str], dict[str, Array]]:
    """With notes on them, and what their settings say of each sample when it is held out."""
    (job, data, plan, splits, *_), choices, (models, doubts) = (
        prepared,
        rounds.choices,
        rounds.fitted,
    )
    rows, (seen, trains) = np.arange(len(data.y)), splits.calibrating(data)
    if splits.design != "test":
        models, doubts = fit_models(fitter, choices, rows, workers)
    lacking = {name: models[name].family for name in choices if models[name].uses_means}
    lone = {
        LONE + family: lone_choice(plan, rounds.searches, family) for family in lacking.values()
    }
    models |= fit_models(fitter, lone, rows, workers)[0]
    models, answers = calibrate(fitter, seen, trains, choices | lone, models, workers)
    held_out = {name: np.zeros_like(data.y) for name in choices}
    for name, whole in held_out.items():
        whole[seen.rows] = answers[name]
    made = with_novelty(job, data, plan, splits.folds, models)
    saved = {name: made[name] for name in choices}
    saved |= {name: replace(made[name], lone=made[LONE + f]) for name, f in lacking.items()}
    return saved, doubts, held_out


def compute(
    prepared: Prepared,
    journal: Journal,
    on_batch: Callable[[Sequence[Entry]], None],
    cluster: Runner | None,
    watch: Watch,
    reused: Sequence[Entry] = (),
) -> Result:
    """What the journal has is replayed. `on_batch` gets every batch of trials.

    `reused` are the trials of the same job with a smaller budget.
    """
    job, data, plan, splits, notes, remarks = prepared
    with Workers(job.workers, job.memory) as workers:
        fitter = Fitter(plan, data, runner := cluster or workers)
        searcher = Searcher(job, plan, splits, data, runner, journal, on_batch, watch, reused)
        searches, choices, steps, table, _ = rounds = _run_rounds(
            prepared, searcher, fitter, workers
        )
        saved, doubts, held_out = _saved_models(prepared, rounds, fitter, workers)

    scoring = Scoring(job, data, plan.metric, table)
    found = assess_finalists(job, data, splits.design, searches, saved, table, scoring)
    result = conclude(job, data, plan, splits, searches, found, saved, searcher.trials)
    result.weights = feature_weights(plan, data, result.model())
    if job.vote:
        vote = choices[vote_spec(job).key]
        result.vote = Voted(members=vote.members, lean=vote.lean, smoothing=vote.smoothing)
        result.gains = gains(plan, splits, scoring, steps)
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
