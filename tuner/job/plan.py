"""The third stage: what is searched, by which strategies, and for how many trials."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

import numpy as np

from tuner._common.errors import InputError, StrategyError, listed, unknown
from tuner._common.limits import LARGEST_BUDGET, check_limit
from tuner.data.layout import NUMBER
from tuner.evaluation.training import Learner
from tuner.job.config.objects import estimator_of
from tuner.job.config.schema import LEAVE_ONE_OUT, MEANS, VOTING_FAMILY, Job
from tuner.job.config.space import family_space, unused_parameters
from tuner.job.data import Data
from tuner.job.splits import SEARCHED_FOR_CELLS, is_local
from tuner.models.family import get_family, is_import_path
from tuner.parallel.workers import thread_count
from tuner.preprocessing.builtin import ENCODE, PCA, STANDARDISE, SWITCHES, WINDOW
from tuner.preprocessing.step import STEPS, Step
from tuner.preprocessing.weights import WEIGHTS
from tuner.records.job import BASELINE, VOTE, search_key
from tuner.search.loop import DEFAULT_BUDGET
from tuner.search.parameters import Setting
from tuner.search.registry import make_strategy
from tuner.search.space import Space
from tuner.tasks.metrics import Metric

SWITCH = "use_"
FEWEST_RACED = 5000  # samples; with fewer, a heat is mostly luck and saves little


@dataclass(frozen=True)
class SearchSpec:
    name: str  # of its finalist: `grid`, or `svm.grid` among several families
    family: str
    strategy: str  # BASELINE for the family's untuned setting
    repeat: int = 0  # added to the seed. Only the first gives a finalist

    @property
    def key(self) -> str:
        return search_key(self.name, self.repeat)


class Plan(NamedTuple):
    learners: dict[str, Learner]  # by family
    spaces: dict[str, Space]
    baselines: dict[str, Setting]
    budget: int
    metric: Metric
    races: bool
    local: bool  # whether kernel models of all the samples are fitted in cells
    remarks: list[str]


def search_specs(job: Job) -> list[SearchSpec]:
    """The first is the first family's untuned model, which the others are held against."""
    specs: list[SearchSpec] = []
    for family in job.families:
        prefix = f"{family}." if len(job.families) > 1 else ""
        specs.append(SearchSpec(prefix + BASELINE if specs else BASELINE, family, BASELINE))
        specs += [
            SearchSpec(prefix + strategy, family, strategy, repeat)
            for strategy in job.strategies
            for repeat in range(job.repeats)
        ]
    return specs


def vote_spec(job: Job) -> SearchSpec:
    """It is a finalist like a search's, though it tries no settings of its own."""
    prefix = f"{VOTING_FAMILY}." if len(job.families) > 1 else ""
    return SearchSpec(prefix + VOTE, VOTING_FAMILY, VOTE)


def budget_of(job: Job, space: Space) -> int:
    if job.budget is not None:
        return job.budget
    if "grid" not in job.strategies or space.size == math.inf:
        return DEFAULT_BUDGET
    check_limit(int(space.size), LARGEST_BUDGET, "The grid has {} settings", "Shorten the lists.")
    return int(space.size)


def _switches(groups: Mapping[str, list[str]], data: Data) -> dict[str, frozenset[int]]:
    """A member is a feature, one of the kinds that a scene's features have, or a pattern."""
    features = data.samples.model_features
    kinds = data.survey.profile.recipe.kinds if data.survey else {}
    places = {feature: place for place, feature in enumerate(features)}
    sources = data.layout.sources if data.layout else range(len(features))

    def matching(member: str, name: str) -> list[int]:
        if member in places:
            return [places[member]]
        word = member.casefold()
        found = kinds.get(word) or [f for f in features if fnmatchcase(f.casefold(), word)]
        if not found:
            problem = unknown("feature", member, [*kinds, *features])
            raise InputError(f"feature_groups.{name}: {problem}")
        return [places[feature] for feature in found]

    def columns(members: list[str], name: str) -> frozenset[int]:
        chosen = {place for member in members for place in matching(member, name)}
        return frozenset(column for column, source in enumerate(sources) if source in chosen)

    return {SWITCH + name: columns(members, name) for name, members in groups.items()}


