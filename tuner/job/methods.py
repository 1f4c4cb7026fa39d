"""What a job did, as a paragraph for a paper."""

from collections.abc import Iterable, Mapping
from platform import python_version

from tuner.evaluation.splits import NESTED_DESIGN_EFFECT
from tuner.job.config.schema import LEAVE_ONE_OUT
from tuner.job.plan import Plan
from tuner.records.job import Finalist
from tuner.search.parameters import Branch, Range, setting_text, value_text
from tuner.search.registry import BASELINE
from tuner.stats.accuracy import METRIC_TITLES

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


def _metric(plan: Plan) -> str:
    return METRICS.get(plan.job.metric, METRIC_TITLES[plan.job.metric])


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


def _data(plan: Plan) -> str:
    samples = plan.samples
    groups = int(samples.group_codes().max()) + 1
    text = (
        f"The data were {len(samples):,} labelled {'pixels' if plan.survey else 'samples'} of "
        f"{len(plan.classes)} classes with {len(samples.model_features):,} features"
    )
    if groups < len(samples):
        text += f", in {groups:,} groups that no split divided"
    if samples.weights is not None:
        text += (
            ". They were drawn from more, and in scores and probabilities each was weighted by "
            "the inverse of its class's sampling fraction"
        )
    if plan.job.folds == LEAVE_ONE_OUT:
        return f"{text}. Features were standardised on the training samples."
    fitted = "Principal components were fitted and f" if samples.components else "F"
    return f"{text}. {fitted}eatures were standardised within each training fold."


def _search(plan: Plan, versions: Mapping[str, str]) -> list[str]:
    job, sentences = plan.job, []
    for name, learner in plan.learners.items():
        branches = "; ".join(map(_branch, plan.spaces[name].branches))
        sentences.append(
            f"A {learner.family.title} was tuned over {branches}. "
            f"Its untuned setting was {setting_text(learner.own(plan.baseline(name)))}."
        )
    if job.feature_groups:
        sentences.append(f"The feature groups {_joined(job.feature_groups)} were searched too.")
    strategies = (
        METHODS[name].format_map(versions) if name in METHODS else f"the strategy {name}"
        for name in job.strategies
    )
    validation = f"stratified {len(plan.stages[-1].folds)}-fold cross-validation"
    if job.folds == LEAVE_ONE_OUT:
        validation = "closed-form leave-one-out cross-validation"
    each = " each, on the same folds" if len(job.strategies) > 1 else ""
    sentences.append(
        f"The search was by {_joined(strategies)}, with up to {plan.budget:,} settings{each}. A "
        f"setting's score was the {_metric(plan)} of the pooled predictions of {validation}."
    )
    if plan.search_seconds:
        sentences.append(f"A search was ended after {plan.search_seconds:.3g} seconds.")
    if job.repeats > 1:
        sentences.append(
            f"Each search was run with {job.repeats} seeds, of which the first gave its model; "
            "their best scores were compared by Mann-Whitney permutation tests."
        )
    return sentences


def _assessment(plan: Plan, assessed: int, best: Finalist) -> list[str]:
    where = {
        "test": f"on a separate test set of {assessed:,} samples",
        "holdout": f"on {assessed:,} samples that were held out from the search",
        "nested": f"by nested cross-validation over {len(plan.stages) - 1} outer folds",
    }[plan.design]
    if plan.broad:
        where += f", at {len(set(plan.assessed_classes))} broad classes"
    grouped = best.test.grouped
    weighted = plan.samples.weights is not None and plan.design != "test"
    test = "a sign-flip form of McNemar's test" if grouped or weighted else "McNemar's exact test"
    if plan.job.metric != "accuracy":
        test = f"a paired permutation test of {_metric(plan)}"
    test += " on whole groups" * grouped
    intervals = f"95% {'Korn-Graubard' if grouped or weighted else 'Wilson'} intervals"
    if plan.design == "nested":
        intervals += f" (with a design effect of {NESTED_DESIGN_EFFECT:g} for the shared training)"
    verdict = "" if best.name == BASELINE else "the chosen one with the untuned one, and "
    return [
        f"The model with the highest score ({best.name}: {setting_text(best.params)}) was chosen.",
        f"Accuracy was assessed {where}, with {intervals}. It is that of the labelled samples, "
        "not of a map.",
        f"Models were compared by {test} (two-sided, at the 5% level): {verdict}all pairs with "
        "Holm's correction.",
    ]


def methods(plan: Plan, assessed: int, best: Finalist, versions: Mapping[str, str]) -> str:
    software = (
        f"The work used tuner {versions['svm-tuner']} with Python {python_version()}, NumPy "
        f"{versions['numpy']}, numba {versions['numba']} and scikit-learn "
        f"{versions['scikit-learn']}, and the seed {plan.job.seed}."
    )
    parts = _data(plan), *_search(plan, versions), *_assessment(plan, assessed, best), software
    return " ".join(parts)
