"""Ask and tell, for callers that run their trials themselves."""

import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, SupportsFloat

from tuner._common.errors import InputError
from tuner.objective.numbered import NumberedSearch
from tuner.objective.outcome import as_number, trial_of
from tuner.objective.plan import Configured, Direction, read_plan
from tuner.objective.racing import Lane
from tuner.search.space import setting_key
from tuner.search.trial import Trial

Written = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Search:
    """Hands out settings with `ask`, and takes their scores with `tell`, from any thread.

    The arguments are those of `optimize`. Several settings may be out at once, and be told in any
    order, which changes nothing that is asked later. With `racing`, `goes_on` drops trials that are
    behind.
    """

    def __init__(
        self,
        space: Written,
        strategy: Configured = "optuna",
        budget: int | None = None,
        direction: Direction = "maximize",
        *,
        seed: int = 0,
        racing: bool = False,
    ) -> None:
        plan = read_plan(space, strategy, budget, direction, seed)
        self._search, self._parameters = NumberedSearch(plan, racing=racing), plan.parameters
        self._asked: dict[Hashable, tuple[int, float, Lane]] = {}  # its number, and when
        self._lock = threading.Lock()

    def ask(self) -> dict[str, Any] | None:
        """A new setting, or None: either the search is `done`, or it waits for those `pending`."""
        with self._lock:
            if (number := self._search.ask()) is None:
                return None
            setting = self._search.pending[number]
            self._asked[setting_key(setting)] = number, time.perf_counter(), self._search.lane()
            return self._parameters.params(setting)

    def goes_on(self, params: Mapping[str, Any], score: SupportsFloat) -> bool:
        """Report a score so far. If this is false, stop that trial, and `tell` it as any other."""
        if not self._search.racing:
            raise InputError("This search does not race. Make it with racing=True.")
        with self._lock:
            return self._asked[self._key(params)][2].goes_on(as_number(score))

    def tell(self, params: Mapping[str, Any], score: SupportsFloat | BaseException | None) -> None:
        """Report a setting's score. None, NaN, an infinity or an exception is a failed trial."""
        with self._lock:
            key = self._key(params)
            number, start, lane = self._asked[key]
            seconds = time.perf_counter() - start
            trial = trial_of(self._search.pending[number], score, seconds, lane)
            self._search.tell(number, trial)
            del self._asked[key]

    def _key(self, params: Mapping[str, Any]) -> Hashable:
        with suppress(AttributeError, TypeError):  # no mapping, or one of foreign values
            if (key := setting_key(self._parameters.setting(params))) in self._asked:
                return key
        raise InputError(
            f"{params!r} is not waiting for a score. Tell each setting once, as ask() gave it."
        )

    @property
    def done(self) -> bool:
        """Whether all is told, and the budget, the space or the strategy is used up."""
        with self._lock:
            return self._search.done

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The settings that were asked for and not yet told."""
        with self._lock:
            return list(map(self._parameters.params, self._search.pending.values()))

    @property
    def trials(self) -> list[Trial]:
        """Those that were told, in the order asked."""
        with self._lock:
            return list(map(self._parameters.trial, self._search.trials))

    @property
    def best(self) -> Trial | None:
        """None until a trial has a score."""
        with self._lock:
            best = self._search.best
            return best and self._parameters.trial(best)
