"""The parts of a job that are Python's objects: estimators, and a metric that is a function."""

import re
from collections.abc import Mapping
from types import CodeType
from typing import Any

import joblib

from tuner._common.errors import InputError
from tuner.job.config.schema import METRIC, Job
from tuner.models.family import is_import_path
from tuner.search.choices import label
from tuner.tasks.metrics import is_for_quantities
from tuner.tasks.task import TASKS


def _digest(value: Any) -> str:
    """So that a stopped job does not go on with something else under the same name."""
    parts = value.get_params() if hasattr(value, "get_params") else {}
    code = getattr(value, "__code__", None)
    cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    bound = [*cells, getattr(value, "__defaults__", None), getattr(value, "__kwdefaults__", None)]
    constants = [one for one in code.co_consts if not isinstance(one, CodeType)] if code else ()
    body = code and (code.co_code, code.co_names, label(constants), label(bound))
    return str(joblib.hash([label(value), body, {k: label(v) for k, v in parts.items()}]))


def named_objects(content: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The content with names in the places of objects, and the objects."""
    content, objects = dict(content), {}
    if callable(metric := content.get(METRIC)):
        objects[METRIC], content[METRIC] = metric, getattr(metric, "__name__", "score").strip("<>")
    written = content.get("model")
    models = list(written) if isinstance(written, list | tuple) else [written]
    for place, model in enumerate(models):
        if hasattr(model, "fit") or callable(model):
            from tuner.models.outside.family import import_path

            if (name := import_path(model)) in objects:
                raise InputError(f"model: there are two of {name}. Tell them apart in `space`.")
            objects[name], models[place] = model() if isinstance(model, type) else model, name
            content["model"] = models
    if objects:
        content["from_python"] = {name: _digest(value) for name, value in objects.items()}
    return content, objects


def estimator_of(job: Job, name: str) -> Any:
    from tuner.models.outside.family import imported

    given = job.python_object(name)
    return imported(name, job.model_options.get(name, {})) if given is None else given


def wants_quantity(job: Job) -> bool | None:
    """Whether the job is a regression. None if only its labels can tell."""
    if job.task:
        return TASKS[job.task]().continuous
    if job.metric and METRIC not in job.from_python:
        return is_for_quantities(job.metric)
    function = job.python_object(METRIC)
    if getattr(function, "__module__", "").startswith("sklearn."):  # a scorer shows its function
        names = re.findall(r"\w+", label(function).replace("_score", ""))
        return any(map(is_for_quantities, names))
    for name in filter(is_import_path, job.families):
        from tuner.models.outside.family import predicts_quantity

        if (continuous := predicts_quantity(estimator_of(job, name))) is not None:
            return continuous
    return False if job.data and job.data.broad else None
