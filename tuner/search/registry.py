"""The strategies by name. Built-in ones and plug-ins come in by the same entry-point group."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

from tuner._common.errors import InputError, StrategyError, unknown
from tuner._common.validation import validated
from tuner.search.parameters import Setting
from tuner.search.space import Space
from tuner.search.trial import Trial

GROUP = "tuner.strategies"
BASELINE = "default"
# The other columns of predictions.csv
RESERVED = (BASELINE, "row", "group", "reference", "sample_weight")


class Strategy(Protocol):
    """Built as `Strategy(space, budget=, seed=, **options)`."""

    def ask(self) -> Sequence[Setting]:
        """The next batch of settings; empty when there are no more."""

    def tell(self, trials: Sequence[Trial]) -> None:
        """The trials of the last batch, in the order asked."""


Factory = Callable[..., Strategy]
S = TypeVar("S", bound=Factory)

_registered: dict[str, Factory] = {}


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """Whatever goes wrong in the block is this strategy's fault."""
    try:
        yield
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"
        raise StrategyError(f"The strategy {name!r} is broken: {cause}.") from error


def _may_name(name: object) -> bool:
    return isinstance(name, str) and name.replace("-", "_").isidentifier() and name not in RESERVED


@cache
def _advertised() -> dict[str, EntryPoint]:
    """No plug-in takes the place of a built-in strategy."""
    points = sorted(entry_points(group=GROUP), key=lambda point: point.value.startswith("tuner."))
    return {point.name: point for point in points if _may_name(point.name)}


def _origin(factory: Any) -> str:
    return f"{factory.__module__}:{factory.__qualname__}"


def register_strategy(name: str) -> Callable[[S], S]:
    """A class decorator that makes a strategy available under `name`."""
    if not _may_name(name):
        raise InputError(f"{name!r} cannot name a strategy. Use a word such as 'annealing'.")

    def register(factory: S) -> S:
        # The same class may come again: a notebook cell is rerun, or a plug-in is loaded.
        holder = _origin(_registered[name]) if name in _registered else None
        if name in _advertised():
            holder = _advertised()[name].value
        module, _, attribute = (holder or _origin(factory)).partition(":")
        if attribute != factory.__qualname__ or not factory.__module__.startswith(module):
            raise InputError(f"The strategy {name!r} is already {holder}. Choose another name.")
        _registered[name] = factory
        return factory

    return register


def strategy_names() -> list[str]:
    return sorted({*_advertised(), *_registered})


def get_strategy(name: str) -> Factory:
    if name not in _registered:
        if name not in _advertised():
            raise unknown("strategy", name, strategy_names())
        with blamed(name):
            _registered[name] = _advertised()[name].load()
    return _registered[name]


def options_model(name: str) -> type[BaseModel]:
    """A strategy's options: the parameters of its constructor beyond the contract's."""
    factory = get_strategy(name)
    with blamed(name):
        parameters = list(inspect.signature(factory, eval_str=True).parameters.values())[1:]
        fields: dict[str, Any] = {
            p.name: (
                Any if p.annotation is p.empty else p.annotation,
                ... if p.default is p.empty else p.default,
            )
            for p in parameters
            if p.name not in ("budget", "seed") and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        }
        config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
        return create_model(name, __config__=config, **fields)


def checked_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with their defaults filled in."""
    return dict(validated(options_model(name), options, f"strategies.{name}."))


def make_strategy(
    name: str, space: Space, budget: int, seed: int, options: Mapping[str, Any]
) -> Strategy:
    """A strategy refuses a job with an InputError. Any other error is a StrategyError."""
    factory, own = get_strategy(name), checked_options(name, options)
    with blamed(name):
        try:
            return factory(deepcopy(space), budget=budget, seed=seed, **own)
        except InputError as error:
            refusal = error
    raise refusal
