"""Running a job from Python. A keyword that is None leaves the job's key as it is."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from tuner._common.arrays import Array
from tuner._common.errors import InputError
from tuner._common.files import Paths, expand
from tuner._common.keywords import given, known_keywords
from tuner._common.validation import validated
from tuner.data.categories import decoded
from tuner.data.frames import from_arrays
from tuner.data.labels import LabelCase
from tuner.data.leaks import check_groups, ready
from tuner.data.source import Decimal, MaxSamples, TableSource, read_samples
from tuner.geo.scene.source import Dates
from tuner.job.config.objects import wants_quantity
from tuner.job.config.reading import DATA_KEYS, read_job
from tuner.job.data import checked_data, read_data
from tuner.job.execution import execute, with_earlier_cap
from tuner.job.pipeline import prepare
from tuner.result.result import Result

Names = str | Sequence[str]
Models = Any  # names, import paths or estimators: one, or a list
SpaceKey = Mapping[str, Any] | Sequence[Mapping[str, Any]]
Configured = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]  # names, with options

logger = logging.getLogger(__name__)


class _Cap(BaseModel):
    max_samples: MaxSamples


@known_keywords()
def run(
    job: Paths | Mapping[str, Any],
    *,
    data: Paths | Mapping[str, Any] | None = None,
    example: str | None = None,
    train: Paths | None = None,
    test: Paths | None = None,
    label: str | None = None,
    group: str | Literal[False] | None = None,
    features: Configured | None = None,
    blocks: str | float | None = None,
    max_samples: int | None = None,
    broad: Paths | None = None,
    label_case: LabelCase | None = None,
    decimal: Decimal | None = None,
    image: Paths | None = None,
    labels: Paths | None = None,
    mask: Paths | None = None,
    mask_values: Sequence[int] | None = None,
    mask_bits: Sequence[int] | None = None,
    nodata: float | None = None,
    dates: Dates = None,
    aoi: str | Path | None = None,
    season: str | None = None,
    resampling: Literal["bilinear", "nearest"] | None = None,
    crs: str | None = None,
    legend: Paths | None = None,
    ignore: Sequence[object] | None = None,
    shrink: str | float | None = None,
    split: Literal["polygon", "pixel"] | None = None,
    test_label: str | None = None,
    test_image: Paths | None = None,
    test_mask: Paths | None = None,
    name: str | None = None,
    task: str | None = None,
    model: Models | None = None,
    kernel: Names | None = None,
    space: SpaceKey | None = None,
    preprocessing: Names | None = None,
    plain: bool | None = None,
    exact: bool | None = None,
    vote: int | None = None,
    context: Names | None = None,
    feature_groups: Configured | None = None,
    strategies: Configured | None = None,
    budget: int | None = None,
    metric: str | Callable[..., float] | None = None,
    folds: int | Literal["loo"] | None = None,
    seed: int | None = None,
    repeats: int | None = None,
    timeout: float | str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    tracking: bool | None = None,
    tracking_uri: str | Path | None = None,
    experiment: str | None = None,
) -> Result:
    """Run a job on files, and return its `Result`.

    The other keywords are keys of a job or of its `data`, and override those that `job` has.

    Args:
        job: A job file, the same content as a mapping, or tables of labelled samples.
        example: Shipped data to run on: `"statlog_landsat"` or `"indian_pines"`.
        kernel: The only kernels to search, such as `"rbf"` or `["rbf", "linear"]`.
    """
    keys = given(locals(), "job")
    began = time.perf_counter()
    read = with_earlier_cap(read_job(job, **keys))
    return execute(prepare(read, read_data(read)), began=began)


@known_keywords(refused={"data", "example", *DATA_KEYS})
def tune(
    X: Any,
    y: Any,
    test: tuple[Any, ...] | None = None,
    groups: Any = None,
    *,
    max_samples: int | None = None,
    name: str | None = None,
    task: str | None = None,
    model: Models | None = None,
    kernel: Names | None = None,
    space: SpaceKey | None = None,
    preprocessing: Names | None = None,
    plain: bool | None = None,
    exact: bool | None = None,
    vote: int | None = None,
    feature_groups: Configured | None = None,
    strategies: Configured | None = None,
    budget: int | None = None,
    metric: str | Callable[..., float] | None = None,
    folds: int | Literal["loo"] | None = None,
    seed: int | None = None,
    repeats: int | None = None,
    timeout: float | str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    tracking: bool | None = None,
    tracking_uri: str | Path | None = None,
    experiment: str | None = None,
) -> Result:
    """Run a job on samples in memory, and return its `Result`.

    The other keywords are keys of a job. Here `model` may also be a scikit-learn estimator, and
    `metric` a function of the true and the predicted labels.

    Args:
        X: An array or a data frame with a row for each sample. Every column is a feature, unless it
            is empty or holds free text.
        y: Each sample's class, or its quantity.
        test: The samples on which the models are assessed, as `(X, y)` or `(X, y, groups)`. Without
            it, some samples are held out, or cross-validation is nested.
        groups: An id for each sample, such as its polygon's. No split divides a group, or the
            copies of a row.
        kernel: The only kernels to search, such as `"rbf"` or `["rbf", "linear"]`.
    """
    keys = given(locals(), "X", "y", "test", "groups", "max_samples")
    began = time.perf_counter()
    job = read_job({}, **keys)
    train = from_arrays(X, y, groups, continuous=wants_quantity(job))
    most, held = validated(_Cap, {"max_samples": max_samples}).max_samples, None
    if test is not None:
        if not isinstance(test, tuple | list) or len(test) not in (2, 3):
            raise InputError("test must be (X, y) or (X, y, groups).")
        held = from_arrays(test[0], test[1], (*test, None)[2], "the test set", like=train)
        check_groups(train, held)  # while they have the caller's names
    data = checked_data(job, *ready(train, held, most, job.seed))
    return execute(prepare(job, data), began=began)


@known_keywords()
def read_labelled(
    path: Paths,
    *,
    label: str | None = None,
    group: str | Literal[False] | None = None,
    features: Names | None = None,
    blocks: str | float | None = None,
    max_samples: int | None = None,
    label_case: LabelCase | None = None,
    decimal: Decimal | None = None,
) -> tuple[pd.DataFrame, Array, Array | None]:
    """Read a table as a job would, to use its samples in your own code.

    The keywords are keys of a job's `data`.

    Args:
        path: The table, or several to join.

    Returns:
        The features as a data frame, the labels, and the groups or None.
    """
    keys = given(locals(), "path")
    samples = read_samples(validated(TableSource, keys | {"train": expand(path)}), 0, None)[0]
    for note in samples.notes:
        logger.warning(note)
    return decoded(samples.x, samples.features, samples.categories), samples.labels, samples.groups
