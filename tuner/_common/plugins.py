"""Classes by name. Built-in ones and plug-ins come in by the same entry-point group."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from tuner._common.errors import InputError, unknown

# A strategy's name heads a column of predictions.csv, and a family's is a key of the space.
RESERVED = ("default", "row", "group", "reference", "sample_weight", "model", "kernel")

installed = cache(entry_points)  # which reads every package's metadata


def _may_name(name: object) -> bool:
    return isinstance(name, str) and name.replace("-", "_").isidentifier() and name not in RESERVED


def _is_ours(point: EntryPoint) -> bool:
    return point.value.startswith("tuner.")


class Registry[T]:
    """A class is imported only when it is asked for."""

    def __init__(self, group: str, noun: str, fault: type[InputError] = InputError) -> None:
        self._group, self._noun, self._fault = group, noun, fault
        self._loaded: dict[str, Callable[..., T]] = {}

    @cached_property
    def _advertised(self) -> dict[str, EntryPoint]:
        """No plug-in takes the place of a built-in class."""
        points = sorted(installed().select(group=self._group), key=_is_ours)
        return {point.name: point for point in points if _may_name(point.name)}

    @property
    def built_in(self) -> list[str]:
        return [name for name, point in self._advertised.items() if _is_ours(point)]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self._advertised, *self._loaded}))

    def __getitem__(self, name: str) -> Callable[..., T]:
        if name not in self._loaded:
            if name not in self._advertised:
                raise unknown(self._noun, name, self)
            with self.blamed(name):
                self._loaded[name] = self._advertised[name].load()
        return self._loaded[name]

    @contextmanager
    def blamed(self, name: str) -> Iterator[None]:
        """Whatever goes wrong in the block is this class's fault."""
        try:
            yield
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"
            raise self._fault(f"The {self._noun} {name!r} is broken: {cause}.") from error

    def register[S](self, name: str) -> Callable[[S], S]:
        """A class decorator that makes a class available under `name`."""
        if not _may_name(name):
            raise InputError(f"{name!r} cannot name a {self._noun}. Use a plain word.")

        def register(factory: Any) -> Any:
            # The same class may come again: a notebook cell is rerun, or a plug-in is loaded.
            earlier = self._loaded.get(name, factory)
            holder = f"{earlier.__module__}:{earlier.__qualname__}"
            if name in self._advertised:
                holder = self._advertised[name].value
            module, _, attribute = holder.partition(":")
            if attribute != factory.__qualname__ or not factory.__module__.startswith(module):
                raise InputError(
                    f"The {self._noun} {name!r} is already {holder}. Choose another name."
                )
            self._loaded[name] = factory
            return factory

        return register
