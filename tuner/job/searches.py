"""The searches of one stage, and the choice among their trials."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.trial import Trial
from tuner.job.plan import Plan, Stage
from tuner.models.family import Family
from tuner.result.record import Entry
from tuner.search.loop import search
from tuner.search.registry import BASELINE, make_strategy
from tuner.workers import Workers

# Called with a strategy's name and the trials, or parts of one, that it has just got through.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Search:
    trials: list[Entry]
    best: Entry | None  # None if no trial succeeded
    seconds: float


def best_of(trials: Iterable[Entry], family: Family) -> Entry | None:
    """The top score. A tie goes to the default, then to the simpler setting, then to the first."""

    def rank(trial: Entry) -> tuple[object, ...]:
        assert trial.score is not None
        return -trial.score, trial.strategy != BASELINE, family.complexity(trial.params)

    return min((trial for trial in trials if trial.score is not None), key=rank, default=None)


def run_searches(
    plan: Plan,
    stage: Stage,
    workers: Workers,
    record: Callable[[Sequence[Entry]], None],
    progress: Progress,
) -> dict[str, Search]:
    """The default and then each strategy, on the same folds. `record` gets each batch."""
    job, family = plan.job, plan.family
    train = stage.train
    evaluator = Evaluator(
        family, train.x, stage.codes, stage.folds, job.metric, workers, train.components
    )
    searches = {}
    for name in (BASELINE, *job.strategies):
        evaluate = partial(evaluator.evaluate, advance=partial(progress, name))
        start = time.perf_counter()
        batches: Iterable[list[Trial]]
        if name == BASELINE:
            batches = [evaluate([family.baseline(len(train.model_features))])]
        else:
            strategy = make_strategy(name, plan.space, plan.budget, job.seed, job.strategies[name])
            batches = search(strategy, plan.space, plan.budget, evaluate)
        trials: list[Entry] = []
        for number, batch in enumerate(batches):
            entries = [Entry.of(trial, name, stage.outer_fold, number) for trial in batch]
            record(entries)
            trials += entries
        if name != BASELINE:
            progress(name, plan.budget - len(trials))
        searches[name] = Search(trials, best_of(trials, family), time.perf_counter() - start)
    return searches
