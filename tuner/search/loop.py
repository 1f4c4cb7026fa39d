"""The ask/tell loop, which owns the budget, the cache and the stopping for every strategy."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from tuner.errors import InputError
from tuner.evaluation.trial import Trial
from tuner.models.parameters import Setting
from tuner.search.registry import Strategy
from tuner.search.space import Space, setting_key

DEFAULT_BUDGET = 48
MOST_STALE_BATCHES = 20


def search(
    strategy: Strategy,
    space: Space,
    budget: int,
    evaluate: Callable[[Sequence[Setting]], list[Trial]],
) -> Iterator[list[Trial]]:
    """Yield each batch's new trials, until `budget` distinct settings have been tried.

    A setting that was tried before is answered from the cache and costs nothing.
    """
    known: dict[Hashable, Trial] = {}
    stale = 0
    while len(known) < budget and stale < MOST_STALE_BATCHES:
        asked, refused = [], {}
        for setting in strategy.ask() or ():
            if not isinstance(setting, Mapping):
                name = type(strategy).__name__
                raise InputError(f"{name}.ask() must return a list of dicts, but gave {setting!r}.")
            try:
                setting = space.normalise(setting)
            except InputError as error:
                refused[setting_key(setting)] = Trial(setting, state="failed", error=str(error))
            asked.append((setting_key(setting), setting))
        if not asked:
            return
        new = [pair for pair in dict(asked).items() if pair[0] not in known][: budget - len(known)]
        allowed = {key: setting for key, setting in new if key not in refused}
        trials = refused | dict(zip(allowed, evaluate(list(allowed.values())), strict=True))
        known.update((key, trials[key]) for key, _ in new)
        stale = 0 if new else stale + 1
        if new:
            yield [known[key] for key, _ in new]
        if all(key in known for key, _ in asked):  # else the budget cut the batch short
            strategy.tell([known[key] for key, _ in asked])
