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
from tuner.job.fitting import Fitter
from tuner.job.importance import feature_weights, gains, steps_up
from tuner.job.methods import cut_short
from tuner.job.pace import Pace
from tuner.job.plan import Plan, plan_searches, vote_spec
from tuner.job.scope import Chosen, Scope
from tuner.job.scoring import Scoring, metric_of
from tuner.job.searches import Searcher
from tuner.job.splits import Round, Splits, short_cut, split, with_cuts
from tuner.job.voting import Voter, make_voter
from tuner.parallel.workers import Runner, Workers
from tuner.records.files import POLYGONS
from tuner.records.job import Cuts, Entry, Voted
from tuner.result.journal import Journal
from tuner.result.model import Model
from tuner.result.result import Result

LONE = "for lone pixels: "  # and then a family; no finalist has such a name
# Models, notes on them, and what their settings say of each sample when it is held out.
Saved = tuple[dict[str, Model], dict[str, str], dict[str, Array]]

logger = logging.getLogger(__name__)


class Prepared(NamedTuple):
    """All that is settled, and checked, before the first trial."""

    job: Job  # with every default filled in
    data: Data
    plan: Plan
    splits: Splits
    notes: list[str]  # on the data
    remarks: list[str]  # on the search

    def with_cuts(self, cuts: Cuts) -> "Prepared":
        # Two folds are fitted side by side, in less time than a race's heats take in turn.
        plan = self.plan._replace(races=self.plan.races and not cuts.folds)
        return self._replace(plan=plan, splits=with_cuts(self.job, self.data, self.splits, cuts))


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


def _choose(part: Round, searcher: Searcher, voter: Voter | None, pace: Pace) -> Chosen:
    plan, searches = searcher.plan, searcher.run(part)
    chosen = Chosen(searches, best_settings(plan, searches, fill=part.outer_fold is not None), {})
    if voter:
        vote, search, _ = elected = voter(part.seen, searches, pace.members(chosen))
        chosen.choices[search.spec.key], searches[search.spec.key] = vote, search
        if not plan.local:  # where they would double the fits
            chosen.steps.update(steps_up(searches, elected))
    return chosen


def _predictions(
    part: Round, chosen: Chosen, fitter: Fitter, workers: Workers
) -> list[pd.DataFrame]:
    """Of the round's test samples, if it has any."""
    if part.test is None:
        return []
    assessed = chosen.choices | {step.column: step.choice for step in chosen.steps.values()}
    models, _ = fit_models(fitter, assessed, part.rows, workers)
    if chances := fitter.plan.metric.chances:
        models, _ = calibrate(fitter, part.seen, part.seen.trains, assessed, models, workers)
    return [predict(models, fitter.data, part.test, chances, workers)]


def _saved_models(
    job: Job, splits: Splits, chosen: Chosen, fitter: Fitter, workers: Workers
) -> Saved:
    data, plan, searches = fitter.data, fitter.plan, chosen.searches
    choices = {key: one for key, one in chosen.choices.items() if not searches[key].spec.repeat}
    rows = splits.widest.train if splits.thinned else np.arange(len(data.y))
    seen, trains = splits.calibrating(data)
    models, doubts = fit_models(fitter, choices, rows, workers)
    lacking = {name: models[name].family for name in choices if models[name].uses_means}
    lone = {LONE + family: lone_choice(plan, searches, family) for family in lacking.values()}
    models |= fit_models(fitter, lone, rows, workers)[0]
    models, answers = calibrate(fitter, seen, trains, choices | lone, models, workers)
    held_out = {name: np.zeros_like(data.y) for name in choices}
    for name, whole in held_out.items():
        whole[seen.rows] = answers[name]
    made = with_novelty(job, data, plan, splits, models)
    saved = {name: made[name] for name in choices}
    saved |= {name: replace(made[name], lone=made[LONE + f]) for name, f in lacking.items()}
    return saved, doubts, held_out


def compute(
    prepared: Prepared,
    journal: Journal,
    on_batch: Callable[[Sequence[Entry]], None],
    cluster: Runner | None,
    watch: Watch,
    pace: Pace,
    reused: Sequence[Entry] = (),
) -> Result:
    """What the journal has is replayed. `on_batch` gets every batch of trials.

    `reused` are the trials of the same job with a smaller budget.
    """
    job, data, plan, splits, notes, remarks = prepared
    with Workers(job.workers, job.memory) as workers:
        fitter = Fitter(plan, data, runner := cluster or workers)
        searcher = Searcher(job, plan, splits, data, runner, journal, on_batch, watch, pace, reused)
        voter, tables = make_voter(job, fitter, splits, workers), []
        for number, part in enumerate(splits.rounds):
            fitter.forget()
            pace.begin(splits, number)
            whole = _choose(part, searcher, voter, pace)
            if part.outer_fold is not None:
                tables += _predictions(part, pace.for_outer_fold(whole), fitter, workers)

        def finish(scope: Scope) -> tuple[Plan, Splits, Chosen, list[pd.DataFrame], Saved]:
            cut, chosen = scope.of_splits(prepared.splits, data, job.seed), scope.of_choices(whole)
            fitting = fitter
            if scope.local != prepared.plan.local:
                fitting = Fitter(prepared.plan._replace(local=scope.local), data, runner)
            last = _predictions(cut.rounds[-1], chosen, fitting, workers)
            saved = _saved_models(job, cut, chosen, fitting, workers)
            return fitting.plan, cut, chosen, last, saved

        plan, splits, chosen, last, (saved, doubts, held_out) = pace.finish(whole, finish, workers)

    searches, choices, steps = chosen
    table = pd.concat([*tables, *last]).sort_values("row", ignore_index=True)
    scoring = Scoring(job, data, plan.metric, table)
    assessed = {key: search for key, search in searches.items() if key in table}
    found = assess_finalists(job, data, splits.design, assessed, saved, table, scoring)
    result = conclude(job, data, plan, splits, searches, found, saved, searcher.trials)
    changes = (prepared.plan, plan), (prepared.splits, splits), (whole, chosen)
    if cuts := cut_short(job, *changes, pace.fewer_members):
        result.notes.insert(0, cuts)
        result.methods += f" {cuts}"
    result.weights = feature_weights(plan, data, result.model())
    if job.vote:
        vote = choices[vote_spec(job).key]
        result.vote = Voted(members=vote.members, lean=vote.lean, smoothing=vote.smoothing)
        result.gains = gains(plan, splits, scoring, steps)
    result.notes += [doubts[name] for name in saved if name in doubts]
    for note in result.notes:
        logger.warning(note)
    remarks = [*remarks, *short_cut(job, data, splits)]
    result.left_out[:0], result.notes = notes, [*notes, *remarks, *result.notes]
    if data.survey:  # only then is GDAL loaded
        from tuner.job.scenes import by_year, quick_look, write_polygons

        polygons = journal.path.with_name(POLYGONS)
        write_polygons(data, splits.folds, result, held_out[result.best_name], polygons)
        result.years, result.years_left_out = by_year(data.survey, result)
        result.picture = quick_look(data.survey, result, job.workers)
    return result
