"""The loop's settings, handed out one by one under numbers, and taken back in any order.

All here is plain data. The finished trials are its whole state: restored from them, it hands
out what was in flight, and goes on as it would have.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from tuner.objective.plan import Plan
from tuner.objective.racing import Lane, bars_of, wave_of
from tuner.search.heats import estimate
from tuner.search.loop import Loop
from tuner.search.parameters import Setting
from tuner.search.spread import spread_order
from tuner.search.trial import Trial

FEWEST_DRAWS = 16  # in a batch of random settings, so that a small space is not given up too soon
MOST_DRAWS = 10_000


class NumberedSearch:
    """Scores have the objective's sign. For one thread at a time."""

    def __init__(self, plan: Plan, spread: bool = False, racing: bool = False) -> None:
        """With `spread`, any beginning of a batch covers it evenly, for a search that is cut."""
        self.plan, self._space, self._spread = plan, plan.parameters.space, spread
        self.finished: dict[int, Trial] = {}
        self.pending: dict[int, Setting] = {}
        self.on_trial: Callable[[int, Trial], None] = lambda number, trial: None
        self._ready: deque[tuple[int, Setting]] = deque()
        self._numbers = (number for number in count() if number not in self.finished)
        self._loop = self._start(plan.strategy, plan.options)
        self._filling = self._ended = False
        self.racing = racing
        self._wave: tuple[int, list[Trial], list[float]] = 0, [], []  # its rivals, and their bars

    def restore(self, trials: Mapping[int, Trial]) -> None:
        """Take up an earlier process's trials, before the first `ask`."""
        self.finished |= trials
        self._loop.restore(map(self._for_strategy, trials.values()))

    def _start(self, name: str, options: Mapping[str, Any]) -> Loop:
        budget = int(min(self.plan.budget, self._space.size))
        loop = Loop(self.plan.make(name, options), self._space, budget, spread=True)
        loop.restore(map(self._for_strategy, self.finished.values()))
        return loop

    def _for_strategy(self, trial: Trial) -> Trial:
        sign = self.plan.sign
        score, guess = (one and sign * one for one in (trial.score, trial.estimate))
        return replace(
            trial, score=score, estimate=guess, heats=tuple(sign * h for h in trial.heats)
        )

    def _fill(self) -> None:
        """The budget that a strategy leaves by repeating itself goes to untried settings."""
        self._filling = True
        if self._space.size <= self.plan.budget:
            self._loop = self._start("grid", {})
        else:
            draws = min(max(self.plan.budget, FEWEST_DRAWS), MOST_DRAWS)
            self._loop = self._start("random", {"batch": draws})

    def _next_batch(self) -> None:
        while not (self._ready or self.pending or self._ended):
            batch = self._loop.ask()
            if not batch and self._loop.stalled and not self._filling:
                self._fill()
                continue
            self._ended, ready = not batch, []
            for item, number in zip(batch, self._numbers, strict=False):
                if isinstance(item, Trial):
                    self._record(number, item)
                else:
                    ready.append((number, item))
            if self._spread:
                ready = [ready[place] for place in spread_order([item for _, item in ready])]
            if self.racing:
                ready.sort(key=lambda item: wave_of(item[0]))
            self._ready.extend(ready)

    def _record(self, number: int, trial: Trial) -> None:
        self.on_trial(number, trial)
        self.finished[number] = trial
        self._loop.record([self._for_strategy(trial)])

    def ask(self) -> int | None:
        """A number in `pending`. None at the end, or while a batch or a wave must end first."""
        self._next_batch()
        if not self._ready:
            return None
        if self.racing and (wave := wave_of(self._ready[0][0])) != self._wave[0]:
            if self.pending:
                return None
            rivals = [self._for_strategy(self.finished[number]) for number in range(wave)]
            self._wave = wave, rivals, bars_of(rivals)
        number, setting = self._ready.popleft()
        self.pending[number] = setting
        return number

    def lane(self) -> Lane:
        """For a trial that was just asked for."""
        return Lane(self._wave[2], self.plan.sign)

    def tell(self, number: int, trial: Trial) -> None:
        if trial.state == "pruned":
            guess = estimate(self._for_strategy(trial).heats, self._wave[1])
            trial = replace(trial, estimate=guess and self.plan.sign * guess)
        self._record(number, trial)
        del self.pending[number]

    @property
    def done(self) -> bool:
        self._next_batch()
        return self._ended

    @property
    def trials(self) -> list[Trial]:
        """In the order that the strategy asked for them, whichever finished first."""
        return [self.finished[number] for number in sorted(self.finished)]

    @property
    def best(self) -> Trial | None:
        """Of equal scores, the first."""
        scored = (trial for trial in self.trials if trial.score is not None)
        return max(scored, key=lambda trial: self.plan.sign * (trial.score or 0), default=None)
