"""The best setting of each search, and the models that they give."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError
from tuner.data.samples import Samples
from tuner.evaluation.training import Fit, Training
from tuner.job.plan import Plan
from tuner.job.searches import Search
from tuner.parallel.workers import Workers
from tuner.result.model import Model
from tuner.search.parameters import Setting
from tuner.search.registry import BASELINE
from tuner.search.space import setting_key


class Choice(NamedTuple):
    family: str
    params: Setting

    @property
    def key(self) -> Hashable:
        return self.family, setting_key(self.params)


def choices_of(plan: Plan, searches: Mapping[str, Search], fill: bool) -> dict[str, Choice]:
    """Each search's best. With `fill`, one that found nothing keeps its family's default."""
    bests = {key: search.best for key, search in searches.items()}
    tuned = (s for key, s in searches.items() if s.entrant.strategy != BASELINE and bests[key])
    if not (bests[BASELINE] and any(not search.entrant.repeat for search in tuned)):
        lost = [search for key, search in searches.items() if not bests[key]]
        causes = [search.fault for search in lost if search.fault]
        causes += [f"The first, {t.params}: {t.error}" for s in lost for t in s.trials[:1]]
        cause = causes[0] if causes else "None was asked."
        raise InputError(f"No trial succeeded. {cause} Change the space or the strategy.")
    return {
        key: Choice(family, best.params if best else plan.baseline(family))
        for key, search in searches.items()
        if (family := search.entrant.family) and ((best := bests[key]) or fill)
    }


def distinct_fits(
    plan: Plan, choices: Mapping[str, Choice], x: Floats, codes: Ints, workers: Workers
) -> Iterator[tuple[Hashable, Fit]]:
    """Fits from nothing, one for each `Choice.key`."""
    for family, learner in plan.learners.items():
        own = {choice.key: choice.params for choice in choices.values() if choice.family == family}
        training = Training(learner, x, codes)
        yield from ((key, training.fit(setting, workers)) for key, setting in own.items())


def fit_models(
    plan: Plan, choices: Mapping[str, Choice], samples: Samples, codes: Ints, workers: Workers
) -> tuple[dict[str, Model], list[str]]:
    """The models, and notes on any that did not converge."""
    fits = dict(distinct_fits(plan, choices, samples.x, codes, workers))
    models, notes = {}, []
    for name, choice in choices.items():
        scaler, classifier, converged = fits[choice.key]
        models[name] = Model(
            *choice, samples.features, samples.named, plan.classes, scaler, classifier
        )
        if not converged:
            notes.append(f"{name}: the last fit stopped before it converged.")
    return models, notes
