"""All that is settled, and checked, before the first trial: space, budget, splits and folds."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from tuner._common.arrays import Ints
from tuner._common.errors import InputError, StrategyError
from tuner._common.limits import LARGEST_BUDGET, MOST_FEATURES, MOST_SAMPLES, check_limit
from tuner.data.labels import check_classes
from tuner.data.samples import Samples
from tuner.data.source import TableSource
from tuner.evaluation.splits import Design, Fold, make_folds, outer_folds
from tuner.evaluation.training import Learner
from tuner.job.config.feature_groups import switches_of
from tuner.job.config.schema import LEAVE_ONE_OUT, Job
from tuner.job.config.space import family_space, unused_parameters, write_spaces
from tuner.job.entrants import Entrant, entrants_of
from tuner.job.testset import broad_classes, broad_test, check_test, copies_in, without_copies
from tuner.models.registry import get_family
from tuner.parallel.workers import thread_count
from tuner.search.loop import DEFAULT_BUDGET
from tuner.search.parameters import Setting
from tuner.search.registry import make_strategy
from tuner.search.space import Space
from tuner.stats.labels import encode

if TYPE_CHECKING:
    from tuner.geo.labels.survey import Survey


@dataclass(frozen=True)
class Stage:
    """One round of searches: what they see, and what their finalists then predict."""

    rows: Ints  # of all the samples
    train: Samples
    codes: Ints
    folds: list[Fold]
    test: Samples | None
    outer_fold: int | None = None


@dataclass(frozen=True)
class Plan:
    job: Job  # with every default filled in
    learners: dict[str, Learner]  # by family
    spaces: dict[str, Space]
    entrants: list[Entrant]
    budget: int
    samples: Samples  # all the labels, for the saved models
    classes: list[Any]
    codes: Ints
    design: Design
    stages: list[Stage]  # the last one chooses the saved models' settings
    folds: list[Fold]  # of all the samples, each held out once
    broad: dict[Any, str] | None  # the class at which each label is assessed, if not its own
    survey: "Survey | None"
    digest: str
    notes: list[str]  # on the data
    remarks: list[str]  # on the search
    test_trains: bool  # whether all the test samples are training samples

    @property
    def assessed_classes(self) -> list[Any]:
        """For each of `classes`, what it counts as in the assessment."""
        return list(self.broad.values()) if self.broad else self.classes

    @property
    def search_seconds(self) -> float | None:
        """Each search's equal share of the timeout."""
        searches = len(self.stages) * (len(self.entrants) - len(self.learners))
        return self.job.timeout and self.job.timeout / searches

    def baseline(self, family: str) -> Setting:
        learner = self.learners[family]
        untuned = learner.family.baseline(len(self.samples.model_features))
        return untuned | dict.fromkeys(learner.switches, True)


def budget_of(job: Job, space: Space) -> int:
    if job.budget is not None:
        return job.budget
    if "grid" not in job.strategies or space.size == math.inf:
        return DEFAULT_BUDGET
    check_limit(int(space.size), LARGEST_BUDGET, "The grid has {} settings", "Shorten the lists.")
    return int(space.size)


def training_codes(train: Samples) -> tuple[list[Any], Ints]:
    """The classes and each sample's place among them, unless these samples cannot train."""
    name, width = train.source, len(train.features)
    check_limit(width, MOST_FEATURES, f"{name} has {{}} features", "Choose some with --features.")
    check_limit(len(train), MOST_SAMPLES, f"{name} has {{}} samples", "Draw some: --max-samples.")
    classes, (codes,) = encode(labels=train.labels)
    check_classes(classes, len(train), name)
    return classes, codes


def check_family(job: Job, name: str, codes: Ints) -> None:
    """Refuse a family that cannot train as the job asks."""
    family = get_family(name)
    if job.folds == LEAVE_ONE_OUT and not family.leaves_out:
        raise InputError(f"folds: only lssvm has leave-one-out. Give {name} a number of folds.")
    if (needed := family.memory(codes) * thread_count(job.workers)) > job.memory:
        raise InputError(
            f"{name} needs {needed / 1e9:.2g} GB for the two largest classes. Raise --memory, "
            "lower --workers, or train on fewer samples."
        )


def _learners(job: Job, train: Samples, codes: Ints, survey: "Survey | None") -> dict[str, Learner]:
    kinds = survey.profile.recipe.kinds if survey else {}
    switches = switches_of(job.feature_groups, train.model_features, kinds)
    for name in job.families:
        check_family(job, name, codes)
    return {
        name: Learner(get_family(name), job.seed, train.components, switches)
        for name in job.families
    }


def make_plan(
    job: Job, train: Samples, test: Samples | None, survey: "Survey | None" = None
) -> Plan:
    classes, codes = training_codes(train)
    notes = [*train.notes]
    broad, seen = None, False
    if job.data and job.data.broad:
        broad = broad_classes(job.data.broad, classes, train.source)
        test = None if test is None else broad_test(job.data.broad, test)
    if test is not None:
        known = sorted(set(broad.values())) if broad else classes
        foreign = check_test(train, test, known)
        if not survey:  # a scene's test labels have already lost the pixels that train
            copies = copies_in(train, test)
            test, seen = without_copies(test, copies), bool(copies.all())
        notes += [*test.notes, *foreign]

    learners, width = _learners(job, train, codes, survey), len(train.model_features)
    remarks = unused_parameters(job.space, learners)
    spaces = {name: family_space(name, own, job.space, width) for name, own in learners.items()}
    budget = max(budget_of(job, space) for space in spaces.values())
    for space, (name, options) in product(spaces.values(), job.strategies.items()):
        with suppress(StrategyError):  # that is left to its search; a refusal is not
            make_strategy(name, space, budget, job.seed, options)
    filled: dict[str, Any] = {"budget": budget, "space": write_spaces(spaces)}
    if isinstance(job.data, TableSource):
        filled["data"] = job.data.model_copy(update={"features": train.features})

    groups = train.group_codes()

    def stage(rows: Ints, held: Samples | None, outer_fold: int | None = None) -> Stage:
        folds = make_folds(codes[rows], groups[rows], job.fold_count, job.seed)
        return Stage(rows, train.take(rows), codes[rows], folds, held, outer_fold)

    def outer_stage(fold: Fold, number: int | None) -> Stage:
        held = train.take(fold.test)
        labels = np.array([broad[label] for label in held.labels], object) if broad else held.labels
        return stage(fold.train, replace(held, labels=labels), number)

    design: Design = "test"
    stages = [stage(np.arange(len(train)), test)]
    folds = stages[0].folds
    if test is None:
        design, folds = outer_folds(codes, groups, job.seed)
        if design == "holdout":
            stages, rows = [outer_stage(folds[0], None)], folds[0].train
            folds[:0] = [Fold(rows[inner.train], rows[inner.test]) for inner in stages[0].folds]
        else:
            stages[:0] = [outer_stage(fold, number) for number, fold in enumerate(folds)]
    if len(stages[-1].folds) < job.fold_count and job.folds != LEAVE_ONE_OUT:
        remarks.append(f"There are samples or groups for only {len(stages[-1].folds)} folds.")
    digest = train.digest() + ("" if test is None else f"-{test.digest()}")
    job = job.model_copy(update=filled)
    return Plan(
        job,
        learners,
        spaces,
        entrants_of(job),
        budget,
        train,
        classes,
        codes,
        design,
        stages,
        folds,
        broad,
        survey,
        digest,
        notes,
        remarks,
        seen,
    )
