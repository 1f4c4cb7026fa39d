"""The searches of one stage, and the choice among their trials."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice

from tuner._common.errors import InputError, StrategyError
from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.judges import Judges
from tuner.job.config.schema import LEAVE_ONE_OUT
from tuner.job.entrants import Entrant
from tuner.job.plan import Plan, Stage
from tuner.models.registry import get_family
from tuner.parallel.workers import Runner, Watch
from tuner.records.job import Entry
from tuner.result.journal import Journal
from tuner.search.loop import search
from tuner.search.parameters import Setting
from tuner.search.registry import BASELINE, make_strategy
from tuner.search.space import setting_key
from tuner.search.spread import spread_order
from tuner.search.trial import Trial

MOST_PATHS = 12  # in a batch, which is the most that a stop can lose

# A strategy that ignores its seed asks for the same batches in each repeat. With their seconds.
Earlier = dict[Hashable, tuple[list[Trial], float]]


@dataclass(frozen=True)
class Search:
    entrant: Entrant
    trials: list[Entry]
    fault: str | None  # what ended the search early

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


def _trial(entry: Entry) -> Trial:
    return Trial(**{name: getattr(entry, name) for name in Trial.__dataclass_fields__})


@dataclass
class _Searcher:
    """One search. What the journal has of it is replayed, and the rest is computed."""

    plan: Plan
    stage: Stage
    entrant: Entrant
    evaluator: Evaluator
    journal: Journal
    earlier: Earlier
    advance: Callable[[float], None]
    _trials: list[Entry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._saved, self._ended = self.journal.replay(self.entrant.key, self.stage.outer_fold)
        self._start = time.perf_counter()  # as if all of it had run now

    def _key(self, settings: Iterable[Setting]) -> Hashable:
        return self.entrant.name, *map(setting_key, settings)

    def _time_left(self) -> float | None:
        """No limit holds for the first batch, so that there is something to compare."""
        if self.plan.search_seconds is None or not self._trials:
            return None
        left = self.plan.search_seconds - (time.perf_counter() - self._start)
        if left <= 0 or self._ended:
            raise TimeoutError
        return left

    def _divided(self, settings: Sequence[Setting]) -> list[list[Setting]]:
        """Under a timeout each path is a batch, and what a cut leaves out is evenly spread."""
        if self.plan.search_seconds is None:
            return self.evaluator.batches(settings, MOST_PATHS)
        paths = self.evaluator.batches(settings, 1)
        paths = [paths[place] for place in spread_order([path[0] for path in paths])]
        # Saved paths go first, in whichever order the journal has them.
        saved = {
            setting_key(batch[0].params): turn
            for turn, batch in enumerate(islice(self._saved, len(paths)))
        }
        return sorted(paths, key=lambda path: saved.get(setting_key(path[0]), len(paths)))

    def _evaluate(self, settings: Sequence[Setting]) -> Iterator[list[Trial]]:
        batches = deque(self._divided(settings))
        while batches and (self._saved or self._key(batches[0]) in self.earlier):
            batch = batches.popleft()
            if self._saved:
                self._check_replay(batch)
                trials, seconds = list(map(_trial, self._saved[0])), 0.0
            else:
                self._time_left()
                trials, seconds = self.earlier[self._key(batch)]
            self._start -= seconds
            self.advance(len(trials))
            yield trials
        if batches:
            self._time_left()
            yield from self.evaluator.evaluate(batches, self.advance, self._time_left)

    def _check_replay(self, settings: list[Setting]) -> None:
        if repr(settings) != repr([entry.params for entry in self._saved[0]]):
            raise InputError(
                f"{self.entrant.key} now asks for other settings than {self.journal.path} holds, "
                "so the job cannot go on. The strategy has changed, or it does not keep to its "
                "seed. Run the job into a new folder."
            )

    def _batches(self) -> Iterator[list[Trial]]:
        plan, entrant = self.plan, self.entrant
        if entrant.strategy == BASELINE:
            yield from self._evaluate([plan.baseline(entrant.family)])
            return
        space, seed = plan.spaces[entrant.family], (plan.job.seed + entrant.repeat) % 2**32
        options = plan.job.strategies[entrant.strategy]
        strategy = make_strategy(entrant.strategy, space, plan.budget, seed, options)
        yield from search(strategy, space, plan.budget, self._evaluate)

    def _entries(self, number: int, batch: list[Trial]) -> list[Entry]:
        if self._saved:
            self._check_replay([trial.params for trial in batch])
            entries = self._saved.popleft()
            self._start = time.perf_counter() - entries[0].elapsed
            return entries
        place = {"outer_fold": self.stage.outer_fold, "batch": number, "batch_size": len(batch)}
        elapsed = time.perf_counter() - self._start
        entries = [Entry.of(t, **vars(self.entrant), **place, elapsed=elapsed) for t in batch]
        self.journal.append(entries)
        return entries

    def run(self, record: Callable[[Sequence[Entry]], None]) -> Search:
        fault, before = None, 0.0
        try:
            for number, batch in enumerate(self._batches()):
                entries = self._entries(number, batch)
                record(entries)
                self._trials += entries
                seconds, before = entries[0].elapsed - before, entries[0].elapsed
                self.earlier[self._key(trial.params for trial in batch)] = batch, seconds
        except StrategyError as error:
            fault = str(error)
        except TimeoutError:
            fault = "Its share of the timeout was over."
        return Search(self.entrant, self._trials, fault)


@dataclass
class Searches:
    """Runs the searches of a job, stage by stage. `record` gets each batch."""

    plan: Plan
    runner: Runner
    journal: Journal
    record: Callable[[Sequence[Entry]], None]
    watch: Watch

    def __post_init__(self) -> None:
        self._x = self.runner.share(self.plan.samples.x)
        self._done: dict[str, float] = defaultdict(float)

    def _advance(self, entrant: Entrant, more: float) -> None:
        if entrant.strategy != BASELINE:
            self._done[entrant.name] += more
            total = self.plan.budget * len(self.plan.stages) * self.plan.job.repeats
            self.watch(f"{entrant.name} trials", self._done[entrant.name], total)

    def run(self, stage: Stage) -> dict[str, Search]:
        """Each entrant's search by its key, all on the same folds."""
        plan, found = self.plan, {}
        groups = stage.train.group_codes() if plan.job.folds == LEAVE_ONE_OUT else None
        for family, entrants in groupby(plan.entrants, lambda entrant: entrant.family):
            learner, weights = plan.learners[family], stage.train.weights
            judges = Judges(learner, stage.rows, stage.codes, stage.folds, groups, weights)
            evaluator = Evaluator(judges, self._x, plan.job.metric, self.runner)
            earlier: Earlier = {}
            for entrant in entrants:
                advance, end = (
                    partial(self._advance, entrant),
                    self._done[entrant.name] + plan.budget,
                )
                searcher = _Searcher(
                    plan, stage, entrant, evaluator, self.journal, earlier, advance
                )
                found[entrant.key] = searcher.run(self.record)
                advance(round(end) - self._done[entrant.name])
        return found
