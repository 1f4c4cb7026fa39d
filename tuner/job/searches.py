"""The fourth stage: the searches of each round, and the choice among their trials."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, chain, groupby, islice
from typing import Protocol

from tuner._common.errors import InputError, StrategyError
from tuner._common.progress import Watch
from tuner.evaluation.crossvalidation import CrossValidation
from tuner.evaluation.folds import ModelFolds, Subset
from tuner.evaluation.racing import race, small_fold
from tuner.evaluation.training import Learner
from tuner.job.config.schema import LEAVE_ONE_OUT, Job
from tuner.job.data import Data
from tuner.job.plan import Plan, SearchSpec, search_specs
from tuner.job.splits import Round, Splits
from tuner.models.family import get_family
from tuner.parallel.workers import Runner
from tuner.records.job import BASELINE, Entry
from tuner.result.journal import Journal
from tuner.search.loop import Evaluate, search
from tuner.search.parameters import Setting
from tuner.search.registry import make_strategy
from tuner.search.space import setting_key
from tuner.search.spread import spread_order
from tuner.search.trial import Trial
from tuner.tasks.metrics import Metric

OUT_OF_TIME = "Its share of the timeout was over."
OVERTIME = 1.5  # times its share, within which a search may end a race that it has begun
MOST_PATHS = 12  # in a batch, which is the most that a stop can lose

# A strategy that ignores its seed asks for the same batches in each repeat. With their seconds.
Earlier = dict[Hashable, tuple[list[Trial], float]]


class Clock(Protocol):
    def for_search(self, waiting: Sequence[SearchSpec]) -> tuple[float, float] | None:
        """The seconds that the first of these may take, and those for its first batch."""

    def has_room(self) -> bool:
        """Whether there is time to record more trials."""

    def learn(self, entries: Sequence[Entry]) -> None: ...


@dataclass(frozen=True)
class Search:
    spec: SearchSpec
    trials: list[Entry]
    fault: str | None  # what ended the search early
    chosen: Entry | None = None  # of a vote, which has no trials, or of a search that had no time

    @property
    def best(self) -> Entry | None:
        return self.chosen or best_of(self.trials)

    @property
    def seconds(self) -> float:
        last = self.trials[-1] if self.trials else self.chosen
        return last.elapsed if last else 0.0


def _merit(trial: Entry) -> tuple[float, bool]:
    return -(trial.score or 0.0), trial.strategy != BASELINE


def _complexity(trial: Entry) -> tuple[float, ...]:
    return get_family(trial.family).complexity(trial.params)


def best_of(trials: Iterable[Entry]) -> Entry | None:
    """The top score. A tie goes to a default, then to the simpler setting, then to the first."""
    scored = [trial for trial in trials if trial.score is not None]
    if not (top := min(scored, key=_merit, default=None)):
        return None
    tied = (t for t in scored if (_merit(t), t.family) == (_merit(top), top.family))
    return min(tied, key=_complexity)


def ranked(searches: Mapping[str, Search], family: str) -> list[Entry]:
    """The family's trials with the job's seed, in the order of `best_of`. Pruned ones are last."""
    chosen = (s for s in searches.values() if s.spec.family == family and not s.spec.repeat)
    trials = [trial for search in chosen for trial in search.trials]
    scored = (trial for trial in trials if trial.score is not None)
    pruned = (trial for trial in trials if trial.estimate is not None)
    return [
        *sorted(scored, key=lambda trial: (_merit(trial), _complexity(trial))),
        *sorted(pruned, key=lambda trial: -(trial.estimate or 0.0)),
    ]


def _trial(entry: Entry) -> Trial:
    return Trial(**{name: getattr(entry, name) for name in Trial.__dataclass_fields__})


def model_folds(job: Job, learner: Learner, metric: Metric, seen: Subset) -> ModelFolds:
    return ModelFolds(learner, metric, seen, job.folds == LEAVE_ONE_OUT)


def _is_complete(plan: Plan, spec: SearchSpec) -> bool:
    """Whoever lists a grid's values wants to see them all."""
    listed = spec.strategy == "grid" and not plan.spaces[spec.family].has_range
    return listed or spec.strategy == BASELINE


