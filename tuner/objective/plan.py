"""The checked arguments that decide which settings a search tries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from tuner._common.errors import InputError
from tuner._common.limits import LARGEST_BUDGET, check_limit
from tuner._common.validation import validated
from tuner.objective.space import ObjectiveSpace
from tuner.search.loop import DEFAULT_BUDGET
from tuner.search.registry import Strategy, checked_options, make_strategy

Direction = Literal["maximize", "minimize"]
Configured = str | Mapping[str, Mapping[str, Any]]  # a name, or one name with its options
DEFAULT_OPTIONS = {"optuna": {"startup": 8}}  # where they differ from a job's


class _Terms(BaseModel):
    budget: int | None = Field(ge=1, le=LARGEST_BUDGET)
    direction: Direction
    seed: int = Field(ge=0, lt=2**32)


@dataclass(frozen=True)
class Plan:
    parameters: ObjectiveSpace
    strategy: str
    options: dict[str, Any]
    budget: int
    direction: Direction
    seed: int

    @property
    def sign(self) -> int:
        """Turns the objective's scores into those of a strategy, which seeks the highest."""
        return 1 if self.direction == "maximize" else -1

    def make(self, name: str, options: Mapping[str, Any]) -> Strategy:
        variant = None
        if name == "optuna":  # which is slow to import
            from tuner.search.strategies.optuna import ObjectiveOptuna

            variant = ObjectiveOptuna
        return make_strategy(name, self.parameters.space, self.budget, self.seed, options, variant)


def _strategy(written: Any) -> tuple[str, dict[str, Any]]:
    named = {written: {}} if isinstance(written, str) else written
    if isinstance(named, Mapping) and len(named) == 1:
        ((name, options),) = named.items()
        if isinstance(options, Mapping):
            return name, checked_options(name, {**DEFAULT_OPTIONS.get(name, {}), **options})
    raise InputError(
        f"strategy takes one name, as in 'ga' or {{'ga': {{'population': 12}}}}, not {written!r}."
    )


def read_plan(
    space: Any, strategy: Configured, budget: int | None, direction: Direction, seed: int
) -> Plan:
    terms = validated(_Terms, {"budget": budget, "direction": direction, "seed": seed})
    parameters, (name, options) = ObjectiveSpace(space), _strategy(strategy)
    if terms.budget is None and name == "grid" and not parameters.space.has_range:
        terms.budget = int(parameters.space.size)
        check_limit(terms.budget, LARGEST_BUDGET, "The grid has {} settings", "Shorten the lists.")
    budget = terms.budget or DEFAULT_BUDGET
    return Plan(parameters, name, options, budget, terms.direction, terms.seed)
