"""A job's cross-validation: scale inside each fold, and score the pooled predictions."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from tuner._common.arrays import Array, Floats
from tuner.evaluation.judges import Judges
from tuner.evaluation.units import Outcome, Units, by_path
from tuner.parallel.workers import Runner
from tuner.search.parameters import Setting
from tuner.search.trial import Trial
from tuner.stats.accuracy import METRICS

BATCHES_AHEAD = 2  # for each thread, so that none waits for the end of one


class Evaluator:
    def __init__(self, judges: Judges, x: Floats, metric: str, runner: Runner) -> None:
        """`x` is as `runner` has shared it."""
        self._metric, self._runner, self._path = metric, runner, judges.learner.path
        shared = runner.share(judges)
        self._folds = [partial(Judges.judge, shared, x, f) for f in range(len(judges))]

    def batches(self, settings: Sequence[Setting], most_paths: int) -> list[list[Setting]]:
        """No path is divided, so no score depends on `most_paths`."""
        paths = by_path(settings, self._path)
        parts = (paths[start : start + most_paths] for start in range(0, len(paths), most_paths))
        return [[settings[number] for number in sorted(chain(*part))] for part in parts]

    def evaluate(
        self,
        batches: Sequence[list[Setting]],
        advance: Callable[[float], None] = lambda _: None,
        time_left: Callable[[], float | None] = lambda: None,
    ) -> Iterator[list[Trial]]:
        """Each batch's trials in turn. Raises TimeoutError when no time is left."""
        started = (Units(self._runner, self._folds, batch, self._path) for batch in batches)
        ahead: deque[Units[Array | None]] = deque()
        for batch in batches:
            ahead.extend(islice(started, BATCHES_AHEAD * self._runner.count - len(ahead)))
            try:
                outcomes = ahead[0].outcomes(advance, time_left())
            except TimeoutError:
                self._runner.abandon([future for units in ahead for future in units.futures])
                raise
            ahead.popleft()
            yield [self._trial(*pair) for pair in zip(batch, outcomes, strict=True)]

    def _trial(self, setting: Setting, outcomes: list[Outcome[Array | None]]) -> Trial:
        values, score = [outcome.value for outcome in outcomes], METRICS[self._metric]
        seconds = sum(outcome.seconds for outcome in outcomes)
        scores = tuple(score(v) if isinstance(v, np.ndarray) else None for v in values)
        matrices = [value for value in values if isinstance(value, np.ndarray)]
        if len(matrices) == len(values):
            return Trial(setting, score(np.sum(matrices, axis=0)), scores, seconds)
        for value in values:
            if isinstance(value, Exception):
                return Trial(setting, None, scores, seconds, "failed", str(value) or repr(value))
        return Trial(setting, None, scores, seconds, "unconverged", "The solver did not converge.")
