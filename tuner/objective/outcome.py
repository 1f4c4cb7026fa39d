"""From what an objective returns or raises, to a trial."""

import inspect
import math
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, SupportsFloat

from tuner._common.errors import InputError
from tuner.objective.racing import Lane
from tuner.search.parameters import Setting
from tuner.search.trial import Trial

Objective = Callable[[dict[str, Any]], SupportsFloat | Iterator[SupportsFloat | None] | None]
WRAPPED = "The objective returned a generator. To race, it must yield: write `yield from`."
LONGEST_ERROR = 2000  # characters, which any MLflow takes as a tag


def _cause(error: BaseException) -> str:
    """With the line that raised it, since a traceback reaches neither the journal nor MLflow."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:LONGEST_ERROR]
    for place in traceback.extract_tb(error.__traceback__)[-1:]:
        text += f" ({Path(place.filename).name}:{place.lineno})"
    return text


def as_number(score: object) -> float:
    if isinstance(score, SupportsFloat):
        with suppress(TypeError, ValueError, OverflowError):  # an array of several, for one
            return float(score)
    raise InputError(f"A score must be one number, not {score!r:.200}.")


def races(objective: Objective) -> bool:
    """Whether it yields its scores, as a function or as an object that is called."""
    return any(map(inspect.isgeneratorfunction, (objective, type(objective).__call__)))


def trial_of(setting: Setting, score: object, seconds: float, lane: Lane) -> Trial:
    """None, an exception or a number that is not finite makes a failed one."""
    if lane.dropped:
        return Trial(setting, seconds=seconds, state="pruned", heats=lane.heats)
    if isinstance(score, BaseException):
        error = _cause(score)
    elif score is not None and math.isfinite(number := as_number(score)):
        return Trial(setting, number, seconds=seconds, heats=lane.heats)
    else:
        error = f"The score was {score}."
    return Trial(setting, seconds=seconds, state="failed", error=error)


def _last(scores: Generator[object, None, object], lane: Lane) -> object:
    """What it returns, or else the last score that it came to."""
    score = None
    with closing(scores):  # so that its own clean-up runs now
        try:
            while (score := next(scores)) is not None and lane.goes_on(as_number(score)):
                pass
        except StopIteration as end:
            return score if end.value is None else end.value
    return score


def evaluate(objective: Objective, params: Setting, setting: Setting, lane: Lane) -> Trial:
    """Runs on a worker. `setting` is the plain form of `params`."""
    start, score = time.perf_counter(), object()
    try:
        score = objective(params)
        if isinstance(score, Generator):
            if not races(objective):
                raise InputError(WRAPPED)
            score = _last(score, lane)
    except Exception as error:
        score = error
    seconds = time.perf_counter() - start
    try:
        return trial_of(setting, score, seconds, lane)
    except InputError as error:
        return Trial(setting, seconds=seconds, state="failed", error=str(error))
