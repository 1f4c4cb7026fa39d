"""A job against the clock: what it cuts to end by its timeout, and how long it expects to take.

What trials depend on is settled before the first, and recorded as `Cuts`. All else is settled as
late as can be, from the time that is then left.
"""

import logging
import math
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import product

from tuner.job.config.schema import LEAVE_ONE_OUT, VOTING_FAMILY, Job
from tuner.job.costs import FEWEST_TIMED, Costs
from tuner.job.data import Data
from tuner.job.plan import Plan, SearchSpec
from tuner.job.scope import SMALLER, Chosen, Scope, fewest_rows, scopes
from tuner.job.splits import Splits, with_cuts
from tuner.job.voting import most_members
from tuner.parallel.workers import Workers
from tuner.records.job import BASELINE, Cuts, Entry

SHORTEST = 10.0  # seconds. A shorter timeout ends the searches sooner, and cuts nothing more
LEAST_WORK = 1.5  # seconds, even if reading the samples has taken all the time
GENEROUS, SAFE, CLOSE = 3.0, 1.4, 1.1  # margins on a forecast, and on one that was just checked
PROBING, QUICK_PROBE, LONGEST_PROBE = 0.04, 0.4, 2.0  # a share of the timeout, and seconds
SEARCHING = 0.35  # the share of the time that searches get, however long the rest would take
WANTED_TRIALS, FEWEST_TRIALS = 64, 6  # for which the sample shrinks; for which the folds do
GRACE = 0.08  # a share of the timeout, by which fits that are under way may pass it
WORTH = 1.3  # times the work of the last fits, for which they are done again
REHEARSALS = 1 / 25, 1 / 5  # shares of the time, in which smaller fits check the forecast
# Seconds: to save and end, and more for each sample, each that is assessed, and a scene.
WRITING, FOR_A_ROW, FOR_A_TEST, FOR_A_SCENE = 0.7, 5e-7, 2e-5, 1.0
# MLflow's: to open its store, to log a trial, and to log the result.
OPENING, FOR_A_TRIAL, LOGGING = 4.0, 0.035, 1.0
LONG, EARLY = 30.0, 4.0  # seconds: of a job that is announced, and of searching before that

logger = logging.getLogger(__name__)


def _rounded(seconds: float) -> str:
    if seconds < 115:
        return f"{round(seconds, -1):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"


