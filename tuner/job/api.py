"""Running a job from Python."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from tuner._common.errors import InputError
from tuner._common.files import Paths
from tuner._common.validation import validated
from tuner.data.groups import ready
from tuner.data.samples import from_arrays
from tuner.data.source import MaxSamples, TableSource, read_samples
from tuner.job.config.reading import DATA_KEYS, read_job
from tuner.job.config.schema import Job
from tuner.job.pipeline import execute
from tuner.job.plan import Plan, make_plan
from tuner.job.testset import check_groups
from tuner.parallel.workers import Watch, unwatched
from tuner.records.job import Result


class _Cap(BaseModel):
    max_samples: MaxSamples


def plan_from_files(job: Job, watch: Watch = unwatched) -> Plan:
    if isinstance(source := job.source, TableSource):
        return make_plan(job, *read_samples(source, job.seed))
    from tuner.geo.labels.survey import survey  # which loads GDAL

    found = survey(source, job.seed, job.workers, watch)
    return make_plan(job, found.train.samples, found.test.samples if found.test else None, found)


def run(job: Paths | Mapping[str, Any], **options: Any) -> Result:
    """Run a job file, the same content as a mapping, or the default job on tables.

    `options` override the job. They are its keys, the keys of its `data`, and `kernel`.
    """
    return execute(plan_from_files(read_job(job, **options)))


def tune(
    X: Any,
    y: Any,
    test: tuple[Any, ...] | None = None,
    groups: Any = None,
    *,
    max_samples: int | None = None,
    **options: Any,
) -> Result:
    """Tune on an array or a data frame, every column of which is a feature.

    `test` is (X, y) or (X, y, groups). Without it, samples are held out or cross-validation is
    nested. No split divides one of the `groups`, or the copies of a row. `options`
    are a job's keys, such as
    `strategies`, `budget`, `space` and `out`, and `kernel`.
    """
    if given := sorted(options.keys() & {"data", "example", *DATA_KEYS}):
        raise InputError(
            f"tune takes its data as arrays, and no {given[0]}. For files, use tuner.run."
        )
    job, train = read_job({}, **options), from_arrays(X, y, groups)
    most, held = validated(_Cap, {"max_samples": max_samples}).max_samples, None
    if test is not None:
        if not isinstance(test, tuple | list) or len(test) not in (2, 3):
            raise InputError("test must be (X, y) or (X, y, groups).")
        held = from_arrays(test[0], test[1], (*test, None)[2], "the test set", like=train)
        check_groups(train, held)  # while they have the caller's names
    return execute(make_plan(job, *ready(train, held, most, job.seed)))
