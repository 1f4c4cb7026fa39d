"""The ask/tell loop, which owns the budget, the cache and the stopping for every strategy."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from tuner._common.errors import InputError
from tuner.search.parameters import PLAIN, Setting
from tuner.search.registry import STRATEGIES, Strategy
from tuner.search.space import Space, setting_key
from tuner.search.spread import spread_order
from tuner.search.trial import Trial

DEFAULT_BUDGET = 48
MOST_STALE_BATCHES = 20
Evaluate = Callable[[Sequence[Setting]], Iterable[list[Trial]]]
Asked = list[tuple[Hashable, Setting | Trial]]


def _ask(strategy: Strategy, space: Space) -> Asked:
    """The next batch. A setting that the space does not allow is a failed trial at once."""
    asked: Asked = []
    for setting in strategy.ask() or ():
        if not isinstance(setting, Mapping):
            raise TypeError(f"ask() must return a list of dicts, but gave {setting!r}")
        try:
            asked.append((setting_key(allowed := space.normalise(setting)), allowed))
        except InputError as error:
            written = {str(n): v if isinstance(v, PLAIN) else str(v) for n, v in setting.items()}
            asked.append((setting_key(written), Trial(written, state="failed", error=str(error))))
    return asked


class Loop:
    """Turns a strategy's batches into the settings that are new and that the budget allows.

    Of a batch that the budget cuts short, the beginning is kept. It is an even sample with
    `spread`, or if earlier trials that the strategy did not plan for have used up its budget.
    """

    def __init__(self, strategy: Strategy, space: Space, budget: int, spread: bool) -> None:
        self._strategy, self._space, self._budget, self._spread = strategy, space, budget, spread
        self._known: dict[Hashable, Trial] = {}
        self._unasked: set[Hashable] = set()
        self._asked: Asked = []
        self._stale = 0

    def restore(self, earlier: Iterable[Trial]) -> None:
        """Before the first `ask`. They count towards the budget, and answer the strategy."""
        self.record(earlier)
        self._unasked = set(self._known)

    @property
    def stalled(self) -> bool:
        """Whether the strategy has long asked for nothing but what it had asked for before."""
        return self._stale >= MOST_STALE_BATCHES

    def ask(self) -> list[Setting | Trial]:
        """The next batch, once the last is recorded; empty at the end. A trial needs no work."""
        self._tell()
        while len(self._known) < self._budget and not self.stalled:
            with STRATEGIES.blamed(type(self._strategy).__name__):
                self._asked = _ask(self._strategy, self._space)
            if not (batch := dict(self._asked)):
                break
            new, replayed = self._affordable(batch), self._unasked.intersection(batch)
            self._unasked -= replayed
            self._stale = 0 if new or replayed else self._stale + 1
            if new:
                return [item for key, item in batch.items() if key in new]
            self._tell()
        return []

    def record(self, trials: Iterable[Trial]) -> None:
        self._known.update((setting_key(trial.params), trial) for trial in trials)

    def _affordable(self, batch: dict[Hashable, Setting | Trial]) -> set[Hashable]:
        keys, left = list(batch), self._budget - len(self._known)
        if (self._spread or self._unasked - batch.keys()) and sum(
            key not in self._known for key in keys
        ) > left:
            # The whole batch is ordered, so that the choice is the same after an interruption.
            settings = [item.params if isinstance(item, Trial) else item for item in batch.values()]
            keys = [keys[place] for place in spread_order(settings)]
        return set([key for key in keys if key not in self._known][:left])

    def _tell(self) -> None:
        keys, self._asked = [key for key, _ in self._asked], []
        if keys and all(key in self._known for key in keys):  # else the budget cut the batch short
            # Copies, so that nothing it does to them reaches the record.
            trials = [self._known[key] for key in keys]
            copies = [
                replace(t, params=dict(t.params), score=t.estimate if t.score is None else t.score)
                for t in trials
            ]
            with STRATEGIES.blamed(type(self._strategy).__name__):
                self._strategy.tell(copies)


def search(
    strategy: Strategy, space: Space, budget: int, evaluate: Evaluate, earlier: Sequence[Trial] = ()
) -> Iterator[list[Trial]]:
    """Yield each batch's new trials, until `budget` distinct settings have been tried.

    `evaluate` may answer in several batches. A setting that was tried before is answered from the
    cache and costs nothing. `earlier` are the trials of a search that this one extends: they count
    towards the budget, and are neither evaluated nor yielded.
    """
    loop = Loop(strategy, space, budget, spread=False)
    loop.restore(earlier)
    while new := loop.ask():
        settings = [item for item in new if not isinstance(item, Trial)]
        strays = [item for item in new if isinstance(item, Trial)]
        for batch in filter(None, chain(evaluate(settings) if settings else (), [strays])):
            loop.record(batch)
            yield batch