class Pace:
    """`began` is on the clock of `time.perf_counter`. Without a timeout it cuts nothing."""

    def __init__(self, job: Job, data: Data, plan: Plan, threads: int, began: float) -> None:
        self._job, self._data, self._plan, self._began = job, data, plan, began
        self._costs = Costs(job, data, plan, threads)
        self._limit = max(job.timeout, SHORTEST) if job.timeout else math.inf
        self._opened, self._logged, self._announced = time.perf_counter(), 0, False
        self._gains = True
        self.fewer_members = False

    def _left(self) -> float:
        """Until the models must be ready."""
        job, data = self._job, self._data
        closing = WRITING + FOR_A_ROW * len(data.y) + FOR_A_SCENE * bool(data.survey)
        closing += LOGGING * job.tracking
        end = self._began + self._limit - closing * self._costs.load
        return max(end, self._opened + LEAST_WORK) - time.perf_counter()

    def cuts(self, splits: Splits) -> Cuts:
        job, costs = self._job, self._costs
        costs.probe(splits.rounds[-1].seen, min(PROBING * self._limit, LONGEST_PROBE))
        if GENEROUS * costs.whole(splits) <= (left := self._left()):
            return Cuts()
        cuts = Cuts(paths=costs.threads if self._plan.races else 1)
        # A search on fewer samples costs accuracy, where one held-out fold costs only precision.
        if splits.design == "nested" and (
            SAFE * costs.whole(splits, FEWEST_TRIALS) > left
            or self._thinner(splits, left, cuts) != cuts
        ):
            splits = with_cuts(job, self._data, splits, cuts := cuts.but(holdout=True))
        return self._thinner(splits, left, cuts)

    def _thinner(self, splits: Splits, left: float, cuts: Cuts) -> Cuts:
        """With fewer samples and folds for the searches, if they need that."""
        job, costs = self._job, self._costs
        part, left = splits.rounds[0], left / len(splits.rounds)
        seconds = max(SEARCHING * left, left - SAFE * costs.after_searches(splits, part))
        rows, folds, fewest = len(part.seen.rows), len(part.seen.folds), fewest_rows(self._data)
        while costs.searches(rows, folds, WANTED_TRIALS) > seconds and SMALLER * rows > fewest:
            # Fewer rows are not worth it once most of a fit's time is the same for any number.
            if costs.searches(rows, folds) < WORTH * costs.searches(fewest, folds):
                break
            cuts = cuts.but(searched=(rows := int(SMALLER * rows)))
        hurried = costs.searches(rows, folds, FEWEST_TRIALS) > seconds
        if hurried and folds > 2 and job.folds != LEAVE_ONE_OUT:
            return cuts.but(folds=2, paths=1)
        return cuts

    def begin(self, splits: Splits, number: int) -> None:
        """A round, which gets an equal share of what is left."""
        self._splits, self._part = splits, splits.rounds[number]
        self._rounds, self._started = len(splits.rounds) - number, time.perf_counter()
        self._seconds, self._worked, self._tuned = self._left() / self._rounds, 0.0, False

    def _left_in_round(self) -> float:
        return self._started + self._seconds - time.perf_counter()

    def for_search(self, waiting: Sequence[SearchSpec]) -> tuple[float, float] | None:
        """The seconds that the first of these may take, and those for its first batch."""
        job, costs, seen = self._job, self._costs, self._part.seen
        if not job.timeout or waiting[0].strategy == BASELINE:
            return None
        later = SAFE * costs.after_searches(self._splits, self._part, lean=True)
        left = self._left_in_round() - min(later, (1 - SEARCHING) * self._seconds)
        sizes = len(seen.rows), len(seen.folds)
        trials = [costs.trial(one.family, *sizes) for one in waiting if one.strategy != BASELINE]
        untuned = (one.family for one in waiting if one.strategy == BASELINE)
        left -= sum(costs.untuned_trial(family, *sizes) for family in untuned)
        share = left * trials[0] / sum(trials)
        if job.timeout < SHORTEST:
            searches = len(job.families) * len(job.strategies) * job.repeats
            share = min(share, job.timeout / searches / len(self._splits.rounds))
        if not (self._tuned or self._splits.cuts.folds):  # one quick trial is worth more time
            left = max(left, self._left_in_round() - self._seconds / 3)
        # Some fits cannot be stopped, so none begins that would be too late.
        return share, left * (left > costs.untuned_trial(waiting[0].family, *sizes))

    def has_room(self) -> bool:
        """Whether MLflow can still log more trials in time."""
        logged = self._opened + (OPENING + FOR_A_TRIAL * self._logged) * self._costs.load
        return not self._job.tracking or logged < time.perf_counter() + self._left()

    def learn(self, entries: Sequence[Entry]) -> None:
        """From each batch of trials."""
        self._costs.learn(entries, self._part.seen)
        self._logged += sum(entry.outer_fold is None for entry in entries)
        self._worked += sum(entry.seconds for entry in entries) / self._costs.threads
        self._tuned |= entries[0].strategy != BASELINE
        taken = time.perf_counter() - self._started
        timed = entries[0].strategy != BASELINE and entries[0].batch + len(entries) >= FEWEST_TIMED
        if not self._announced and taken > (EARLY / 2 if timed else EARLY):
            self._announced = True
            self._announce()

    def _announce(self) -> None:
        costs, splits = self._costs, self._splits
        costs.probe(self._part.seen, QUICK_PROBE)
        rest = costs.whole(splits) * self._rounds / len(splits.rounds) - self._worked
        if LONG < (total := time.perf_counter() - self._began + rest) < self._limit / SAFE:
            logger.warning(f"This job may take about {_rounded(total)}. --timeout sets a limit.")

    def _scopes(self) -> list[Scope]:
        return list(scopes(self._job, self._data, self._plan, self._splits))

    def _work(self, chosen: Chosen, scope: Scope, more: int = 0) -> float:
        """`more` are members of a vote that is still to come."""
        settings = scope.of_choices(chosen).settings
        if more:
            settings[VOTING_FAMILY] += more
        tested = scope.sizes(self._splits, self._part, len(self._data.y))[1]
        scope = scope._replace(gains=scope.gains and bool(chosen.steps))
        models = self._costs.models(self._splits, self._part, scope, settings)
        return models + FOR_A_TEST * tested

    def members(self, chosen: Chosen) -> int:
        """The most that the vote may have. It gives way before the samples of the last fits do."""
        wanted = most_members(self._job, self._plan)
        if not self._job.timeout:
            return wanted
        lean = [scope for scope in self._scopes() if scope.one_fold and not scope.size][-2:]
        fitting = (
            most
            for scope, most in product(lean, range(wanted, 0, -1))
            if self._costs.vote(self._part.seen, most) + self._work(chosen, scope, most - 1)
            <= self._left_in_round() / SAFE
        )
        self.fewer_members |= (most := next(fitting, 1)) < wanted
        return most

    def for_outer_fold(self, chosen: Chosen) -> Chosen:
        """The table of gains needs its models in every fold."""
        if self._job.timeout:
            self._gains &= (
                SAFE * self._work(chosen, Scope(self._plan.local)) <= self._left_in_round()
            )
        return Scope(self._plan.local, self._gains).of_choices(chosen)

    def _is_late(self) -> bool:
        return self._left() < -GRACE * self._limit

    def finish[T](self, chosen: Chosen, work: Callable[[Scope], T], workers: Workers) -> T:
        """The work of the last round, in the widest scope that there is time for.

        Tuned settings may take far longer on many samples than their trials suggest. So unless
        time is ample, it is first done on few, and that stands if there is no time for more, or
        if more turns out to take too long.
        """
        if not self._job.timeout:
            return work(Scope(self._plan.local))
        options = (one for one in self._scopes() if self._gains or not one.gains)
        forecasts = {scope: self._work(chosen, scope) for scope in options}

        def within(seconds: float, among: Collection[Scope] = forecasts) -> Scope:
            seconds = max(seconds, CLOSE * min(forecasts[scope] for scope in among))
            return next(scope for scope in among if forecasts[scope] <= seconds)

        whole, small = max(forecasts.values()), [scope for scope in forecasts if scope.size]
        shares = iter(REHEARSALS if small else ())
        # How many times slower than forecast: as allowed for, as last found, and at the least.
        slower, error, least, done = SAFE, 0.0, 1.0, 0.0
        while True:
            scope = within(seconds := self._left() / slower)
            if seconds < GENEROUS / SAFE * whole:
                smaller = (within(share * seconds, small) for share in shares)
                useful = (one for one in smaller if done < forecasts[one] < forecasts[scope] / 2.5)
                scope = next(useful, scope)
            if not done or forecasts[scope] > WORTH * done:
                start = time.perf_counter()
                if not done:
                    outcome = work(scope)
                elif (better := workers.unless(self._is_late, partial(work, scope))) is None:
                    return outcome
                else:
                    outcome = better
                done = forecasts[scope]
                before, error = error, (time.perf_counter() - start) / done
                # An error that has grown with the samples will grow again. Good news must last.
                growth = math.sqrt(min(max(error / before, 1), 2)) if before else 1
                slower, least = CLOSE * max(error * growth, least), least / 2
                if scope.size:
                    continue
            return outcome
