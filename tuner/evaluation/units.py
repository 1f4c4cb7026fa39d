"""A batch of settings as work units: one fold, one path, and all the settings on that path."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor, as_completed
from typing import Generic, NamedTuple, TypeVar

from tuner.models.parameters import Setting

F = TypeVar("F")
T = TypeVar("T")


class Outcome(NamedTuple, Generic[T]):
    """What one setting gave on one fold."""

    value: T | Exception
    seconds: float  # its share of the unit's time


def _timed(
    work: Callable[[F, list[Setting]], Sequence[T]], fold: F, settings: list[Setting]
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
    executor: Executor,
    work: Callable[[F, list[Setting]], Sequence[T]],
    folds: Sequence[F],
    settings: Sequence[Setting],
    path: Callable[[Setting], Hashable],
    advance: Callable[[float], None] = lambda _: None,
) -> list[list[Outcome[T]]]:
    """The outcomes by setting and fold. `advance` is told of progress, counted in settings."""
    paths = defaultdict(list)
    for number, setting in enumerate(settings):
        paths[path(setting)].append(number)
    units = {
        executor.submit(_timed, work, fold, [settings[number] for number in members]): (f, members)
        for members in paths.values()
        for f, fold in enumerate(folds)
    }
    outcomes = {}
    for unit in as_completed(units):
        f, members = units[unit]
        for number, outcome in zip(members, unit.result(), strict=True):
            outcomes[number, f] = outcome
        advance(len(members) / len(folds))
    return [[outcomes[number, f] for f in range(len(folds))] for number in range(len(settings))]
