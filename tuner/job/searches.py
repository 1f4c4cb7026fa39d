"""The searches of one stage, and the choice among their trials."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from tuner.errors import StrategyError
from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.trial import Trial
from tuner.job.entrants import Entrant
from tuner.job.plan import Plan, Stage
from tuner.job.schema import LEAVE_ONE_OUT
from tuner.models.parameters import Setting
from tuner.models.registry import get_family
from tuner.result.record import Entry
from tuner.search.loop import search
from tuner.search.registry import BASELINE, make_strategy
from tuner.search.space import setting_key
from tuner.workers import Workers

Record = Callable[[Sequence[Entry]], None]
# Called with the trials, or parts of one, that a search has just got through.
Progress = Callable[[Entrant, float], None]


@dataclass(frozen=True)
class Search:
    entrant: Entrant
    trials: list[Entry]
    fault: str | None  # of the strategy, which ended the search early

    @property
    def best(self) -> Entry | None:
        return best_of(self.trials)

    @property
    def seconds(self) -> float:
        return self.trials[-1].elapsed if self.trials else 0.0


def best_of(trials: Iterable[Entry]) -> Entry | None:
    """The top score. A tie goes to a default, then to the simpler setting, then to the first."""
    scored = [trial for trial in trials if trial.score is not None]
    top = max((trial.score or 0.0 for trial in scored), default=None)
    tied = [trial for trial in scored if trial.score == top]
    tied = [trial for trial in tied if trial.strategy == BASELINE] or tied
    return min(
        (trial for trial in tied if trial.family == tied[0].family),
        key=lambda trial: get_family(trial.family).complexity(trial.params),
        default=None,
    )


def _evaluator(plan: Plan, stage: Stage, family: str, workers: Workers) -> Evaluator:
    common = plan.learners[family], stage.train.x, stage.codes, stage.folds, plan.job.metric
    if plan.job.folds == LEAVE_ONE_OUT:
        return Evaluator.leaving_out(*common, workers, stage.train.group_codes())
    return Evaluator.on_folds(*common, workers)


class _Searcher:
    """Runs one family's searches on one stage."""

    def __init__(self, plan: Plan, stage: Stage, evaluator: Evaluator, progress: Progress) -> None:
        self._plan, self._stage, self._evaluator, self._progress = plan, stage, evaluator, progress
        # A strategy that ignores its seed asks for the same batches in each repeat.
        self._earlier: dict[Hashable, tuple[list[Trial], float]] = {}
        self._saved = 0.0  # the seconds that this has spared the running search

    def _evaluate(self, entrant: Entrant, settings: Sequence[Setting]) -> list[Trial]:
        key, advance = (entrant.name, *map(setting_key, settings)), partial(self._progress, entrant)
        if key in self._earlier:
            trials, seconds = self._earlier[key]
            self._saved += seconds
            advance(len(trials))
            return trials
        start = time.perf_counter()
        trials = self._evaluator.evaluate(settings, advance)
        self._earlier[key] = trials, time.perf_counter() - start
        return trials

    def _batches(self, entrant: Entrant) -> Iterator[list[Trial]]:
        plan, evaluate = self._plan, partial(self._evaluate, entrant)
        if entrant.strategy == BASELINE:
            yield evaluate([plan.baseline(entrant.family)])
            return
        space, seed = plan.spaces[entrant.family], (plan.job.seed + entrant.repeat) % 2**32
        options = plan.job.strategies[entrant.strategy]
        strategy = make_strategy(entrant.strategy, space, plan.budget, seed, options)
        yield from search(strategy, space, plan.budget, evaluate)

    def run(self, entrant: Entrant, record: Record) -> Search:
        trials: list[Entry] = []
        start, self._saved, fault = time.perf_counter(), 0.0, None
        try:
            for number, batch in enumerate(self._batches(entrant)):
                elapsed = time.perf_counter() - start + self._saved
                place = {"outer_fold": self._stage.outer_fold, "batch": number, "elapsed": elapsed}
                entries = [Entry.of(trial, **vars(entrant), **place) for trial in batch]
                record(entries)
                trials += entries
        except StrategyError as error:
            fault = str(error)
        self._progress(entrant, self._plan.budget - len(trials))
        return Search(entrant, trials, fault)


def run_searches(
    plan: Plan, stage: Stage, workers: Workers, record: Record, progress: Progress
) -> dict[str, Search]:
    """Each entrant's search by its key, all on the same folds. `record` gets each batch."""
    searches: dict[str, Search] = {}
    for family, entrants in groupby(plan.entrants, lambda entrant: entrant.family):
        searcher = _Searcher(plan, stage, _evaluator(plan, stage, family, workers), progress)
        searches |= {entrant.key: searcher.run(entrant, record) for entrant in entrants}
    return searches