def _batches(
    job: Job, plan: Plan, spec: SearchSpec, evaluate: Evaluate, reused: list[Trial]
) -> Iterator[list[Trial]]:
    """`reused` are the search's trials from before its budget was raised."""
    yield from filter(None, [reused])
    if spec.strategy == BASELINE:
        yield from () if reused else evaluate([plan.baselines[spec.family]])
        return
    space, seed = plan.spaces[spec.family], (job.seed + spec.repeat) % 2**32
    strategy = make_strategy(spec.strategy, space, plan.budget, seed, job.strategies[spec.strategy])
    yield from search(strategy, space, plan.budget, evaluate, reused)


@dataclass
class _Run:
    """One search. What the journal has of it is replayed, and the rest is computed."""

    spec: SearchSpec
    outer_fold: int | None
    clock: Clock
    seconds: tuple[float, float] | None  # that it may take, and that its first batch may
    paths: int | None  # in a batch, if it expects to be cut short
    validation: CrossValidation[Setting, Trial]
    journal: Journal
    earlier: Earlier
    advance: Callable[[float], None]
    racing: ModelFolds | None  # the folds, if it races
    _trials: list[Entry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._saved, self._ended = self.journal.replay(self.spec.key, self.outer_fold)
        self._called = time.perf_counter()
        self._start = self._called  # as if all of it had run now

    def _key(self, settings: Iterable[Setting]) -> Hashable:
        return self.spec.name, *map(setting_key, settings)

    def _time_left(self, stretch: float = 1.0) -> float | None:
        """The first batch may take longer, so that there is something to compare."""
        if self.seconds is None:
            return None
        share, most = self.seconds
        left = (min(stretch * share, most) if self._trials else most) - (
            time.perf_counter() - self._called
        )
        if left <= 0 or self._ended or (self._trials and not self.clock.has_room()):
            raise TimeoutError
        return left

    def _divided(self, settings: Sequence[Setting]) -> list[list[Setting]]:
        """If time is short, batches are small, and what a cut leaves out is evenly spread."""
        if self.paths is None:
            return self.validation.batches(settings, MOST_PATHS)
        paths = self.validation.batches(settings, 1)
        paths = [paths[place] for place in spread_order([path[0] for path in paths])]
        batches = [list(chain(*some)) for some in batched(paths, self.paths, strict=False)]
        # Saved paths go first, in whichever order the journal has them.
        saved = {
            setting_key(batch[0].params): turn
            for turn, batch in enumerate(islice(self._saved, len(paths)))
        }
        return sorted(batches, key=lambda one: saved.get(setting_key(one[0]), len(paths)))

    def evaluate(self, settings: Sequence[Setting]) -> Iterator[list[Trial]]:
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
        if self.racing:
            for batch in batches:
                self._time_left()
                lenient = partial(self._time_left, OVERTIME)
                yield race(self.validation, self.racing, batch, self._trials, lenient)
                self.advance(len(batch))
        elif batches:
            self._time_left()
            yield from self.validation.evaluate(batches, self.advance, self._time_left)

    def _check_replay(self, settings: list[Setting]) -> None:
        if repr(settings) != repr([entry.params for entry in self._saved[0]]):
            raise InputError(
                f"{self.spec.key} now asks for other settings than {self.journal.path} holds, "
                "so the job cannot go on. The strategy has changed, or it does not keep to its "
                "seed. Run the job into a new folder."
            )

    def _entries(self, number: int, batch: list[Trial]) -> list[Entry]:
        if self._saved:
            self._check_replay([trial.params for trial in batch])
            entries = self._saved.popleft()
            self._start = time.perf_counter() - entries[0].elapsed
            return entries
        place = {"outer_fold": self.outer_fold, "batch": number, "batch_size": len(batch)}
        elapsed = time.perf_counter() - self._start
        entries = [Entry.of(t, **vars(self.spec), **place, elapsed=elapsed) for t in batch]
        self.journal.append(entries)
        return entries

    def finish(
        self, batches: Iterable[list[Trial]], on_batch: Callable[[Sequence[Entry]], None]
    ) -> Search:
        fault, before = None, 0.0
        try:
            for number, batch in enumerate(batches):
                entries = self._entries(number, batch)
                on_batch(entries)
                self.clock.learn(entries)
                self._trials += entries
                seconds, before = entries[0].elapsed - before, entries[0].elapsed
                self.earlier[self._key(trial.params for trial in batch)] = batch, seconds
        except StrategyError as error:
            fault = str(error)
        except TimeoutError:
            fault = OUT_OF_TIME
        return Search(self.spec, self._trials, fault)


def _with_a_rival(searches: dict[str, Search]) -> dict[str, Search]:
    """If the timeout has left no search a score, the first keeps the untuned setting."""
    untuned, first, *_ = searches.values()
    tuned = (s.best for s in searches.values() if s.spec.strategy != BASELINE and not s.spec.repeat)
    if any(tuned) or first.fault != OUT_OF_TIME or not untuned.best:
        return searches
    chosen = replace(untuned.best, name=first.spec.name, strategy=first.spec.strategy, elapsed=0.0)
    fault = f"{OUT_OF_TIME} It keeps the untuned setting."
    return searches | {first.spec.key: replace(first, fault=fault, chosen=chosen)}


@dataclass
class Searcher:
    """Runs the searches of a job, round by round."""

    job: Job
    plan: Plan
    splits: Splits
    data: Data
    runner: Runner
    journal: Journal
    on_batch: Callable[[Sequence[Entry]], None]
    watch: Watch
    clock: Clock
    reused: Sequence[Entry] = ()

    def __post_init__(self) -> None:
        self.trials: list[Entry] = []
        self._x = self.runner.share(self.data.samples.x)
        self._done: dict[str, float] = defaultdict(float)

    def _advance(self, spec: SearchSpec, more: float) -> None:
        if spec.strategy != BASELINE:
            self._done[spec.name] += more
            total = self.plan.budget * len(self.splits.rounds) * self.job.repeats
            self.watch(f"{spec.name} trials", self._done[spec.name], total)

    def run(self, part: Round) -> dict[str, Search]:
        """Each search by its key, all on the same folds."""
        job, plan, found = self.job, self.plan, dict[str, Search]()
        every = search_specs(job)
        for family, specs in groupby(every, lambda spec: spec.family):
            folds = model_folds(job, plan.learners[family], plan.metric, part.seen)
            if plan.races:
                folds = replace(folds, heat=small_fold(part.seen, job.seed))
            validation = CrossValidation(folds, self._x, self.runner)
            earlier: Earlier = {}
            for spec in specs:
                advance, end = partial(self._advance, spec), self._done[spec.name] + plan.budget
                racing = folds if plan.races and not _is_complete(plan, spec) else None
                run = _Run(
                    spec,
                    part.outer_fold,
                    self.clock,
                    self.clock.for_search(every[len(found) :]),
                    self.splits.cuts.paths,
                    validation,
                    self.journal,
                    earlier,
                    advance,
                    racing,
                )
                place = spec.key, part.outer_fold
                reused = [
                    _trial(one) for one in self.reused if (one.search, one.outer_fold) == place
                ]
                advance(len(reused))
                batches = _batches(job, plan, spec, run.evaluate, reused)
                found[spec.key] = run.finish(batches, self.on_batch)
                self.trials += found[spec.key].trials
                advance(round(end) - self._done[spec.name])
        return _with_a_rival(found)