def _steps(job: Job, data: Data, names: Sequence[str], means: bool) -> dict[str, Step]:
    """The job's steps of these names, among those that its data and feature groups bring."""
    samples, layout = data.samples, data.layout
    steps = {ENCODE: STEPS[ENCODE](layout)} if layout else {}
    if samples.components:
        steps[PCA] = STEPS[PCA](samples.components)
    if MEANS in job.context:
        steps[WINDOW] = STEPS[WINDOW](samples.windows, samples.windows if means else 1)
    steps |= {step: STEPS[step]() for step in names if step != WEIGHTS}
    if layout and STANDARDISE in steps:
        steps[STANDARDISE] = STEPS[STANDARDISE](np.flatnonzero(np.array(layout.marks) != NUMBER))
    if job.feature_groups:
        steps[SWITCHES] = STEPS[SWITCHES](_switches(job.feature_groups, data), len(data.columns))
    if WEIGHTS in names:  # last, since whitening mixes columns
        if job.folds == LEAVE_ONE_OUT:
            raise InputError("weights would learn from the sample that loo leaves out. Give folds.")
        steps[WEIGHTS] = STEPS[WEIGHTS]()
    return steps


def _outside_learner(job: Job, name: str, data: Data, means: bool) -> Learner:
    from tuner.models.outside.family import OutsideFamily, predicts_quantity

    family = OutsideFamily(estimator_of(job, name), data.classes)
    if predicts_quantity(family.estimator) not in (None, data.task.continuous):
        raise InputError(f"{name} is not for {job.task}. Choose another model, or another task.")
    if job.out or job.tracking:
        family.check_storable()
    # Beside our own families, the job's standardising is theirs alone.
    others = [WEIGHTS] if all(map(is_import_path, job.families)) else [WEIGHTS, STANDARDISE]
    steps = _steps(job, data, [step for step in job.preprocessing if step not in others], means)
    family.meet(data.samples, data.y, may_be_frame=steps.keys() <= {ENCODE})
    return Learner(family, {} if family.frame else steps, job.seed)


def learner_of(job: Job, name: str, data: Data, means: bool = False) -> Learner:
    """Refuses a family that cannot train as the job asks. `means` allows the wider windows."""
    family = get_family(name, data.task.continuous)
    if job.folds == LEAVE_ONE_OUT and not family.leaves_out:
        raise InputError(f"folds: only lssvm has leave-one-out. Give {name} a number of folds.")
    if is_import_path(name):
        return _outside_learner(job, name, data, means)
    fitted = data.y[:: 1 + len(data.y) // SEARCHED_FOR_CELLS] if is_local(job, data) else data.y
    if (needed := family.memory(fitted) * thread_count(job.workers)) > job.memory:
        what = "these samples" if data.task.continuous else "the two largest classes"
        raise InputError(
            f"{name} needs {needed / 1e9:.2g} GB for {what}. Raise --memory, "
            "lower --workers, or train on fewer samples."
        )
    names = [step for step in job.preprocessing if step != WEIGHTS or family.by_distance]
    learner = Learner(family, _steps(job, data, names, means), job.seed)
    if shared := set(family.parameters) & set(learner.step_parameters):
        raise InputError(f"{name} and a step both have {listed(shared)}. Leave one of them out.")
    return learner


def width_of(learner: Learner, data: Data) -> int:
    """The number of features. In a distance, all the columns of a category count as one."""
    return len(data.samples.model_features if learner.family.by_distance else data.columns)


def plan_searches(job: Job, data: Data, metric: Metric, means: bool = False) -> Plan:
    learners = {name: learner_of(job, name, data, means) for name in job.families}
    if metric.chances and job.folds == LEAVE_ONE_OUT:
        raise InputError(f"loo gives no probabilities, which {metric.name} needs. Give folds.")
    remarks = unused_parameters(job.space, learners)
    if metric.positive is not None:
        remarks.append(f"The {metric.title} is that of the class {metric.positive!r}.")
    widths = {name: width_of(learner, data) for name, learner in learners.items()}
    spaces = {name: family_space(name, learners, job.space, widths[name]) for name in learners}
    budget = max(budget_of(job, space) for space in spaces.values())
    for space, (name, options) in product(spaces.values(), job.strategies.items()):
        with suppress(StrategyError):  # that is left to its search; a refusal is not
            make_strategy(name, space, budget, job.seed, options)
    baselines = {name: learner.baseline(widths[name]) for name, learner in learners.items()}
    by_fold = not metric.chances and job.folds != LEAVE_ONE_OUT  # whether one fold has a score
    races = by_fold and not job.exact and len(data.y) >= FEWEST_RACED
    return Plan(learners, spaces, baselines, budget, metric, races, is_local(job, data), remarks)
