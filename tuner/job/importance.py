"""What mattered to a job's model: the features' weights, and the gain from each choice."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import in_turns
from tuner.data.quantities import as_codes
from tuner.evaluation.training import Training
from tuner.job.config.schema import SMOOTHING, VOTING_FAMILY
from tuner.job.data import Data
from tuner.job.fitting import Choice
from tuner.job.plan import Plan
from tuner.job.scoring import Scoring
from tuner.job.searches import Search, ranked
from tuner.job.splits import MOST_EXACT, Splits
from tuner.job.voting import UNTUNED, Elected
from tuner.preprocessing.builtin import SWITCHES, WINDOW
from tuner.preprocessing.weights import LEARNED, WEIGHTING, WEIGHTS
from tuner.records.job import BASELINE, VOTE, FeatureWeights, Gain
from tuner.result.model import Model

# Each step up, with the parameters that still have their untuned values.
FIXED = {"tuning": [*UNTUNED], "kernel": [WEIGHTING, WINDOW], "weights": [WINDOW], "context": []}


def feature_weights(plan: Plan, data: Data, model: Model) -> FeatureWeights | None:
    """As learned from all the samples in the model's window, whether it uses them or not."""
    learner, names = plan.learners[model.family], data.columns
    if WEIGHTS not in learner.steps:
        return None
    some = np.sort(in_turns(as_codes(data.y), 0)[:MOST_EXACT])
    training = Training(learner, data.samples.x[some], data.y[some])
    transforms = training.prepared(model.params | {WEIGHTING: LEARNED})[0].transforms
    kept = transforms[SWITCHES].arrays()["kept"] if SWITCHES in transforms else slice(None)
    weights = np.zeros(len(names))
    weights[kept] = transforms[WEIGHTS].arrays()["weights"]
    squares = pd.Series(weights**2, names)
    origins = data.survey.profile.recipe.origins if data.survey else {}

    def pooled(keys: Mapping[str, str | None]) -> dict[str, float]:
        groups = squares.groupby(squares.index.map(keys.get), sort=False)
        return {str(key): float(mean) ** 0.5 for key, mean in groups.mean().items()}

    return FeatureWeights(
        features=pooled({name: name for name in names}),
        bands=pooled({name: band for name, (band, _) in origins.items()}),
        dates=pooled({name: date for name, (_, date) in origins.items()}),
    )


class Step(NamedTuple):
    """A model that is assessed only to show what one more choice has gained."""

    column: str  # of the predictions
    choice: Choice
    cv_score: float | None


def steps_up(searches: Mapping[str, Search], elected: Elected) -> dict[str, Step]:
    """From the untuned SVM, by the best trial that has one more parameter free, to the vote."""
    trials, vote, found = ranked(searches, VOTING_FAMILY), elected.choice, {}

    def add(name: str, choice: Choice, cv_score: float | None) -> None:
        found[name] = Step(f"step {name}", choice, cv_score)

    untuned = next((trial for trial in trials if trial.strategy == BASELINE), trials[-1])
    add(BASELINE, Choice(vote.family, untuned.params), untuned.score)
    for name, fixed in FIXED.items():
        allowed = (t for t in trials if all(t.params.get(n) in (None, UNTUNED[n]) for n in fixed))
        best = next(allowed, untuned)
        add(name, Choice(vote.family, best.params), best.score)
    add(VOTE, vote._replace(smoothing="none"), elected.unsmoothed)
    add(SMOOTHING, vote, elected.search.best.score if elected.search.best else None)
    return found


def gains(
    plan: Plan, splits: Splits, scoring: Scoring, steps: Mapping[str, Step]
) -> dict[str, Gain]:
    """Of the steps that the job could take."""
    reach, sign = splits.reach, scoring.metric.sign
    could = {
        "weights": WEIGHTS in plan.learners[VOTING_FAMILY].steps,
        "context": reach and reach.means,
        SMOOTHING: reach and reach.smoothing,
    }
    scores = {
        name: scoring.score(step.column) for name, step in steps.items() if could.get(name, True)
    }
    return {
        name: Gain(cv_score=steps[name].cv_score, score=sign * score, gain=score - before)
        for (_, before), (name, score) in pairwise(scores.items())
    }
