"""The strategies by name, and their options."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, create_model

from tuner._common.errors import InputError, StrategyError
from tuner._common.plugins import Registry
from tuner._common.validation import validated
from tuner.search.parameters import Setting
from tuner.search.space import Space
from tuner.search.trial import Trial


class Strategy(Protocol):
    """Built as `Strategy(space, budget=, seed=, **options)`."""

    def ask(self) -> Sequence[Setting]:
        """The next batch of settings; empty when there are no more."""

    def tell(self, trials: Sequence[Trial]) -> None:
        """The trials of the last batch, in the order asked."""


STRATEGIES: Registry[Strategy] = Registry("tuner.strategies", "strategy", StrategyError)
register_strategy = STRATEGIES.register


def options_model(name: str) -> type[BaseModel]:
    """A strategy's options: the parameters of its constructor beyond the contract's."""
    factory = STRATEGIES[name]
    with STRATEGIES.blamed(name):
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
    name: str,
    space: Space,
    budget: int,
    seed: int,
    options: Mapping[str, Any],
    variant: Callable[..., Strategy] | None = None,
) -> Strategy:
    """A strategy refuses a job with an InputError. Any other error is a StrategyError.

    `variant` is built in place of the registered class, and takes the same options.
    """
    factory, checked = variant or STRATEGIES[name], checked_options(name, options)
    with STRATEGIES.blamed(name):
        try:
            return factory(deepcopy(space), budget=budget, seed=seed, **checked)
        except InputError as error:
            refusal = error
    raise refusal
