"""`optimize`: a whole search, with its folder, its workers and MLflow."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from tuner._common.errors import InputError, StrategyError
from tuner._common.keywords import given, known_keywords
from tuner._common.validation import seconds, validated
from tuner.objective.folder import Folder, claimed
from tuner.objective.numbered import NumberedSearch
from tuner.objective.outcome import Objective, races
from tuner.objective.plan import Configured, Direction, read_plan
from tuner.objective.running import run_trials
from tuner.objective.search import Written
from tuner.objective.tracked import log_best, open_tracker, record_trials
from tuner.parallel.cluster import connected
from tuner.parallel.memory import DEFAULT_MEMORY
from tuner.parallel.workers import Runner, Workers
from tuner.search.trial import Trial
from tuner.tracking.process import tracker_for
from tuner.tracking.tracker import Tracker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Optimized:
    """What `optimize` found. Scores have the objective's sign."""

    best: Trial
    trials: list[Trial] = field(repr=False)  # in the order asked, with those of earlier calls
    run_id: str | None  # in MLflow


class _Runtime(BaseModel):
    """Where and how a search runs."""

    name: str = Field(min_length=1, max_length=200)
    timeout: Annotated[float | None, BeforeValidator(seconds)] = Field(None, gt=0)
    out: Path | None = None
    workers: int = Field(1, ge=1, le=1024)
    scheduler: str | None = None
    tracking: bool = True
    tracking_uri: str | Path | None = None
    experiment: str | None = None


def _name_of(objective: Objective) -> str:
    name = getattr(objective, "__name__", "")
    return name if name.isidentifier() else "objective"


def _finishes(
    objective: Objective, search: NumberedSearch, runner: Runner | None, timeout: float | None
) -> bool:
    """Whether the search came to its end. One that did not keeps the trials that it has."""
    try:
        run_trials(objective, search, runner, timeout)
        if search.done:
            return True
        logger.warning(f"The timeout ended the search after {len(search.finished):,} trials.")
    except StrategyError as error:
        if not search.best:
            raise
        logger.warning(f"The search ended after {len(search.finished):,} trials. {error}")
    return False


def _best(search: NumberedSearch, folder: Folder | None) -> Trial:
    best, trials = search.best, search.trials
    if not trials:
        raise StrategyError(f"The strategy {search.plan.strategy!r} asked for no setting.")
    if failed := [trial for trial in trials if trial.state == "failed"]:
        first = f"The first, with {failed[0].params}: {failed[0].error}"
        if best:
            logger.warning(f"{len(failed):,} of {len(trials):,} trials failed. {first}")
            return best
        if folder:  # or the objective, once mended, would be answered with these failures
            folder.clear()
        raise InputError(f"All {len(trials):,} trials failed. {first}")
    assert best
    return best


@known_keywords()
def optimize(
    objective: Objective,
    space: Written,
    strategy: Configured = "optuna",
    budget: int | None = None,
    direction: Direction = "maximize",
    *,
    seed: int = 0,
    timeout: float | str | None = None,
    name: str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    tracking: bool | None = None,
    tracking_uri: str | Path | None = None,
    experiment: str | None = None,
) -> Optimized:
    """Search for the parameters with which a function scores best.

    A trial fails if the function raises an exception or gives no finite number, and the search goes
    on. If all trials fail, an `InputError` gives the first cause.

    Args:
        objective: A function that takes a dictionary of parameters and returns a score. If it
            yields its score so far, after each fold or epoch, it is stopped when it is behind.
        space: A list of choices or a `Range` for each parameter. A list of such mappings searches
            all of them.
        strategy: The way to search: a name, or one name with its options, as in `{"ga":
            {"population": 20}}`.
        budget: The number of different settings to try. By default it is 48, or all the settings of
            a grid over lists.
        direction: Whether to `"maximize"` or `"minimize"` the score.
        seed: Fixes the search, so that the same scores lead to the same trials.
        timeout: The time after which no trial starts, in seconds or as in `"10m"`.
        name: The name of the MLflow run. By default it is the function's.
        out: A folder that keeps the trials. The same call goes on from them, and a larger budget
            extends the search.
        workers: The number of threads that call the function. By default only yours does.
        scheduler: The address of a Dask scheduler, whose workers then call the function.
        tracking: Whether to log to MLflow, as it does by default.
        tracking_uri: MLflow's store, as for a job.
        experiment: The MLflow experiment to log to.

    Returns:
        A record with the `best` trial, all the `trials`, and MLflow's `run_id`. A trial has its
        `params`, `score`, `seconds`, `state` and `error`.
    """
    keys = given(locals(), "objective", "space", "strategy", "budget", "direction", "seed")
    if not callable(objective):
        raise InputError(f"The objective must be a function of one dict, not {objective!r}.")
    runtime = validated(_Runtime, {"name": _name_of(objective)} | keys)
    plan = read_plan(space, strategy, budget, direction, seed)
    search = NumberedSearch(plan, spread=runtime.timeout is not None, racing=races(objective))
    with ExitStack() as stack:
        # Before the folder, so that a mistyped address costs it nothing.
        runner: Runner | None = stack.enter_context(connected(runtime.scheduler, DEFAULT_MEMORY))
        folder = stack.enter_context(claimed(runtime.out, plan, runtime.name))
        tracker = stack.enter_context(tracker_for(None) if runtime.tracking else Tracker())
        if runtime.tracking:
            uri = str(runtime.tracking_uri) if runtime.tracking_uri else None
            info = folder.tracking if folder else None
            open_tracker(tracker, plan, runtime.name, uri, runtime.experiment, info)
        if not runner and runtime.workers > 1:
            runner = stack.enter_context(Workers(runtime.workers))
        record_trials(search, folder, tracker)
        if not _finishes(objective, search, runner, runtime.timeout) and folder:
            folder.start_new_runs()
        best = _best(search, folder)
        log_best(tracker, plan, best)
        trials, tracked = list(map(plan.parameters.trial, search.trials)), tracker.tracked
        return Optimized(plan.parameters.trial(best), trials, tracked.run_id if tracked else None)
