"""What a job did, as a paragraph for a paper."""

from collections.abc import Iterable, Mapping
from platform import python_version

from tuner.evaluation.vote import Committee
from tuner.job.config.schema import LEAVE_ONE_OUT, Job
from tuner.job.data import Data
from tuner.job.plan import Plan
from tuner.job.scope import Chosen
from tuner.job.searches import OUT_OF_TIME
from tuner.job.splits import Splits
from tuner.models.svm.cells import CORE
from tuner.records.job import BASELINE, VOTE, Finalist
from tuner.result.model import Model
from tuner.search.parameters import Branch, Range, setting_text, value_text
from tuner.stats.accuracy import METRICS as OF_MATRICES
from tuner.tasks.metrics import title_of
from tuner.tasks.splits import NESTED_DESIGN_EFFECT
from tuner.tasks.task import REGRESSION

METHODS = {
    "grid": "grid search",
    "random": "random search",
    "ga": "a genetic algorithm (DEAP {deap})",
    "pso": "particle swarm optimisation (pyswarms {pyswarms})",
    "optuna": "Optuna {optuna}",
    "sweep": "a coarse-to-fine sweep",
}
METRICS = {"accuracy": "overall accuracy", "kappa": "Cohen's kappa"}


def _joined(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def _metric(job: Job) -> str:
    return METRICS.get(str(job.metric), title_of(str(job.metric)))


def _branch(branch: Branch) -> str:
    parts = []
    for name, values in branch.items():
        if isinstance(values, Range):
            scale = " on a log scale" if values.log else ""
            parts.append(f"{name} from {values.low:.4g} to {values.high:.4g}{scale}")
        elif name != "kernel":
            texts = list(map(value_text, values))
            parts.append(
                f"{name} in {{{', '.join(texts)}}}" if texts[1:] else f"{name} = {texts[0]}"
            )
    kernels = branch.get("kernel", ())
    assert not isinstance(kernels, Range)
    return "".join(f"the {kernel} kernel with " for kernel in kernels) + ", ".join(parts)


def _data(job: Job, data: Data, plan: Plan) -> str:
    samples = data.samples
    groups = int(samples.group_codes().max()) + 1
    kind = f"{len(data.classes)} classes" if data.classes else "a quantity"
    text = (
        f"The data were {len(samples):,} labelled {'pixels' if data.survey else 'samples'} of "
        f"{kind} with {len(samples.model_features):,} features"
    )
    if groups < len(samples):
        text += f", in {groups:,} groups that no split divided"
    if data.survey and (season := data.survey.profile.season):
        text += (
            f". Each took the {season.days} days from {season.start} of its own year, interpolated "
            "linearly to a common calendar"
        )
    if samples.weights is not None:
        text += (
            ". They were drawn from more, and in scores and probabilities each was weighted by "
            "the inverse of its class's sampling fraction"
        )
    steps = [step.title for step in plan.learners[job.families[0]].steps.values()]
    where = "on the training samples" if job.folds == LEAVE_ONE_OUT else "within each training fold"
    return f"{text}. Features were {_joined(steps)} {where}." if steps else f"{text}."


def _search(job: Job, plan: Plan, splits: Splits, versions: Mapping[str, str]) -> list[str]:
    sentences = []
    for name, learner in plan.learners.items():
        branches = "; ".join(map(_branch, plan.spaces[name].branches))
        sentences.append(
            f"A {learner.family.title} was tuned over {branches}. "
            f"Its untuned setting was {setting_text(learner.for_family(plan.baselines[name]))}."
        )
    if job.feature_groups:
        sentences.append(f"The feature groups {_joined(job.feature_groups)} were searched too.")
    strategies = (
        METHODS[name].format_map(versions) if name in METHODS else f"the strategy {name}"
        for name in job.strategies
    )
    validation = (
        f"{'stratified ' * (job.task != REGRESSION)}{splits.fold_count}-fold cross-validation"
    )
    if job.folds == LEAVE_ONE_OUT:
        validation = "closed-form leave-one-out cross-validation"
    each = " each, on the same folds" if len(job.strategies) > 1 else ""
    sentences.append(
        f"The search was by {_joined(strategies)}, with up to {plan.budget:,} settings{each}. A "
        f"setting's score was the {_metric(job)} of the pooled predictions of {validation}."
    )
    if splits.sampled:
        sentences.append(f"The searches saw a sample of {len(splits.rounds[-1].seen.rows):,}.")
    if plan.races:
        sentences.append(
            "Outside a grid of lists, a setting was dropped unless it was in its search's best "
            "quarter on a small sample, and then on the first fold."
        )
    if plan.local:
        sentences.append(
            f"Kernel models were fitted locally, in overlapping k-means cells of about {CORE:,}."
        )
    if job.repeats > 1:
        sentences.append(
            f"Each search was run with {job.repeats} seeds, of which the first gave its model; "
            "their best scores were compared by Mann-Whitney permutation tests."
        )
    return sentences


def _vote(model: Model) -> list[str]:
    if not isinstance(vote := model.predictor, Committee):
        return []
    if not model.classes or (model.calibration and model.calibration.leads):
        return [f"The {len(vote.members)} best distinct settings of the SVM were averaged."]
    sentences = [
        f"The {len(vote.members)} best distinct settings of the SVM formed a vote, in which each "
        "was asked in turn while a sample was in doubt. How far it leaned towards small classes "
        "was chosen on the same folds."
    ]
    if model.margin:
        kind = "an edge-keeping" if model.smoothing == "edges" else "a Gaussian"
        sentences.append(
            f"Its class scores were smoothed by {kind} mean within {model.margin} pixels, in the "
            "assessment as in the map."
        )
    return sentences


def _assessment(job: Job, data: Data, plan: Plan, splits: Splits, best: Finalist) -> list[str]:
    where = {
        "test": f"on a separate test set of {best.test.n:,} samples",
        "holdout": f"on {best.test.n:,} samples that were held out from the search",
        "nested": f"by nested cross-validation over {len(splits.rounds) - 1} outer folds",
    }[splits.design]
    if data.broad:
        where += f", at {len(set(data.assessed_classes))} broad classes"
    grouped = best.test.grouped
    weighted = data.samples.weights is not None and splits.design != "test"
    test = "a sign-flip form of McNemar's test" if grouped or weighted else "McNemar's exact test"
    if job.metric != "accuracy":
        test = f"a paired permutation test of {_metric(job)}"
    if job.metric not in OF_MATRICES:
        values = "losses" if plan.metric.losses else "jackknife pseudo-values"
        test = f"a sign-flip test of {_metric(job)}, on paired differences of {values}"
    test += " on whole groups" * grouped
    intervals = f"95% {'Korn-Graubard' if grouped or weighted else 'Wilson'} intervals"
    if data.task.continuous:
        intervals = "95% jackknife intervals"
    if splits.design == "nested":
        intervals += f" (with a design effect of {NESTED_DESIGN_EFFECT:g} for the shared training)"
    verdict = "" if best.name == BASELINE else "the chosen one with the untuned one, and "
    chosen = f"The model with the highest score ({best.name}: {setting_text(best.params)})"
    if data.survey and data.survey.by_year and splits.design != "test":
        where += ", leaving out one year at a time"
    elif splits.reach:
        where += f", beyond a buffer of {splits.reach.pixels} pixels from those that trained"
    return [
        f"{'The vote' if best.strategy == VOTE else chosen} was chosen.",
        f"{'Accuracy' if data.classes else 'Error'} was assessed {where}, with {intervals}. "
        "It is that of the labelled samples, not of a map.",
        f"Models were compared by {test} (two-sided, at the 5% level): {verdict}all pairs with "
        "Holm's correction.",
    ]


def cut_short(
    job: Job,
    plans: tuple[Plan, Plan],
    splits: tuple[Splits, Splits],
    chosen: tuple[Chosen, Chosen],
    fewer_members: bool,
) -> str:
    """A sentence on all that the timeout has cut, if any. Each pair is before and after that."""
    (planned, used), (whole, kept), cuts = splits, chosen, splits[0].cuts
    before, after = planned.rounds[-1], used.rounds[-1]
    tests, tested = (0 if part.test is None else len(part.test) for part in (before, after))
    ended = [key for key, search in whole.searches.items() if OUT_OF_TIME in (search.fault or "")]
    lost = [key for key in whole.choices if key not in kept.choices]
    found = {
        "one held-out fold took the place of nested cross-validation": cuts.holdout,
        f"the searches saw {len(after.seen.rows):,} of {len(before.rows):,} samples": cuts.searched,
        f"settings were scored on {used.fold_count} folds": cuts.folds,
        f"{_joined(ended or [''])} stopped searching early": ended,
        "the table of gains was left out": whole.steps and not kept.steps,
        "the models were calibrated on one fold": used.one_fold and not planned.one_fold,
        f"no model was fitted for {_joined(lost or [''])}": lost,
        "the vote was allowed fewer members": fewer_members,
        "kernel models were fitted in local cells": plans[1].local and not plans[0].local,
        f"the assessed and saved models trained on {len(after.rows):,} samples": used.thinned,
        f"a random {tested:,} of {tests:,} samples were assessed": tested < tests,
    }
    clauses = "; ".join(clause for clause, holds in found.items() if holds)
    return clauses and f"To keep to the timeout of {job.timeout:g} seconds, {clauses}."


def methods(
    job: Job,
    data: Data,
    plan: Plan,
    splits: Splits,
    best: Finalist,
    models: Mapping[str, Model],
    versions: Mapping[str, str],
) -> str:
    software = (
        f"The work used tuner {versions['svm-tuner']} with Python {python_version()}, NumPy "
        f"{versions['numpy']}, numba {versions['numba']} and scikit-learn "
        f"{versions['scikit-learn']}, and the seed {job.seed}."
    )
    search = _search(job, plan, splits, versions)
    assessment = _assessment(job, data, plan, splits, best)
    votes = (sentence for model in models.values() for sentence in _vote(model))
    return " ".join([_data(job, data, plan), *search, *votes, *assessment, software])
