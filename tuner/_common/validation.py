"""Reading options with pydantic: its findings become one message that names key and cause."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from tuner._common.errors import InputError, unknown

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
SECONDS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "days": 86400}


def seconds(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    found = re.fullmatch(rf"({NUMBER}) ?([a-z]*)", written.strip().lower())
    units = [size for name, size in SECONDS.items() if found and name.startswith(found[2])]
    if not found or not units:
        raise InputError(f"timeout: {written!r} is not a time. Write it as 90s, 10m or 2h.")
    return float(found[1]) * units[0]


def split_commas(value: Any) -> Any:
    """Text such as "rbf, linear" as a list."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _section(model: type[BaseModel], keys: tuple[Any, ...]) -> type[BaseModel]:
    for key in keys:
        annotation = model.model_fields[key].annotation
        kinds = (annotation, *get_args(annotation))
        model = next(k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel))
    return model


def validated[M: BaseModel](model: type[M], content: Mapping[str, Any], prefix: str = "") -> M:
    """`content` as a `model`. `prefix` says where in the job it stands."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the spelling is the cause.
        first = min(error.errors(), key=lambda finding: finding["type"] != "extra_forbidden")
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        raise cause
    *above, key = first["loc"] or ("",)
    if first["type"] == "extra_forbidden":
        place = (prefix + ".".join(map(str, above))).rstrip(".")
        problem = unknown("key", key, _section(model, tuple(above)).model_fields)
        raise InputError(f"{place}: {problem}" if place else str(problem))
    place = prefix + ".".join(map(str, first["loc"][:2]))
    if first["type"] == "missing":
        raise InputError(f"{place} is missing. Add it.")
    raise InputError(f"{place}: {first['msg']}, not {first['input']!r}.")
