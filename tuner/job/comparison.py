"""The finalists' predictions on samples that no search saw, turned into the result."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version

import numpy as np
import pandas as pd

from tuner.data.samples import Samples
from tuner.errors import listed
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
from tuner.result.model import Model
from tuner.result.record import Deviation, Entry, Finalist, Result, Spread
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
    return pd.DataFrame({"row": test.rows, "group": test.groups, "reference": test.labels} | labels)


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
            own.accuracies.append(float((table[key] == table["reference"]).mean()))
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
    table = table[["row", "group", "reference", *models]]
    reference, groups = table["reference"], table["group"]
    tests = {name: assess(reference, table[name], groups).with_text_labels() for name in models}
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
    comparisons = compare_all(reference, {name: table[name] for name in models}, groups)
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
    counts = len(classes) - len(unassessed), len(classes)
    versions = {package: version(package) for package in PACKAGES}
    sentences = [
        verdict(finalists[winner.name], finalists[BASELINE], comparisons, counts),
        *family_verdicts(finalists, leaders, winner.family, comparisons),
    ]
    return Result(
        name=plan.job.name,
        verdict=" ".join([ON_TRAINING] * plan.test_trains + sentences),
        best=winner.name,
        leaders=leaders,
        metric=plan.job.metric,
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
        predictions=table.astype(dict.fromkeys(table.columns[1:], "string")),
        fitted=models,
    )
