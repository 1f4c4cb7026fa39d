"""All that is settled, and checked, before the first trial: space, budget, splits and folds."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tuner.arrays import Ints
from tuner.data.labels import check_classes
from tuner.data.legend import read_legend
from tuner.data.samples import Samples
from tuner.data.source import TableSource
from tuner.errors import InputError, StrategyError, listed
from tuner.evaluation.splits import Design, Fold, make_folds, outer_folds
from tuner.evaluation.training import Learner
from tuner.job.entrants import Entrant, entrants_of
from tuner.job.feature_groups import switches_of
from tuner.job.schema import LARGEST_BUDGET, LEAVE_ONE_OUT, Job
from tuner.job.space import family_space, unused_parameters, write_spaces
from tuner.models.parameters import Setting
from tuner.models.registry import get_family
from tuner.search.loop import DEFAULT_BUDGET
from tuner.search.registry import make_strategy
from tuner.search.space import Space
from tuner.stats.labels import encode
from tuner.workers import thread_count

if TYPE_CHECKING:
    from tuner.geo.survey import Survey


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


def _budget(job: Job, space: Space) -> int:
    if job.budget is not None:
        return job.budget
    if "grid" not in job.strategies or space.size == math.inf:
        return DEFAULT_BUDGET
    if space.size > LARGEST_BUDGET:
        raise InputError(
            f"The grid has {space.size:,} settings, over the limit of {LARGEST_BUDGET:,}. "
            "Shorten the lists."
        )
    return int(space.size)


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


def _check_test(train: Samples, test: Samples, classes: list[Any]) -> list[str]:
    """Refuse a test set that cannot assess this training set. Returns notes on one that can."""
    encode(**{"the training labels": classes[:1], "the test labels": test.labels[:1]})
    tested = pd.unique(test.labels).tolist()
    foreign = [label for label in tested if label not in classes]
    if foreign == tested:
        raise InputError(
            f"{test.source} has none of the training classes: it has {listed(tested)}, and "
            f"{train.source} has {listed(classes)}. Use one legend in both."
        )
    if train.groups is not None and test.groups is not None:
        ours, theirs = (set(zip(s.groups, s.labels, strict=True)) for s in (train, test))  # type: ignore[arg-type]
        shared = {group for group, _ in ours} & {group for group, _ in theirs} - {None}
        # Files that are numbered separately share ids too, but then the classes disagree.
        if 3 * len(shared & {group for group, _ in ours & theirs}) > 2 * len(shared):
            raise InputError(
                f"The groups {listed(sorted(shared, key=str))} are in both {train.source} and "
                f"{test.source}, which would flatter the accuracy. Keep each in one table, or "
                "rename them if they are different groups."
            )
    notes = []
    if foreign:
        notes.append(f"Training lacks {listed(foreign)}, so those test samples count as errors.")
    seen = {row.tobytes() for row in train.x}
    if 2 * (copies := sum(row.tobytes() in seen for row in test.x)) > len(test):
        notes.append(
            f"{copies:,} of {len(test):,} test samples have the values of a training sample. "
            "If they are the same samples, the accuracy is flattered."
        )
    return notes


def _broad_classes(path: Path, labels: list[Any], source: str) -> dict[Any, str]:
    broad = dict(zip(labels, read_legend(path).rename(labels, source), strict=True))
    if unplaced := [label for label, name in broad.items() if not name]:
        raise InputError(f"{path} has no broad class for {listed(unplaced)}. Give each one.")
    return broad


def _broad_test(path: Path, test: Samples) -> Samples:
    """Test labels at the broad legend, whether they came at that or at the fine one."""
    labels = pd.Series(test.labels).astype(str)
    if not set(labels) <= set(read_legend(path).classes.values()):
        labels = labels.map(_broad_classes(path, list(labels.unique()), test.source))
    return replace(test, labels=labels.to_numpy(object))


def make_plan(
    job: Job, train: Samples, test: Samples | None, survey: "Survey | None" = None
) -> Plan:
    classes, (codes,) = encode(labels=train.labels)
    check_classes(classes, len(train), train.source)
    notes = [*train.notes]
    broad = None
    if job.data and job.data.broad:
        broad = _broad_classes(job.data.broad, classes, train.source)
        test = None if test is None else _broad_test(job.data.broad, test)
    if test is not None:
        known = sorted(set(broad.values())) if broad else classes
        notes += [*test.notes, *_check_test(train, test, known)]

    learners, width = _learners(job, train, codes, survey), len(train.model_features)
    remarks = unused_parameters(job.space, learners)
    spaces = {name: family_space(name, own, job.space, width) for name, own in learners.items()}
    budget = max(_budget(job, space) for space in spaces.values())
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
    )
