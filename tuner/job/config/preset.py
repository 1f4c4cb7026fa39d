"""What a job searches if its user gives no space. docs/accuracy.md has the reasons."""

from typing import Any

from tuner._common.errors import InputError
from tuner.geo.scene.source import SceneSource
from tuner.job.config.schema import MEANS, SMOOTHING, VOTING_FAMILY, Job
from tuner.job.config.space import MODEL
from tuner.models.family import is_import_path
from tuner.preprocessing.builtin import STANDARDISE
from tuner.preprocessing.weights import WEIGHTS
from tuner.records.job import VOTE
from tuner.tasks.task import CLASSIFICATION, REGRESSION, TASKS

MEMBERS, BUDGET = 7, 36
SPACE: list[dict[str, Any]] = [
    {MODEL: VOTING_FAMILY, "kernel": "rbf", "C": {"low": 1, "high": 2**9}},
    {MODEL: VOTING_FAMILY, "kernel": ["exponential", "laplacian"]},
]
REGRESSION_SPACE: list[dict[str, Any]] = [
    {MODEL: VOTING_FAMILY, "kernel": ["rbf", "exponential", "laplacian"]},
]


def _check(job: Job) -> Job:
    if job.plain and (job.vote or job.context):
        raise InputError("A plain job has no vote and no context. Leave out one or the other.")
    if job.context and not isinstance(job.data, SceneSource):
        raise InputError("context is for scenes, since a table's rows have no neighbours.")
    if job.vote and (VOTING_FAMILY not in job.families or VOTE in job.strategies):
        raise InputError(f"A vote needs the model {VOTING_FAMILY}, and no strategy named {VOTE}.")
    if SMOOTHING in job.context and not job.vote:
        raise InputError(f"context: only a vote is smoothed. Add `vote: {MEMBERS}`, or `vote: 1`.")
    return job


def with_preset(job: Job) -> Job:
    """A key that the user has set stays as it is."""
    if all(map(is_import_path, job.families)) and "preprocessing" not in job.model_fields_set:
        job = job.model_copy(update={"preprocessing": []})  # an estimator is taken as it is given
    if job.plain or job.space != [{}] or VOTING_FAMILY not in job.families:
        return _check(job)
    keys: dict[str, Any] = {"vote": MEMBERS, "budget": BUDGET}
    if not job.feature_groups:  # each choice of groups would need weights of its own
        keys["preprocessing"] = [STANDARDISE, WEIGHTS]
    if isinstance(job.data, SceneSource) and job.data.split != "pixel":
        voting = job.vote or "vote" not in job.model_fields_set
        own_features = "features" in job.data.model_fields_set
        keys["context"] = [MEANS] * (not own_features) + [SMOOTHING] * bool(voting)
    keys = {key: value for key, value in keys.items() if key not in job.model_fields_set}
    return _check(job.model_copy(update=keys | {"space": SPACE}))


def for_task(job: Job, continuous: bool) -> Job:
    """With the task that its labels have settled, and what goes with that."""
    task = job.task or (REGRESSION if continuous else CLASSIFICATION)
    keys: dict[str, Any] = {"task": task, "metric": job.metric or TASKS[task]().metric}
    if continuous and job.space == SPACE:
        keys["space"] = REGRESSION_SPACE
    return job.model_copy(update=keys)
