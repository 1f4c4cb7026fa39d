"""The last stage: the winner, and the words that go with the figures."""

from collections.abc import Mapping
from importlib.metadata import version

from tuner._common.errors import listed
from tuner.job.assessing import Assessed
from tuner.job.config.schema import Job
from tuner.job.data import Data
from tuner.job.methods import methods
from tuner.job.plan import Plan
from tuner.job.searches import Search, best_of
from tuner.job.splits import Splits
from tuner.job.verdict import (
    ON_TRAINING,
    caveats,
    estimates,
    family_verdicts,
    search_notes,
    verdict,
)
from tuner.records.job import WEIGHT, Entry
from tuner.result.model import Model
from tuner.result.result import Result

PACKAGES = ("svm-tuner", "numba", "numpy", "scikit-learn", "deap", "pyswarms", "optuna", "mlflow")


def conclude(
    job: Job,
    data: Data,
    plan: Plan,
    splits: Splits,
    searches: Mapping[str, Search],
    assessed: Assessed,
    models: Mapping[str, Model],
    trials: list[Entry],
) -> Result:
    finalists, comparisons, repeats, table, unassessed = assessed
    bests = [best for name in finalists if (best := searches[name].best)]
    winner = best_of(bests)
    assert winner is not None
    leaders = {
        family: leader.name
        for family in job.families
        if (leader := best_of(best for best in bests if best.family == family))
    }
    lacking, scope = [], "; on the labelled pixels, not the whole map" * bool(data.survey)
    if unassessed:
        cause = "The test set lacks" if splits.design == "test" else "One sample or group is all of"
        lacking.append(f"{cause} {listed(unassessed, most=50)}: trained on, but not assessed.")
        classes = len(set(data.assessed_classes))
        scope += f"; {classes - len(unassessed)} of {classes} classes assessed"
    sentences = [
        verdict(finalists, winner.name, comparisons, job.metric, scope),
        *family_verdicts(finalists, leaders, winner.family, comparisons, job.metric),
    ]
    versions = {package: version(package) for package in PACKAGES}
    return Result(
        name=job.name,
        verdict=" ".join([ON_TRAINING] * data.test_trains + sentences),
        best=winner.name,
        leaders=leaders,
        metric=job.metric,
        tested_metric=job.metric,
        weighted=WEIGHT in table,
        assessment=splits.design,
        estimates=" ".join([estimates(data, splits, len(table)), *caveats(data, splits)]),
        n_train=len(splits.rounds[-1].seen.rows),
        n_test=len(table),
        classes=[str(label) for label in data.classes],
        unassessed=unassessed,
        features=data.samples.model_features,
        models=finalists,
        comparisons=comparisons,
        repeats=repeats,
        methods=methods(job, data, plan, splits, finalists[winner.name], versions),
        left_out=lacking,
        notes=[*search_notes(plan.spaces[winner.family], len(data.y), searches, winner), *lacking],
        digest=data.digest,
        versions=versions,
        folder=job.out,
        trials=trials,
        predictions=table,
        fitted=models,
    )
