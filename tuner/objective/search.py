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
    """A search whose trials you run yourself: `ask` for a setting, then `tell` its score.

    Several settings may be out at once. They may be told in any order and from any thread, which
    changes nothing that is asked later.

    Args:
        space: A list of choices or a `Range` for each parameter. A list of such mappings searches
            all of them.
        strategy: The way to search: a name, or one name with its options, as in `{"ga":
            {"population": 20}}`.
        budget: The number of different settings to try. By default it is 48, or all the settings of
            a grid over lists.
        direction: Whether to `"maximize"` or `"minimize"` the score.
        seed: Fixes the search, so that the same scores lead to the same trials.
        racing: Whether `goes_on` may be used to drop trials that are behind.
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
        """Return a new setting to try.

        None means that the search is `done`, or that it waits for the scores of those `pending`.
        """
        with self._lock:
            if (number := self._search.ask()) is None:
                return None
            setting = self._search.pending[number]
            self._asked[setting_key(setting)] = number, time.perf_counter(), self._search.lane()
            return self._parameters.params(setting)

    def goes_on(self, params: Mapping[str, Any], score: SupportsFloat) -> bool:
        """Report the `score` so far of the setting `params`, and return whether it should go on.

        If it should not, stop that trial and `tell` it as any other.
        """
        if not self._search.racing:
            raise InputError("This search does not race. Make it with racing=True.")
        with self._lock:
            return self._asked[self._key(params)][2].goes_on(as_number(score))

    def tell(self, params: Mapping[str, Any], score: SupportsFloat | BaseException | None) -> None:
        """Report the `score` of the setting `params`, which must be as `ask` gave it.

        None, NaN, an infinity or an exception makes a failed trial.
        """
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
        """Whether every score is told, and there is no further setting to ask for."""
        with self._lock:
            return self._search.done

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The settings that were asked for and not yet told."""
        with self._lock:
            return list(map(self._parameters.params, self._search.pending.values()))

    @property
    def trials(self) -> list[Trial]:
        """The trials whose scores were told, in the order asked."""
        with self._lock:
            return list(map(self._parameters.trial, self._search.trials))

    @property
    def best(self) -> Trial | None:
        """The trial with the best score so far, or None until one has a score."""
        with self._lock:
            best = self._search.best
            return best and self._parameters.trial(best)
