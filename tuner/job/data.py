"""The first stage: a job's samples, read and checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError, listed
from tuner._common.limits import MOST_FEATURES, MOST_SAMPLES, check_limit
from tuner._common.progress import Watch, unwatched
from tuner.data.layout import Layout
from tuner.data.leaks import check_groups, without_copies
from tuner.data.legend import read_legend
from tuner.data.quantities import MOST_DOTTED
from tuner.data.samples import Samples
from tuner.data.source import Files, TableSource, read_samples
from tuner.job.config.objects import wants_quantity
from tuner.job.config.preset import for_task
from tuner.job.config.schema import MEANS, SMOOTHING, Job
from tuner.stats.labels import encode
from tuner.tasks.task import TASKS, Task

if TYPE_CHECKING:
    from tuner.geo.labels.survey import Survey


@dataclass(frozen=True)
class Data:
    samples: Samples  # all the training labels
    task: Task
    classes: list[Any]  # none for a quantity
    y: Array
    test: Samples | None
    survey: "Survey | None"  # of the scene that they came from
    broad: dict[Any, str] | None  # the class at which each label is assessed, if not its own
    test_trains: bool  # whether all the test samples are training samples

    @property
    def notes(self) -> list[str]:
        return [*self.samples.notes, *(() if self.test is None else self.test.notes)]

    @cached_property
    def digest(self) -> str:
        return "-".join(part.digest() for part in (self.samples, self.test) if part is not None)

    @cached_property
    def layout(self) -> Layout | None:
        """None if the samples are plain numbers already."""
        samples = self.samples
        if not (samples.categories or samples.has_gaps):
            return None
        return Layout.of(samples.x, samples.features, samples.categories)

    @property
    def columns(self) -> list[str]:
        """That a model takes, before any are switched off."""
        return self.layout.names if self.layout else self.samples.model_features

    @cached_property
    def strata(self) -> Ints:
        return self.task.strata(self.y, self.samples.group_codes())

    @property
    def assessed_classes(self) -> list[Any]:
        """For each of `classes`, what it counts as in the assessment."""
        return list(self.broad.values()) if self.broad else self.classes

    def held_out(self, rows: Ints) -> Samples:
        held = self.samples.take(rows)
        if not self.broad:
            return held
        return replace(held, labels=np.array(self.assessed_classes, object)[self.y[rows]])


def _broad_classes(files: Files, labels: list[Any], source: str) -> dict[Any, str]:
    legend = read_legend(files)
    broad = dict(zip(labels, legend.rename(labels, source), strict=True))
    if unplaced := [label for label, name in broad.items() if not name]:
        raise InputError(f"{legend.name} has no broad class for {listed(unplaced)}. Give each one.")
    return broad


def _broad_test(files: Files, test: Samples) -> Samples:
    """Test labels at the broad legend, whether they came at that or at the fine one."""
    labels = pd.Series(test.labels).astype(str)
    if not set(labels) <= set(read_legend(files).classes.values()):
        labels = labels.map(_broad_classes(files, list(labels.unique()), test.source))
    return replace(test, labels=labels.to_numpy(object))


def _check_labels(train: Samples, test: Samples, classes: list[Any]) -> list[str]:
    """Refuse a test set of another legend. Returns a note on classes that only it has."""
    encode(**{"the training labels": classes[:1], "the test labels": test.labels[:1]})
    tested = pd.unique(test.labels).tolist()
    foreign = [label for label in tested if label not in classes]
    if foreign == tested:
        raise InputError(
            f"{test.source} has none of the training classes: it has {listed(tested)}, and "
            f"{train.source} has {listed(classes)}. Use one legend in both."
        )
    lacking = f"Training lacks {listed(foreign)}, so those test samples count as errors."
    return [lacking] if foreign else []


def _note_on_task(train: Samples, classes: list[Any]) -> str | None:
    """Where the labels alone have settled the task, and may have been misread."""
    if train.continuous:
        return "the label is a quantity, so this is a regression."
    if len(classes) > MOST_DOTTED and isinstance(classes[0], int | float):
        return (
            f"{len(classes)} numbers are taken for classes. For a quantity, say --task regression."
        )
    return None


def checked_data(
    job: Job, train: Samples, test: Samples | None = None, survey: "Survey | None" = None
) -> Data:
    name, width = train.source, len(train.features)
    check_limit(width, MOST_FEATURES, f"{name} has {{}} features", "Choose some with --features.")
    check_limit(len(train), MOST_SAMPLES, f"{name} has {{}} samples", "Draw some: --max-samples.")
    task = TASKS[str(for_task(job, train.continuous).task)]()
    classes, y = task.targets(train)
    broad, test_trains = None, False
    if job.task is job.metric is None and (note := _note_on_task(train, classes)):
        train = train.noted(note)
    if job.data and job.data.broad:
        if task.continuous:
            raise InputError("broad is for classes, and a regression has none. Leave it out.")
        broad = _broad_classes(job.data.broad, classes, train.source)
        test = None if test is None else _broad_test(job.data.broad, test)
    if test is not None:
        known = sorted(set(broad.values())) if broad else classes
        foreign = [] if task.continuous else _check_labels(train, test, known)
        check_groups(train, test)
        if not survey:  # a scene's test labels have already lost the pixels that train
            test, test_trains = without_copies(train, test)
        test = replace(test, notes=(*test.notes, *foreign))
    return Data(train, task, classes, y, test, survey, broad, test_trains)


def read_data(job: Job, watch: Watch = unwatched) -> Data:
    continuous = wants_quantity(job)
    if isinstance(source := job.source, TableSource):
        return checked_data(job, *read_samples(source, job.seed, continuous))
    from tuner.geo.labels.survey import survey  # which loads GDAL

    context = {"means": MEANS in job.context, "smoothing": SMOOTHING in job.context}
    found = survey(source, job.seed, job.workers, watch, continuous=continuous, **context)
    return checked_data(job, found.train.samples, found.test.samples if found.test else None, found)
