"""The one way in which settings are cross-validated: by jobs, studies and TunerSearchCV.

A work unit is one fold, one path, and all of a batch's settings on that path.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from functools import partial
from itertools import batched, chain, islice, product
from typing import Any, NamedTuple, Protocol

from tuner.parallel.workers import Runner, current_worker

BATCHES_AHEAD = 2  # for each thread, so that none waits for the end of one


class Outcome(NamedTuple):
    """What one setting gave on one fold."""

    value: Any  # or the exception that it raised
    seconds: float  # its share of the unit's time


Units = dict[Future[list[Outcome]], tuple[int, list[int]]]  # each with its fold and its settings


class Folds[S, T](Protocol):
    """`S` is a setting in whatever form they take it, and `T` its trial."""

    def __len__(self) -> int: ...

    def path(self, setting: S) -> Hashable:
        """Settings with the same path share work."""

    def score_path(self, x: Any, fold: int, settings: list[S]) -> Sequence[Any]:
        """A value for each setting of one path. It runs on a worker."""

    def trial(self, setting: S, outcomes: list[Outcome]) -> T:
        """What a setting's folds come to."""


def by_path[S](settings: Sequence[S], path: Callable[[S], Hashable]) -> list[list[int]]:
    """The places of each path's settings. Like paths stand together, since they share most."""
    paths = defaultdict(list)
    for number, setting in enumerate(settings):
        paths[path(setting)].append(number)
    return [paths[key] for key in sorted(paths, key=repr)]


def _unit[S](folds: Folds[S, Any], x: Any, fold: int, settings: list[S]) -> list[Outcome]:
    start = time.perf_counter()
    current_worker().check()
    try:
        values = folds.score_path(x, fold, settings)
    except MemoryError:  # it says nothing of the setting, and must not change the result
        raise
    except Exception as error:  # a failure is a result; the search goes on
        values = [error] * len(settings)
    seconds = (time.perf_counter() - start) / len(settings)
    return [Outcome(value, seconds) for value in values]


class CrossValidation[S, T]:
    def __init__(self, folds: Folds[S, T], x: Any, runner: Runner) -> None:
        """`x` is the samples, as `runner` has shared them."""
        self._folds, self._runner, self._shared = folds, runner, (runner.share(folds), x)

    def batches(self, settings: Sequence[S], most_paths: int) -> list[list[S]]:
        """No path is divided, so no score depends on `most_paths`."""
        parts = batched(by_path(settings, self._folds.path), most_paths, strict=False)
        return [[settings[number] for number in sorted(chain(*part))] for part in parts]

    def _start(self, batch: list[S], folds: Sequence[int]) -> Units:
        places = list(product(folds, by_path(batch, self._folds.path)))
        units = self._runner.submit_all(
            (fold, partial(_unit, *self._shared, fold, [batch[number] for number in members]))
            for fold, members in places
        )
        return dict(zip(units, places, strict=True))

    def outcomes(
        self,
        batches: Sequence[list[S]],
        folds: Sequence[int],
        advance: Callable[[float], None] = lambda _: None,
        time_left: Callable[[], float | None] = lambda: None,
    ) -> Iterator[list[list[Outcome]]]:
        """For each batch in turn, each setting's outcomes. Raises TimeoutError when time is up.

        `advance` is told of progress, counted in settings.
        """
        waiting = (self._start(batch, folds) for batch in batches)
        ahead = deque(islice(waiting, BATCHES_AHEAD * self._runner.count - 1))
        for batch in batches:
            ahead.extend(islice(waiting, 1))
            found = {}
            try:
                for unit in as_completed(ahead[0], time_left()):
                    fold, members = ahead[0][unit]
                    for number, outcome in zip(members, unit.result(), strict=True):
                        found[number, fold] = outcome
                    advance(len(members) / len(folds))
            except TimeoutError:
                self._runner.abandon(list(chain(*ahead)))
                raise
            ahead.popleft()
            yield [[found[number, fold] for fold in folds] for number in range(len(batch))]

    def evaluate(
        self,
        batches: Sequence[list[S]],
        advance: Callable[[float], None] = lambda _: None,
        time_left: Callable[[], float | None] = lambda: None,
    ) -> Iterator[list[T]]:
        """Each batch's trials in turn, on all the folds."""
        found = self.outcomes(batches, range(len(self._folds)), advance, time_left)
        for batch, outcomes in zip(batches, found, strict=True):
            yield list(map(self._folds.trial, batch, outcomes))
