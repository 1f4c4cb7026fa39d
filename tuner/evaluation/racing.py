"""Dropping settings that cheap rounds show to be behind, as in successive halving.

A setting runs in two heats: on a small sample, and then on the first fold. It goes on from each
only if it is among the best of all that its search has run there (Li et al., MLSys 2020). That
depends on the search's own earlier trials alone, and so not on the workers or on a stop.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tuner._common.arrays import in_turns
from tuner.data.quantities import as_codes
from tuner.evaluation.crossvalidation import CrossValidation, Outcome
from tuner.evaluation.folds import ModelFolds, Subset
from tuner.search.heats import bar, estimate
from tuner.search.parameters import Setting
from tuner.search.trial import Trial
from tuner.tasks.splits import Fold

GOING_ON = 1 / 4, 1 / 4  # the share of the settings, after each heat
SMALLER, FEWEST_OF_A_CLASS = 4, 10  # the first heat trains on a quarter of a fold's samples
MOST_TESTED = 2000


def small_fold(seen: Subset, seed: int) -> Fold:
    """It trains on a part of the first fold's samples, and is tested on others."""
    rng, codes, first = np.random.default_rng(seed), as_codes(seen.y), seen.folds[0]
    tested = np.concatenate([test for _, test in seen.folds[: 1 + (len(seen.folds) > 3)]])
    pool = np.intersect1d(first.train, seen.folds[len(seen.folds) > 3].train)
    # A class that only the second fold holds out must train too, and so cannot be tested.
    pool = np.union1d(pool, first.train[~np.isin(codes[first.train], codes[pool])])
    rare = pool[in_turns(codes[pool], seed)[: FEWEST_OF_A_CLASS * (codes.max() + 1)]]
    train = np.union1d(rare, rng.permutation(pool)[: len(first.train) // SMALLER])
    return Fold(train, np.sort(rng.permutation(np.setdiff1d(tested, train))[:MOST_TESTED]))


def race(
    validation: CrossValidation[Setting, Trial],
    folds: ModelFolds,
    batch: list[Setting],
    earlier: Sequence[Trial],
    time_left: Callable[[], float | None],
) -> list[Trial]:
    """The batch's trials, of which some are pruned. `earlier` are those of its search."""
    heats: list[tuple[float, ...]] = [()] * len(batch)
    outcomes: list[list[Outcome]] = [[] for _ in batch]
    running, pruned = list(range(len(batch))), []

    def run(numbers: Sequence[int]) -> None:
        settings = [batch[place] for place in running]
        found = next(validation.outcomes([settings], numbers, time_left=time_left))
        for place, more in zip(running, found, strict=True):
            outcomes[place] += more

    for heat, (fold, share) in enumerate(zip((len(folds), 0), GOING_ON, strict=True)):
        run([fold])
        for place in running:
            answers = outcomes[place][-1].value
            score = folds.fold_score(fold, answers) if isinstance(answers, np.ndarray) else math.nan
            # One without a score goes on, so that its trial shows the cause.
            heats[place] += (score,) * (math.isfinite(score) and len(heats[place]) == heat)
        least = bar([*heats, *(trial.heats for trial in earlier)], heat, share)
        pruned += [p for p in running if len(heats[p]) > heat and heats[p][heat] < least]
        running = [place for place in running if place not in pruned]
    run(range(1, len(folds)))

    seconds, trials = [sum(outcome.seconds for outcome in found) for found in outcomes], {}
    for place in running:
        trial = folds.trial(batch[place], outcomes[place][1:])
        trials[place] = replace(trial, seconds=seconds[place], heats=heats[place])
    rivals = [*earlier, *trials.values()]
    for place in pruned:
        trial = Trial(batch[place], seconds=seconds[place], state="pruned", heats=heats[place])
        trials[place] = replace(trial, estimate=estimate(heats[place], rivals))
    return [trials[place] for place in range(len(batch))]
