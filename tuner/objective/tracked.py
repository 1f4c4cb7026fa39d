"""A search's trials, saved to its folder and logged to MLflow."""

import time

from tuner.objective.folder import Folder
from tuner.objective.numbered import NumberedSearch
from tuner.objective.plan import Plan
from tuner.records.job import Entry
from tuner.records.resume import ResumeInfo
from tuner.search.choices import label
from tuner.search.trial import Trial
from tuner.tracking.tracker import Scoring, Tracker


def scoring_of(plan: Plan) -> Scoring:
    return Scoring("score", plan.sign)


def open_tracker(
    tracker: Tracker,
    plan: Plan,
    name: str,
    uri: str | None,
    experiment: str | None,
    info: ResumeInfo | None,
) -> None:
    terms = {"strategy": plan.strategy, "direction": plan.direction, "seed": plan.seed}
    tracker.open(uri, experiment, name, terms | {"budget": plan.budget}, info)
    options = {key: v if isinstance(v, str) else label(v) for key, v in plan.options.items()}
    tracker.start_search(plan.strategy, options | terms)


def log_best(tracker: Tracker, plan: Plan, best: Trial) -> None:
    assert best.score is not None
    tracker.add_best(plan.strategy, best.params, best.score, scoring_of(plan))


def record_trials(search: NumberedSearch, folder: Folder | None, tracker: Tracker) -> None:
    """Take up the folder's trials, and have each new one saved and logged as it finishes."""
    name, scoring = search.plan.strategy, scoring_of(search.plan)
    saved = folder.entries if folder else []
    start = time.perf_counter() - (saved[-1].elapsed if saved else 0)

    def record(number: int, trial: Trial) -> None:
        place = {"strategy": name, "name": name, "family": "", "batch": number, "batch_size": 1}
        entry = Entry.of(trial, **place, elapsed=time.perf_counter() - start)
        if folder:
            folder.append(entry)
        tracker.add_batch([entry], scoring)

    search.restore({entry.batch: entry for entry in saved})
    tracker.add_batch(saved, scoring)
    search.on_trial = record
