"""From what an objective returns or raises, to a trial."""

import math
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, SupportsFloat

from tuner._common.errors import InputError
from tuner.search.parameters import Setting
from tuner.search.trial import Trial

Objective = Callable[[dict[str, Any]], SupportsFloat | None]
LONGEST_ERROR = 2000  # characters, which any MLflow takes as a tag


def _cause(error: BaseException) -> str:
    """With the line that raised it, since a traceback reaches neither the journal nor MLflow."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:LONGEST_ERROR]
    for place in traceback.extract_tb(error.__traceback__)[-1:]:
        text += f" ({Path(place.filename).name}:{place.lineno})"
    return text


def _number(score: object) -> float:
    if isinstance(score, SupportsFloat):
        with suppress(TypeError, ValueError, OverflowError):  # an array of several, for one
            return float(score)
    raise InputError(f"A score must be one number, not {score!r:.200}.")


def trial_of(setting: Setting, score: object, seconds: float) -> Trial:
    """None, an exception or a number that is not finite makes a failed one."""
    if isinstance(score, BaseException):
        error = _cause(score)
    elif score is not None and math.isfinite(number := _number(score)):
        return Trial(setting, number, seconds=seconds)
    else:
        error = f"The score was {score}."
    return Trial(setting, seconds=seconds, state="failed", error=error)


def evaluate(objective: Objective, params: Setting, setting: Setting) -> Trial:
    """Runs on a worker. `setting` is the plain form of `params`."""
    start, score = time.perf_counter(), object()
    try:
        score = objective(params)
    except Exception as error:
        score = error
    seconds = time.perf_counter() - start
    try:
        return trial_of(setting, score, seconds)
    except InputError as error:
        return Trial(setting, seconds=seconds, state="failed", error=str(error))
