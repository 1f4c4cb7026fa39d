"""Calls the objective for each setting that a search hands out, here or on workers."""

import math
import pickle
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from tuner._common.errors import InputError
from tuner.objective.numbered import NumberedSearch
from tuner.objective.outcome import Objective, evaluate
from tuner.parallel.workers import Runner
from tuner.search.trial import Trial


def _shared(objective: Objective, runner: Runner) -> Objective:
    try:
        return runner.share(objective)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The objective cannot be sent to Dask's workers: {error}. Open files, connections "
            "and locks inside it."
        ) from error


def run_trials(
    objective: Objective, search: NumberedSearch, runner: Runner | None, timeout: float | None
) -> None:
    """Without a runner, on the caller's thread. After `timeout` seconds no trial starts."""
    objective = _shared(objective, runner) if runner else objective
    end, before = time.monotonic() + (timeout or math.inf), len(search.finished)
    running: dict[Future[Trial], int] = {}

    def may_start() -> bool:
        begun = running or len(search.finished) > before  # so that every call gets on
        has_room = not runner or len(running) < runner.count
        return has_room and (not begun or time.monotonic() < end)

    while True:
        while may_start() and (number := search.ask()) is not None:
            setting = search.pending[number]
            params = search.plan.parameters.params(setting)
            task = partial(evaluate, objective, params, setting, search.lane())
            if runner:
                running[runner.submit_all([(None, task)])[0]] = number
            else:
                search.tell(number, task())
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            search.tell(running.pop(future), future.result())
