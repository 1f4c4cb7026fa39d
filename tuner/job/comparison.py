"""The finalists' predictions on samples that no search saw, turned into the result."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version

import numpy as np
import pandas as pd

from tuner._common.errors import listed
from tuner.data.samples import Samples
from tuner.evaluation.splits import design_effect
from tuner.job.methods import methods
from tuner.job.plan import Plan
from tuner.job.searches import Search, best_of
from tuner.job.verdict import (
    ON_TRAINING,
    caveats,
    estimates,
    family_verdicts,
    search_notes,
    verdict,
)
from tuner.records.job import WEIGHT, Deviation, Entry, Finalist, Result, Spread
from tuner.result.model import Model
from tuner.search.registry import BASELINE
from tuner.stats.accuracy import Assessment, assess, percentage_deviation
from tuner.stats.mcnemar import compare_all
from tuner.stats.spread import against_the_leader

PACKAGES = ("svm-tuner", "numba", "numpy", "scikit-learn", "deap", "pyswarms", "optuna", "mlflow")


def predictions_of(plan: Plan, models: Mapping[str, Model], test: Samples) -> pd.DataFrame:
    classes = np.array(plan.assessed_classes, object)
    labels = {
        name: classes[model.on_threads(model.block_codes, test.x, plan.job.workers)]
        for name, model in models.items()
    }
    weights = {} if test.weights is None else {WEIGHT: test.weights}
    samples = {"row": test.rows, "group": test.groups, "reference": test.labels}
    return pd.DataFrame(samples | labels | weights)


def _deviation(ours: Assessment, default: Assessment) -> Deviation:
    return Deviation(
        overall_accuracy=percentage_deviation(ours.overall_accuracy, default.overall_accuracy),
        kappa=percentage_deviation(ours.kappa, default.kappa),
        f1_macro=percentage_deviation(ours.f1_macro, default.f1_macro),
        f1={name: percentage_deviation(f1, default.f1.get(name)) for name, f1 in ours.f1.items()},
    )


def _spreads(plan: Plan, searches: Mapping[str, Search], table: pd.DataFrame) -> dict[str, Spread]:
    spreads: dict[str, Spread] = {}
    for key, search in searches.items():
        best = search.best
        if best and best.score is not None and best.strategy != BASELINE:
            own = spreads.setdefault(best.name, Spread())
            own.seeds.append(plan.job.seed + best.repeat)
            own.cv_scores.append(best.score)
            right = table[key] == table["reference"]
            own.accuracies.append(float(np.average(right, weights=table.get(WEIGHT))))
            own.seconds.append(search.seconds)
    if spreads := {name: own for name, own in spreads.items() if len(own.seeds) > 1}:
        for name, p in against_the_leader({n: own.cv_scores for n, own in spreads.items()}).items():
            spreads[name].p_holm = p
    return spreads


def compare(
    plan: Plan,
    searches: Mapping[str, Search],
    models: dict[str, Model],
    predictions: Sequence[pd.DataFrame],
    trials: list[Entry],
) -> Result:
    table = pd.concat(predictions).sort_values("row", ignore_index=True)
    repeats = _spreads(plan, searches, table)
    reference, groups, weights = table["reference"], table["group"], table.get(WEIGHT)
    texts = dict.fromkeys(["group", "reference", *models], "string")
    table = table.filter(["row", *texts, WEIGHT])
    effect = design_effect(plan.design)
    tests = {
        name: assess(
            reference, table[name], groups, weights=weights, design_effect=effect
        ).with_text_labels()
        for name in models
    }
    bests = {name: best for name in models if (best := searches[name].best)}
    features = plan.samples.model_features
    finalists = {
        name: Finalist(
            name=name,
            family=best.family,
            strategy=best.strategy,
            params=best.params,
            features_off=[features[place] for place in models[name].scaler.dropped],
            vectors=models[name].classifier.vectors,
            cv_score=best.score,
            trials=len(searches[name].trials),
            seconds=searches[name].seconds,
            test=tests[name],
            deviation=_deviation(tests[name], tests[BASELINE]),
        )
        for name, best in bests.items()
        if best.score is not None
    }
    metric, labels = plan.job.metric, {name: table[name] for name in models}
    comparisons = compare_all(reference, labels, groups, weights=weights, metric=metric)
    winner = best_of(bests.values())
    assert winner is not None
    leaders = {
        family: leader.name
        for family in plan.learners
        if (leader := best_of(best for best in bests.values() if best.family == family))
    }

    notes, lacking = search_notes(plan, searches, winner), []
    assessed, classes = set(reference), list(dict.fromkeys(plan.assessed_classes))
    unassessed = [str(label) for label in classes if label not in assessed]
    if unassessed:
        cause = "The test set lacks" if plan.design == "test" else "One sample or group is all of"
        lacking.append(f"{cause} {listed(unassessed, most=50)}: trained on, but not assessed.")
    scope = "; on the labelled pixels, not the whole map" * bool(plan.survey)
    if unassessed:
        scope += f"; {len(classes) - len(unassessed)} of {len(classes)} classes assessed"
    versions = {package: version(package) for package in PACKAGES}
    sentences = [
        verdict(finalists, winner.name, comparisons, metric, scope),
        *family_verdicts(finalists, leaders, winner.family, comparisons, metric),
    ]
    return Result(
        name=plan.job.name,
        verdict=" ".join([ON_TRAINING] * plan.test_trains + sentences),
        best=winner.name,
        leaders=leaders,
        metric=metric,
        tested_metric=metric,
        weighted=weights is not None,
        assessment=plan.design,
        estimates=" ".join([estimates(plan, len(table)), *caveats(plan)]),
        n_train=len(plan.stages[-1].train),
        n_test=len(table),
        classes=[str(label) for label in plan.classes],
        unassessed=unassessed,
        features=features,
        models=finalists,
        comparisons=comparisons,
        repeats=repeats,
        methods=methods(plan, len(table), finalists[winner.name], versions),
        left_out=[*plan.notes, *lacking],
        notes=[*notes, *lacking],
        digest=plan.digest,
        versions=versions,
        folder=plan.job.out,
        trials=trials,
        predictions=table.astype(texts),
        fitted=models,
    )
