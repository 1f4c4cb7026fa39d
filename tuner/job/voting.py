"""The vote of a round's best settings. It evens out the luck in their CV scores."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Ints
from tuner.evaluation.folds import Subset, pooled_chances
from tuner.job.config.schema import METRIC, VOTING_FAMILY, Job
from tuner.job.data import Data
from tuner.job.fitting import Choice, Fitter, leaning
from tuner.job.plan import Plan, vote_spec
from tuner.job.searches import Search, ranked
from tuner.job.splits import Splits
from tuner.parallel.workers import Workers
from tuner.preprocessing.builtin import WINDOW
from tuner.preprocessing.weights import NONE, WEIGHTING
from tuner.records.job import Entry
from tuner.search.parameters import Setting
from tuner.search.trial import Trial
from tuner.stats.accuracy import METRICS as OF_MATRICES
from tuner.stats.labels import checked_weights
from tuner.tasks.metrics import Metric
from tuner.tasks.splits import Fold

if TYPE_CHECKING:
    from tuner.job.neighbours import Neighbours

# An SVM's soft margin favours the larger class, and a lean undoes that. The usual one is first.
LEANS = 0.3, 0.45, 0.15, 0.0
EVEN_SHARE = 0.1  # labels are seldom drawn in the ground's proportions, so a lean is hedged
LOCAL_MEMBERS = 3  # where each is as large as the table
ALIKE = 2.0  # gammas within this factor give nearly the same model
# A smoothed map has many pixels, and evens out what a hastier vote gets wrong.
ENOUGH, ENOUGH_IF_SMOOTHED = 1.5, 0.5
UNTUNED: Setting = {"kernel": "rbf", WEIGHTING: NONE, WINDOW: 1}


def _alike(a: Setting, b: Setting) -> bool:
    a, b = UNTUNED | a, UNTUNED | b
    same = all(a[name] == b.get(name) for name in a.keys() - {"C", "gamma", "epsilon"})
    return same and 1 / ALIKE < a.get("gamma", 1) / b.get("gamma", 1) < ALIKE


def _standard_error(trial: Entry, metric: Metric, seen: Subset) -> float:
    if metric.name in OF_MATRICES:
        top, groups = min(max(trial.score or 0.0, 0.0), 1.0), len(np.unique(seen.groups))
        return math.sqrt((top * (1 - top) + 1 / groups) / groups)
    scores = [score for score in trial.fold_scores if score is not None]
    return float(np.std(scores, ddof=1)) / math.sqrt(len(scores)) if scores[1:] else 0.0


def _members(trials: Sequence[Entry], most: int, error: float) -> list[Setting]:
    """The best settings that differ, and that are within two standard errors of the very best."""
    least = (trials[0].score or 0.0) - 2 * error
    members: list[Setting] = []
    for trial in trials:
        if len(members) == most or trial.score is None or trial.score < least:
            break
        if not any(_alike(trial.params, member) for member in members):
            members.append(trial.params)
    return members


def most_members(job: Job, plan: Plan) -> int:
    return min(job.vote, LOCAL_MEMBERS) if plan.local else job.vote


def _hedged(seen: Subset) -> Subset:
    """Weighted as if EVEN_SHARE of the ground were divided equally among the classes."""
    weights = checked_weights(seen.weights, len(seen.y))
    shares = np.bincount(seen.y, weights) / weights.sum()
    factors = 1 - EVEN_SHARE + EVEN_SHARE / (len(shares) * shares)
    return seen._replace(weights=weights * factors[seen.y])


class Elected(NamedTuple):
    choice: Choice
    search: Search  # as which it stands among the finalists
    unsmoothed: float  # its CV score


@dataclass(frozen=True)
class Voter:
    """Chooses from the samples that a round's searches saw, on the same folds."""

    job: Job
    plan: Plan
    data: Data
    fitter: Fitter
    neighbours: "Callable[[Subset], Neighbours] | None"  # if scores may be smoothed
    workers: Workers

    def _score(self, seen: Subset, rows: Ints, answers: Array) -> float:
        return seen.score(self.plan.metric.score, rows, answers)

    @property
    def _takes_weights(self) -> bool:
        return METRIC not in self.job.from_python

    def _preferred[T](self, seen: Subset, rows: Ints, options: Mapping[T, Array]) -> T:
        """The first option whose labels score within noise of the best's."""
        scores = {key: self._score(seen, rows, labels) for key, labels in options.items()}
        best = max(scores, key=scores.__getitem__)
        noise = {k: math.sqrt((v != options[best]).sum()) / len(rows) for k, v in options.items()}
        return next(key for key, score in scores.items() if score >= scores[best] - noise[key])

    def _by_fold(self, function: Callable[..., Any], *items: Iterable[Any]) -> list[Array]:
        """Each of the function's arrays, joined over the folds."""
        return list(map(np.concatenate, zip(*self.workers.map(function, *items), strict=True)))

    def _trained(self, seen: Subset, choice: Choice, fold: Fold) -> Any:
        """A fold's members are held only while they answer, or while the fitter has room."""
        return self.fitter([choice], seen.rows[fold.train], None)[choice.key].predictor

    def _unleaned(self, seen: Subset, choice: Choice) -> float:
        """The score of quantities or of probabilities, in which a lean has no part."""
        x, asked = self.data.samples.x, [seen.rows[rows] for rows in seen.calibrating]

        def decided(fold: Fold, rows: Ints) -> Array:
            return np.asarray(self._trained(seen, choice, fold).decide(x[rows]))

        found = list(self.workers.map(decided, seen.folds, asked))
        if self.plan.metric.chances:
            answers = pooled_chances(self.plan.learners[VOTING_FAMILY], seen, found)
        else:
            answers = np.concatenate(found)[np.argsort(np.concatenate(seen.calibrating)), 0]
        return self._score(seen, seen.held, answers[seen.held])

    def __call__(self, seen: Subset, searches: Mapping[str, Search], most: int) -> Elected:
        start, trials = time.perf_counter(), ranked(searches, VOTING_FAMILY)
        error = _standard_error(trials[0], self.plan.metric, seen)
        members = _members(trials, most, error)
        enough = ENOUGH_IF_SMOOTHED if self.neighbours else ENOUGH
        choice = Choice(VOTING_FAMILY, members[0], members, enough=enough)
        if self.plan.metric.chances or self.data.task.continuous:
            score = final = self._unleaned(seen, choice)
        else:
            choice, score, final = self._adjusted(seen, choice)
        spec, seconds = vote_spec(self.job), time.perf_counter() - start
        place = {"batch": 0, "batch_size": 1, "elapsed": seconds}
        entry = Entry.of(Trial(choice.params, final), **vars(spec), **place)
        return Elected(choice, Search(spec, [], None, entry), score)

    def _adjusted(self, seen: Subset, choice: Choice) -> tuple[Choice, float, float]:
        """With its lean and its smoothing; and its scores without the latter, and with it."""

        def leaned(fold: Fold) -> list[Ints]:
            vote, x = self._trained(seen, choice, fold), self.data.samples.x[seen.rows[fold.test]]
            votes = (replace(vote, offsets=leaning(seen.y[fold.train], lean)) for lean in LEANS)
            return [fold.test, *(one.predict(x) for one in votes)]

        rows, *labels = self._by_fold(leaned, seen.folds)
        by_lean = dict(zip(LEANS, labels, strict=True))
        if seen.is_scattered and not self.plan.local:
            lean = self._preferred(_hedged(seen) if self._takes_weights else seen, rows, by_lean)
        else:  # polygons favour rare classes already, and cells see many of them, so it must gain
            lean = self._preferred(seen, rows, dict(sorted(by_lean.items())))
        choice, score = choice._replace(lean=lean), self._score(seen, rows, by_lean[lean])

        final = score
        if self.neighbours:
            neighbours = self.neighbours(seen)

            def smoothed(fold: Fold) -> list[Ints]:
                vote = self._trained(seen, choice, fold)
                rows = fold.test[neighbours.has(seen.rows[fold.test])]
                return [rows, *neighbours.labels(vote, seen.rows[rows])]

            rows, *labels = self._by_fold(smoothed, seen.folds)
            options = dict(zip(neighbours.kinds, labels, strict=True))
            if len(rows):
                choice = choice._replace(smoothing=self._preferred(seen, rows, options))
                gain = self._score(seen, rows, options[choice.smoothing])
                gain -= self._score(seen, rows, options["none"])  # on a draw, if there are many
                final = min(1.0, score + gain)
        return choice, score, final


def make_voter(job: Job, fitter: Fitter, splits: Splits, workers: Workers) -> Voter | None:
    data, survey = fitter.data, fitter.data.survey
    if not job.vote:
        return None
    if not (survey and splits.reach and splits.reach.smoothing):
        return Voter(job, fitter.plan, data, fitter, None, workers)
    from tuner.job.neighbours import Neighbours  # which loads GDAL

    drawn = partial(Neighbours, survey, seed=job.seed, workers=workers)
    of_all = cache(partial(drawn, np.arange(len(data.y))))

    def neighbours(seen: Subset) -> Neighbours:
        """A draw from all the pixels would have few of those that a sample has."""
        return drawn(seen.rows) if splits.sampled else of_all()

    return Voter(job, fitter.plan, data, fitter, neighbours, workers)
