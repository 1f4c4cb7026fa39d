"""The seventh stage: the finalists' figures on samples that no search saw, and their tests."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner.job.config.schema import Job
from tuner.job.data import Data
from tuner.job.scoring import Scoring
from tuner.job.searches import Search
from tuner.records.job import BASELINE, WEIGHT, Deviation, Finalist, Score, Spread
from tuner.result.model import Model
from tuner.stats.accuracy import Assessment, percentage_deviation
from tuner.stats.errors import Errors
from tuner.stats.mcnemar import Comparison
from tuner.stats.spread import against_the_leader
from tuner.tasks.splits import Design, design_effect


class Assessed(NamedTuple):
    finalists: dict[str, Finalist]
    scores: dict[str, Score]
    comparisons: list[Comparison]
    repeats: dict[str, Spread]
    predictions: pd.DataFrame
    unassessed: list[str]  # classes


def _deviation(ours: Assessment | Errors, default: Assessment | Errors) -> Deviation | None:
    if isinstance(ours, Errors) or isinstance(default, Errors):
        return None
    return Deviation(
        overall_accuracy=percentage_deviation(ours.overall_accuracy, default.overall_accuracy),
        kappa=percentage_deviation(ours.kappa, default.kappa),
        f1_macro=percentage_deviation(ours.f1_macro, default.f1_macro),
        f1={name: percentage_deviation(f1, default.f1.get(name)) for name, f1 in ours.f1.items()},
    )


def _spreads(
    seed: int, searches: Mapping[str, Search], assessed: Callable[[str], float]
) -> dict[str, Spread]:
    spreads: dict[str, Spread] = {}
    for key, search in searches.items():
        best = search.best
        if best and best.score is not None and best.strategy != BASELINE:
            spread = spreads.setdefault(best.name, Spread())
            spread.seeds.append(seed + best.repeat)
            spread.cv_scores.append(best.score)
            spread.accuracies.append(assessed(key))
            spread.seconds.append(search.seconds)
    scores = {name: spread.cv_scores for name, spread in spreads.items() if len(spread.seeds) > 1}
    for name, p in against_the_leader(scores).items() if scores else ():
        spreads[name].p_holm = p
    return {name: spreads[name] for name in scores}


def assess_finalists(
    job: Job,
    data: Data,
    design: Design,
    searches: Mapping[str, Search],
    models: Mapping[str, Model],
    table: pd.DataFrame,
    scoring: Scoring,
) -> Assessed:
    def assessed(key: str) -> float:
        if task.continuous:
            return scoring.metric.sign * scoring.score(key)
        return float(np.average(table[key] == reference, weights=weights))

    task = data.task
    reference, groups, weights = table["reference"], table["group"], table.get(WEIGHT)
    labels = {name: table[name] for name in models}
    tests = {name: task.assess(reference, labels[name], groups, weights, design) for name in models}
    finalists = {
        name: Finalist(
            name=name,
            family=best.family,
            strategy=best.strategy,
            params=best.params,
            features_off=[data.columns[place] for place in model.switched_off],
            vectors=model.predictor.vectors,
            cv_score=best.score,
            trials=len(searches[name].trials),
            seconds=searches[name].seconds,
            test=tests[name],
            deviation=_deviation(tests[name], tests[BASELINE]),
        )
        for name, model in models.items()
        if (best := searches[name].best) and best.score is not None
    }
    kinds = {"group": "string"}
    kinds |= dict.fromkeys(["reference", *models], "float" if task.continuous else "string")
    present = set(reference)
    return Assessed(
        finalists,
        {name: scoring.value(name, design_effect(design)) for name in finalists},
        scoring.comparisons(list(models)),
        _spreads(job.seed, searches, assessed),
        table.filter(["row", *kinds, WEIGHT]).astype(kinds),
        [str(label) for label in dict.fromkeys(data.assessed_classes) if label not in present],
    )
