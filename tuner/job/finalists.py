"""The fifth stage: the best setting of each search, its model, and what that predicts."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError
from tuner.data.samples import Samples, typical_row
from tuner.evaluation.training import Learner
from tuner.job.data import Data
from tuner.job.fitting import Choice, Fitter
from tuner.job.plan import Plan
from tuner.job.scoring import CHANCES
from tuner.job.searches import Search, ranked
from tuner.parallel.workers import Workers
from tuner.preprocessing.builtin import ENCODE, WINDOW
from tuner.records.job import BASELINE, WEIGHT
from tuner.result.model import Gaps, Model


def best_settings(plan: Plan, searches: Mapping[str, Search], fill: bool) -> dict[str, Choice]:
    """With `fill`, a search that found nothing keeps its family's default."""
    bests = {key: search.best for key, search in searches.items()}
    found = [search.spec for key, search in searches.items() if bests[key]]
    if not (bests[BASELINE] and any(s.strategy != BASELINE and not s.repeat for s in found)):
        lost = [search for key, search in searches.items() if not bests[key]]
        causes = [search.fault for search in lost if search.fault]
        causes += [f"The first, {t.params}: {t.error}" for s in lost for t in s.trials[:1]]
        cause = causes[0] if causes else "None was asked."
        raise InputError(f"No trial succeeded. {cause} Change the space or the strategy.")
    return {
        key: Choice(family, best.params if best else plan.baselines[family])
        for key, search in searches.items()
        if (family := search.spec.family) and ((best := bests[key]) or fill)
    }


def lone_choice(plan: Plan, searches: Mapping[str, Search], family: str) -> Choice:
    """The family's best setting that needs no neighbours."""
    best = next((t for t in ranked(searches, family) if t.params.get(WINDOW, 1) == 1), None)
    return Choice(family, best.params if best else plan.baselines[family])


def _gaps(data: Data, learner: Learner) -> Gaps:
    if data.survey:
        return "blank"
    return "trained" if ENCODE in learner.steps or data.samples.has_gaps else "typical"


def fit_models(
    fitter: Fitter, choices: Mapping[str, Choice], rows: Ints, workers: Workers
) -> tuple[dict[str, Model], dict[str, str]]:
    """The models of these rows, and notes on any that did not converge."""
    plan, data, samples, models, notes = fitter.plan, fitter.data, fitter.data.samples, {}, {}
    fits = fitter(choices.values(), rows, workers)
    typical = typical_row(samples.x[rows])
    typical[np.isin(samples.features, list(samples.categories))] = 0  # the commonest
    for name, choice in choices.items():
        preprocessing, predictor, converged = fits[choice.key]
        models[name] = Model(
            *(choice.family, choice.params, samples.features, samples.named, data.classes),
            *(preprocessing, predictor),
            typical=typical.tolist(),
            smoothing=choice.smoothing,
            categories=samples.categories,
            gaps=_gaps(data, plan.learners[choice.family]),
        )
        if not converged:
            notes[name] = f"{name}: the last fit stopped before it converged."
    return models, notes


def _answers(model: Model, data: Data, test: Samples, workers: Workers) -> Array:
    if not model.margin:
        return model.on_threads(model.for_rows.block_answers, test.x, workers.count)
    from tuner.job.neighbours import smoothed_codes  # which loads GDAL

    survey = data.survey
    assert survey
    part = survey.test or survey.train
    return smoothed_codes(model, survey, part.scenes, part.spots[test.rows], workers)


def predict(
    models: Mapping[str, Model], data: Data, test: Samples, chances: bool, workers: Workers
) -> pd.DataFrame:
    """A column for each model, and with `chances` another of its probabilities."""
    columns: dict[str, Any] = {"row": test.rows, "group": test.groups, "reference": test.labels}
    classes, firsts = np.array(data.assessed_classes, object), dict[Hashable, str]()
    for name, model in models.items():
        if (first := firsts.setdefault((id(model.predictor), model.smoothing), name)) == name:
            answers = _answers(model, data, test, workers)
            columns[name] = classes[answers] if data.classes else answers
            if chances:
                block = model.for_rows.block_probabilities
                columns[CHANCES + name] = list(model.on_threads(block, test.x, workers.count))
        else:
            columns |= {kind + name: columns[kind + first] for kind in ["", CHANCES][: 1 + chances]}
    return pd.DataFrame(columns | ({} if test.weights is None else {WEIGHT: test.weights}))
