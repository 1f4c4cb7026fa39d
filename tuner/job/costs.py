"""How long a job's stages take, from the times of a few small fits and of its trials so far."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean, median

import numpy as np

from tuner._common.arrays import Ints, in_turns
from tuner.data.quantities import as_codes
from tuner.evaluation.folds import Subset
from tuner.evaluation.training import Training
from tuner.job.config.schema import VOTING_FAMILY, Job
from tuner.job.data import Data
from tuner.job.plan import Plan
from tuner.job.scope import Scope
from tuner.job.splits import Round, Splits
from tuner.job.voting import most_members
from tuner.models.svm import cells
from tuner.models.svm.classifier import KernelFamily
from tuner.records.job import BASELINE, Entry

FIRST_PROBE, FEWEST_TIMED = 200, 4  # samples; and the trials whose times stand for the others'
STEP_PROBES = 300, 1000  # samples. Steps that are tuned are slow, but learn from no more
KERNEL_POWER, OTHER_POWER, STEEPEST = 1.8, 1.15, 3.0  # of the samples, with which a fit grows
TUNED, RACED = 1.2, 0.4  # a tuned fit against the untuned; a trial that races against a whole one
BY_STAGE = 1.0, 0.05, 0.25  # a whole trial, and those that end after one heat and after two
SHARING = 0.4  # the power of its length, by which a path makes each of its settings quicker
PREDICTING = 0.25  # a fit's time, in which its model answers as many samples as it trained on
FILLED = 0.7  # the share of a vote's places that good settings fill, as a rule
STEPS_UP = 2  # the settings that only the table of gains needs, as a rule


class Costs:
    """All in seconds on the clock. `threads` is the number that fit at once."""

    def __init__(self, job: Job, data: Data, plan: Plan, threads: int) -> None:
        self._job, self._data, self._plan, self.threads = job, data, plan, threads
        self._points: dict[str, dict[int, float]] = defaultdict(dict)  # an untuned fit's, by rows
        self._trials: dict[str, list[Entry]] = defaultdict(list)  # the untuned one first
        self._steps: dict[str, dict[int, float]] = defaultdict(dict)  # their own fits', by rows
        self._prepared: set[Hashable] = set()
        self.load = 1.0  # how many times slower other programs make this one

    def probe(self, seen: Subset, seconds: float) -> None:
        """Fit each family that has no times yet on growing samples, for about so long in all."""
        train, began, used = seen.trains[0], time.perf_counter(), time.thread_time()
        each = train[in_turns(as_codes(self._data.y[train]), 0)[: 2 * len(self._data.classes)]]
        order = np.random.default_rng(0).permutation(train)
        order = np.concatenate([each, order[~np.isin(order, each)]])
        for family in (name for name in self._plan.learners if not self._points[name]):
            self._plan.learners[family].family.load()
            with suppress(Exception):  # the untuned trial will show the cause
                self._probe(
                    family, order, max(FIRST_PROBE, len(each)), seconds / len(self._plan.learners)
                )
        if (used := time.thread_time() - used) > 0.05:
            self.load = max(1.0, (time.perf_counter() - began) / used)

    def _probe(self, family: str, order: Ints, size: int, seconds: float) -> None:
        """Any beginning of `order` that has `size` rows has every class."""
        learner, space, x, y = (
            self._plan.learners[family],
            self._plan.spaces[family],
            self._data.samples.x,
            self._data.y,
        )
        least, end = size, time.perf_counter() + seconds
        while True:
            rows, start = order[:size], time.perf_counter()
            fit = Training(learner, x[rows], y[rows]).fit(self._plan.baselines[family], None)
            fit.predictor.predict(fit.preprocessing(x[rows[::4]]))
            self._note(family, len(rows), taken := time.perf_counter() - start)
            late = taken > 2 * seconds if size == least else time.perf_counter() + 3 * taken > end
            if late or size >= max(len(order), least + 1):  # the first fit has also imported
                break
            size *= 4 if size == least else 2
        typical = space.decode(np.full(len(space.dimensions), 0.5))
        for size in STEP_PROBES if learner.step_parameters else ():
            rows, start = order[: max(size, least)], time.perf_counter()
            Training(learner, x[rows], y[rows]).prepared(typical)
            self._steps[family][len(rows)] = time.perf_counter() - start

    def _note(self, family: str, rows: int, seconds: float) -> None:
        """A smaller fit that took longer was held up, as the first is by imports."""
        seconds, points = max(seconds, 1e-6), self._points[family].items()
        smaller = {size: min(one, seconds) for size, one in points if size < 0.7 * rows}
        larger = {size: max(one, seconds) for size, one in points if 0.7 * size > rows}
        self._points[family] = smaller | {rows: seconds} | larger

    def learn(self, entries: Iterable[Entry], seen: Subset) -> None:
        for entry in entries:
            family, trials = entry.family, self._trials[entry.family]
            if entry.strategy == BASELINE:
                trials.clear()
                self._prepared.clear()
                self._note(family, len(seen.folds[0].train), entry.seconds / len(seen.folds))
            # The first trial to bring its steps' values so far has paid for fitting those steps.
            stage = len(entry.heats) if entry.state == "pruned" else 0
            key = self._plan.learners[family].for_steps(entry.params), stage
            if trials and self._plan.learners[family].step_parameters and key not in self._prepared:
                most = TUNED * BY_STAGE[stage] * trials[0].seconds
                entry = replace(entry, seconds=min(entry.seconds, most))
            self._prepared.add(key)
            trials.append(entry)

    def _is_kernel(self, family: str) -> bool:
        return isinstance(self._plan.learners[family].family, KernelFamily)

    def fit(self, family: str, rows: float) -> float:
        """Of the untuned setting, on one thread."""
        points = self._points[family] or {1: 1e-9}
        sizes, times = list(points), list(points.values())
        if sizes[1:] and rows <= sizes[-1]:
            return float(np.exp(np.interp(math.log(rows), np.log(sizes), np.log(times))))
        power, growing = KERNEL_POWER if self._is_kernel(family) else OTHER_POWER, 1.0
        if sizes[1:]:  # a part of the time is the same for any number of rows
            back = -min(len(sizes), 3)
            wider, longer = sizes[-1] / sizes[back], times[-1] / times[back]
            power = min(max(power, math.log(longer, wider)), STEEPEST)
            growing = min(max((1 - 1 / longer) / (1 - wider**-power), 0.2), 1.0)
        return float(times[-1] * (1 - growing + growing * (rows / sizes[-1]) ** power))

    def _preparing(self, family: str, rows: float) -> float:
        """What tuned steps take on a training set, once for all its settings."""
        points = self._steps[family]
        return float(np.interp(rows, list(points), list(points.values()))) if points else 0.0

    def _tuned(self, family: str) -> float:
        """How many times longer the best settings take than the untuned one."""
        trials = self._trials[family]
        scored = sorted((t for t in trials[1:] if t.score is not None), key=lambda t: t.score or 0)
        if not scored:
            return TUNED
        return max(1.0, median(t.seconds for t in scored[-5:]) / max(trials[0].seconds, 1e-6))

    def untuned_trial(self, family: str, rows: int, folds: int) -> float:
        turns = math.ceil(folds / self.threads)
        return turns * self.fit(family, rows * (1 - 1 / max(folds, 2)))

    def trial(self, family: str, rows: int, folds: int) -> float:
        """The mean of a search on so many rows."""
        if len(trials := self._trials[family][1:]) >= FEWEST_TIMED:
            mean, tried = fmean(t.seconds for t in trials), {t.strategy for t in trials}
            if len(tried) == 1 < len(self._job.strategies):  # the others may share no paths
                paths = {self._plan.learners[family].path(trial.params) for trial in trials}
                mean *= (len(trials) / len(paths)) ** SHARING
            return mean / self.threads
        return self.untuned_trial(family, rows, folds) * TUNED * (RACED if self._plan.races else 1)

    def searches(self, rows: int, folds: int, trials: float = math.inf) -> float:
        """Those of one round, with at most so many trials of each family."""
        job, total = self._job, 0.0
        for family, space in self._plan.spaces.items():
            planned = min(self._plan.budget, space.size) * len(job.strategies) * job.repeats
            total += self.untuned_trial(family, rows, folds)
            total += self._preparing(family, 0.8 * rows) * folds / self.threads
            total += min(planned, trials) * self.trial(family, rows, folds)
        return total

    def vote(self, seen: Subset, members: int) -> float:
        if not members:
            return 0.0
        each = self.untuned_trial(VOTING_FAMILY, len(seen.rows), len(seen.folds))
        return (members + 1) * each * self._tuned(VOTING_FAMILY)

    def _model(self, family: str, local: bool, rows: int, asked: int) -> float:
        """To fit on all the threads, and to answer for so many samples."""
        if local and self._is_kernel(family):
            cell = min(rows, cells.CORE + cells.BORDER)
            each = self.fit(family, cell) / self.threads
            return each * (max(2, rows / cells.CORE) + PREDICTING * asked / cell)
        return self.fit(family, rows) * (1 / math.sqrt(self.threads) + PREDICTING * asked / rows)

    def models(
        self, splits: Splits, part: Round, scope: Scope, settings: Mapping[str, int]
    ) -> float:
        """All that follows a round's vote, for so many tuned settings of each family."""
        count, total = len(self._data.y), 0.0
        rows, tested, calibrating = scope.sizes(splits, part, count)
        for family, tuned in settings.items():
            model = partial(self._model, family, scope.local)
            each = assessed = model(rows, tested)
            if self._plan.metric.chances:
                each += self.untuned_trial(family, len(part.seen.rows), len(part.seen.folds))
            if part.outer_fold is None:
                each += model(rows, 2 * calibrating) - model(rows, 0)
                if not scope.thins(count):  # or that one fit is assessed, calibrated and saved
                    each += model(count, 0)
                if not (scope.one_fold or splits.one_fold):
                    each += self.untuned_trial(family, rows, len(splits.folds))
            steps = STEPS_UP * (scope.gains and family == VOTING_FAMILY and bool(self._job.vote))
            total += each + (each * tuned + assessed * steps) * self._tuned(family)
            total += self._preparing(family, rows) * bool(tuned)
        return total

    def after_searches(self, splits: Splits, part: Round, lean: bool = False) -> float:
        """With `lean`, less what is worth less than trials: the gains, and folds to calibrate."""
        job, plan = self._job, self._plan
        settings = dict.fromkeys(job.families, len(job.strategies))
        if members := math.ceil(FILLED * most_members(job, plan)):
            settings[VOTING_FAMILY] = members  # among whom are most of the finalists
        scope = Scope(plan.local, gains=not (plan.local or lean), one_fold=lean)
        return self.vote(part.seen, members) + self.models(splits, part, scope, settings)

    def whole(self, splits: Splits, trials: float = math.inf) -> float:
        return sum(
            self.searches(len(part.seen.rows), len(part.seen.folds), trials)
            + self.after_searches(splits, part)
            for part in splits.rounds
        )
