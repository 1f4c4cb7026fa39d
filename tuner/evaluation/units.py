"""A batch of settings as work units: one fold, one path, and all the settings on that path."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import as_completed
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from tuner.parallel.workers import Runner, current_worker

S = TypeVar("S")  # a setting, in whatever form the folds take
T = TypeVar("T")


class Outcome(NamedTuple, Generic[T]):
    """What one setting gave on one fold."""

    value: T | Exception
    seconds: float  # its share of the unit's time


def _timed(settings: list[S], work: Callable[..., Sequence[T]], *fold: Any) -> list[Outcome[T]]:
    start = time.perf_counter()
    current_worker().check()
    values: Sequence[T | Exception]
    try:
        values = work(*fold, settings)
    except MemoryError:  # it says nothing of the setting, and must not change the result
        raise
    except Exception as error:  # a failure is a result; the search goes on
        values = [error] * len(settings)
    seconds = (time.perf_counter() - start) / len(settings)
    return [Outcome(value, seconds) for value in values]


def by_path(settings: Sequence[S], path: Callable[[S], Hashable]) -> list[list[int]]:
    """The places of each path's settings. Like paths stand together, since they share most."""
    paths = defaultdict(list)
    for number, setting in enumerate(settings):
        paths[path(setting)].append(number)
    return [paths[key] for key in sorted(paths, key=repr)]


class Units(Generic[T]):
    """Under way from the start. Each of the `folds` is called with the settings of one path."""

    def __init__(
        self,
        runner: Runner,
        folds: "Sequence[partial[list[T]]]",
        settings: Sequence[S],
        path: Callable[[S], Hashable],
    ) -> None:
        self._settings, self._folds, paths = len(settings), len(folds), by_path(settings, path)
        places = [(f, members) for f in range(len(folds)) for members in paths]
        self.futures = runner.submit_all(
            (f, partial(_timed, [settings[n] for n in members], folds[f].func, *folds[f].args))
            for f, members in places
        )
        self._places = dict(zip(self.futures, places, strict=True))

    def outcomes(
        self, advance: Callable[[float], None] = lambda _: None, seconds: float | None = None
    ) -> list[list[Outcome[T]]]:
        """By setting and fold. `advance` is told of progress, counted in settings."""
        found = {}
        for unit in as_completed(self.futures, seconds):
            f, members = self._places[unit]
            for number, outcome in zip(members, unit.result(), strict=True):
                found[number, f] = outcome
            advance(len(members) / self._folds)
        return [[found[number, f] for f in range(self._folds)] for number in range(self._settings)]
