"""How a job starts in MLflow, whether it is new, resumed or only logged late."""

from tuner.job.config.schema import Job
from tuner.job.entrants import entrants_of
from tuner.records.resume import Ticket
from tuner.tracking.tracker import Tracker


def open_tracker(tracker: Tracker, job: Job, design: str, ticket: Ticket) -> None:
    params = job.model_dump(include={"model", "budget", "metric", "folds", "seed", "repeats"})
    params |= {"strategies": ",".join(job.strategies), "assessment": design}
    tracker.open(job.tracking_uri, job.experiment, job.name, params, ticket)
    for entrant in entrants_of(job):
        own = {"strategy": entrant.strategy, "model": entrant.family}
        options = job.strategies.get(entrant.strategy, {})
        tracker.start_search(entrant.key, options | own | {"seed": job.seed + entrant.repeat})
