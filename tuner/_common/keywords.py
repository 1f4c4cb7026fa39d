"""The keywords of public functions, which stand for the keys of a job."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any

from tuner._common.errors import InputError, unknown


def known_keywords[**P, T](
    idle: Collection[str] = (), refused: Collection[str] = ()
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """An unknown keyword is an InputError, as in a job file. `idle` keys have no effect here."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        names = inspect.signature(function).parameters

        @wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
            for key in keywords.keys() - names:
                if key in refused:
                    raise InputError(f"{function.__name__} takes arrays, and no {key}. Use run.")
                if key not in idle:
                    raise unknown("option", key, names)
                del keywords[key]
            return function(*arguments, **keywords)

        return checked

    return decorate


def given(arguments: Mapping[str, Any], *others: str) -> dict[str, Any]:
    """A function's arguments that are not None, but for `others`."""
    return {key: v for key, v in arguments.items() if v is not None and key not in others}
