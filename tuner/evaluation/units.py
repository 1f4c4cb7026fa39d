"""A batch of settings as work units: one fold, one path, and all the settings on that path."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import as_completed
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from tuner.workers import Workers

F = TypeVar("F")
S = TypeVar("S")  # a setting, in whatever form `work` takes
T = TypeVar("T")


class Outcome(NamedTuple, Generic[T]):
    """What one setting gave on one fold."""

    value: T | Exception
    seconds: float  # its share of the unit's time


def _timed(
    work: Callable[[F, list[S]], Sequence[T]], fold: F, settings: list[S]
) -> list[Outcome[T]]:
    start = time.perf_counter()
    values: Sequence[T | Exception]
    try:
        values = work(fold, settings)
    except Exception as error:  # a failure is a result; the search goes on
        values = [error] * len(settings)
    seconds = (time.perf_counter() - start) / len(settings)
    return [Outcome(value, seconds) for value in values]


def run_units(
    workers: Workers,
    work: Callable[[F, list[S]], Sequence[T]],
    folds: Sequence[F],
    settings: Sequence[S],
    path: Callable[[S], Hashable],
    advance: Callable[[float], None] = lambda _: None,
) -> list[list[Outcome[T]]]:
    """The outcomes by setting and fold. `advance` is told of progress, counted in settings."""
    paths = defaultdict(list)
    for number, setting in enumerate(settings):
        paths[path(setting)].append(number)
    # Like paths stand together, since they share most.
    places = [(f, paths[key]) for f in range(len(folds)) for key in sorted(paths, key=repr)]
    futures = workers.submit_all(
        (f, partial(_timed, work, folds[f], [settings[number] for number in members]))
        for f, members in places
    )
    units = dict(zip(futures, places, strict=True))
    outcomes = {}
    for unit in as_completed(units):
        f, members = units[unit]
        for number, outcome in zip(members, unit.result(), strict=True):
            outcomes[number, f] = outcome
        advance(len(members) / len(folds))
    return [[outcomes[number, f] for f in range(len(folds))] for number in range(len(settings))]
