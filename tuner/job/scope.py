"""How much of the work after the searches is done, where a timeout leaves too little for all."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner.data.samples import Samples
from tuner.job.config.schema import Job
from tuner.job.data import Data
from tuner.job.fitting import Choice
from tuner.job.importance import Step
from tuner.job.plan import Plan
from tuner.job.searches import Search, best_of
from tuner.job.splits import MOST_CALIBRATING, Round, Splits, drawn, one_fold
from tuner.models.svm import cells
from tuner.models.svm.classifier import KernelFamily
from tuner.records.job import BASELINE, VOTE
from tuner.search.space import setting_key

FEWEST_ROWS, FEWEST_OF_A_CLASS, FEWEST_TESTED = 300, 10, 2000
SMALLER = 0.85  # from one size to the next


class Chosen(NamedTuple):
    """What a round has settled on."""

    searches: dict[str, Search]
    choices: dict[str, Choice]
    steps: dict[str, Step]  # from the untuned model to the vote, if there is one

    @property
    def settings(self) -> dict[str, int]:
        """The number of distinct tuned ones, by family."""
        found: dict[str, set[object]] = {choice.family: set() for choice in self.choices.values()}
        for key, choice in self.choices.items():
            if self.searches[key].spec.strategy != BASELINE:
                found[choice.family].update(map(setting_key, (choice.params, *choice.members)))
        return {family: len(keys) for family, keys in found.items()}


def fewest_rows(data: Data) -> int:
    return max(FEWEST_ROWS, FEWEST_OF_A_CLASS * len(data.classes))


def _leading(searches: Mapping[str, Search], choices: Mapping[str, Choice]) -> dict[str, Choice]:
    """The untuned model, the vote and each family's best, with any that need no further fit."""
    kept = [choice for key, choice in choices.items() if key == BASELINE or choice.members]
    bests = [s.best for s in searches.values() if s.best and not s.spec.repeat]
    bests = [best for best in bests if best.strategy != VOTE]
    for family in {best.family for best in bests}:
        rivals = [one for one in bests if one.family == family]
        tuned = [one for one in rivals if one.strategy != BASELINE]
        kept += [Choice(family, one.params) for one in map(best_of, (rivals, tuned)) if one]
    fitted = [(one.family, params) for one in kept for params in (one.params, *one.members)]
    return {key: one for key, one in choices.items() if (one.family, one.params) in fitted}


def _fewer(test: Samples, count: int, seed: int) -> Samples:
    """A simple random sample, with one of any class that this lacks."""
    if count >= len(test):
        return test
    order = np.random.default_rng(seed).permutation(len(test))
    firsts = order[:0] if test.continuous else order[~pd.Index(test.labels[order]).duplicated()]
    return test.take(np.union1d(order[:count], firsts))


class Scope(NamedTuple):
    """Its defaults cut nothing."""

    local: bool  # whether kernel models are fitted in cells
    gains: bool = True  # whether there is a table of them
    one_fold: bool = False  # whether the saved models are calibrated on only one
    finalists: bool = True  # whether every search has one
    size: int | None = None  # the most samples that train; a third as many are assessed

    def thins(self, count: int) -> bool:
        """Whether the saved models train on fewer than all of so many samples."""
        return self.size is not None and self.size < count

    def sizes(self, splits: Splits, part: Round, count: int) -> tuple[int, int, int]:
        """The samples that train the round's models, that assess them and that calibrate them."""
        rows, tested = len(part.rows), 0 if part.test is None else len(part.test)
        held = min(len(splits.widest.test), MOST_CALIBRATING)
        if self.size is None:
            return rows, tested, held if self.one_fold or splits.one_fold else count
        if self.thins(count):
            rows = min(self.size, len(splits.widest.train))
        most = max(FEWEST_TESTED, self.size // 3)
        return rows, min(tested, most), min(held, most)

    def of_choices(self, chosen: Chosen) -> Chosen:
        searches, choices, steps = chosen
        choices = choices if self.finalists else _leading(searches, choices)
        return Chosen(searches, choices, steps if self.gains else {})

    def of_splits(self, splits: Splits, data: Data, seed: int) -> Splits:
        if not self.one_fold:
            return splits
        part, (train, test) = splits.rounds[-1], splits.widest
        rows, tested, held = self.sizes(splits, part, len(data.y))
        if self.thins(len(data.y)):
            part = part._replace(rows=(train := drawn(train, data.strata, rows, seed)[0]))
        if part.test is not None:
            part = part._replace(test=_fewer(part.test, tested, seed))
        return splits._replace(
            rounds=[*splits.rounds[:-1], part],
            folds=[one_fold(train, test, held, seed)],
            one_fold=True,
            thinned=self.thins(len(data.y)),
        )


def scopes(job: Job, data: Data, plan: Plan, splits: Splits) -> Iterator[Scope]:
    """From the whole to the least, giving up first what is missed least."""
    yield Scope(plan.local)
    yield Scope(plan.local, gains=False)
    yield (scope := Scope(plan.local, gains=False, one_fold=True))
    # Outer folds have assessed every finalist already, as it is when nothing more is cut.
    if (test := splits.rounds[-1].test) is None:
        return
    yield (scope := scope._replace(finalists=False))
    kernels = any(isinstance(learner.family, KernelFamily) for learner in plan.learners.values())
    most_exact = 2 * cells.CORE if kernels and not job.exact else math.inf
    yield scope._replace(local=len(data.y) > most_exact)
    size = float(max(len(data.y), 3 * len(test)))
    while (size := size * SMALLER) >= fewest_rows(data):
        yield scope._replace(local=min(size, len(data.y)) > most_exact, size=int(size))
