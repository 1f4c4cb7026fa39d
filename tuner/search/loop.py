"""The ask/tell loop, which owns the budget, the cache and the stopping for every strategy."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from tuner._common.errors import InputError
from tuner.search.parameters import PLAIN, Setting
from tuner.search.registry import STRATEGIES, Strategy
from tuner.search.space import Space, setting_key
from tuner.search.trial import Trial

DEFAULT_BUDGET = 48
MOST_STALE_BATCHES = 20
Evaluate = Callable[[Sequence[Setting]], Iterable[list[Trial]]]


def _ask(strategy: Strategy, space: Space) -> list[tuple[Hashable, Setting | Trial]]:
    """The next batch. A setting that the space does not allow is a failed trial at once."""
    asked: list[tuple[Hashable, Setting | Trial]] = []
    for setting in strategy.ask() or ():
        if not isinstance(setting, Mapping):
            raise TypeError(f"ask() must return a list of dicts, but gave {setting!r}")
        try:
            asked.append((setting_key(allowed := space.normalise(setting)), allowed))
        except InputError as error:
            written = {str(n): v if isinstance(v, PLAIN) else str(v) for n, v in setting.items()}
            asked.append((setting_key(written), Trial(written, state="failed", error=str(error))))
    return asked


def search(
    strategy: Strategy, space: Space, budget: int, evaluate: Evaluate
) -> Iterator[list[Trial]]:
    """Yield each batch's new trials, until `budget` distinct settings have been tried.

    `evaluate` may answer in several batches. A setting that was tried before is answered from the
    cache and costs nothing.
    """
    known: dict[Hashable, Trial] = {}
    stale = 0
    while len(known) < budget and stale < MOST_STALE_BATCHES:
        with STRATEGIES.blamed(type(strategy).__name__):
            asked = _ask(strategy, space)
        if not asked:
            return
        new = [pair for pair in dict(asked).items() if pair[0] not in known][: budget - len(known)]
        settings = [item for _, item in new if not isinstance(item, Trial)]
        strays = [item for _, item in new if isinstance(item, Trial)]
        for batch in filter(None, chain(evaluate(settings) if settings else (), [strays])):
            known.update((setting_key(trial.params), trial) for trial in batch)
            yield batch
        stale = 0 if new else stale + 1
        if all(key in known for key, _ in asked):  # else the budget cut the batch short
            # Copies, so that nothing it does to them reaches the record.
            copies = [replace(known[key], params=dict(known[key].params)) for key, _ in asked]
            with STRATEGIES.blamed(type(strategy).__name__):
                strategy.tell(copies)
