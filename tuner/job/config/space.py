"""The `space` section of a job: from what users write to branches, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat

from tuner._common.errors import InputError, listed, unknown
from tuner._common.limits import MOST_VALUES, check_limit
from tuner._common.validation import split_commas, validated
from tuner.evaluation.training import Learner
from tuner.job.config.feature_groups import SWITCH
from tuner.models.family import Family
from tuner.models.registry import FAMILIES, get_family
from tuner.search.parameters import Branch, Range, Values, typed_number
from tuner.search.space import Space

MODEL = "model"  # in a part of a space, the families that it is for
Part = dict[str, Any]
Number = Annotated[FiniteFloat, BeforeValidator(typed_number)]


class _Bounds(BaseModel):
    model_config = ConfigDict(extra="forbid")

    low: Number
    high: Number
    log: bool | None = None


def _values(name: str, written: Any) -> Values:
    if isinstance(written, Mapping):
        bounds = validated(_Bounds, written, f"space.{name}.")
        if bounds.low > bounds.high:
            raise InputError(f"space.{name}: low is above high. Swap them.")
        if bounds.log and bounds.low <= 0:
            raise InputError(f"space.{name}: a log range must be positive. Write 2^-3, not -3.")
        return Range(bounds.low, bounds.high, bounds.low > 0 if bounds.log is None else bounds.log)
    if name in ("kernel", MODEL):
        written = split_commas(written)
    items = written if isinstance(written, list | tuple | range | np.ndarray) else [written]
    if len(items) == 0:
        raise InputError(f"space.{name} is empty. Give it a value, or leave it out.")
    check_limit(len(items), MOST_VALUES, f"space.{name} lists {{}} values", "Give it as a range.")
    return tuple(typed_number(v.item() if isinstance(v, np.generic) else v) for v in items)


def space_parts(written: Mapping[str, Any]) -> list[Any]:
    """A mapping is one part, unless it has the names of families with a space for each."""
    shared = {key: values for key, values in written.items() if key not in FAMILIES}
    named = [name for name in written if name in FAMILIES]
    parts = []
    for name in named:
        own = written[name] or {}
        for part in own if isinstance(own, list) else [own]:
            parts.append(shared | {MODEL: name, **part} if isinstance(part, Mapping) else part)
    rest = {MODEL: [name for name in FAMILIES if name not in named]} if named else {}
    return [*parts, shared | rest] if shared or not parts else parts


def _listed(key: str, written: Any) -> tuple[str, ...]:
    names = _values(key, written)
    if isinstance(names, Range):
        raise InputError(f"space.{key} is a range. Give its names.")
    return tuple(map(str, names))


def _models(part: Part) -> Sequence[str]:
    names = _listed(MODEL, part.get(MODEL, list(FAMILIES)))
    for name in names:
        get_family(name)
    return names


def unused_parameters(parts: Sequence[Part], learners: Mapping[str, Learner]) -> list[str]:
    """Refuse a parameter that no family has. Returns a note on any that only others have."""
    switches = [*next(iter(learners.values())).switches]
    known = [*dict.fromkeys(name for own in FAMILIES.values() for name in own.parameters)]
    idle = set()
    for part in parts:
        families = [FAMILIES[name] for name in _models(part) if name in learners]
        for name in part.keys() - {MODEL, *switches} if families else ():
            if name not in known:
                ours = (name for family in families for name in family.parameters)
                raise unknown("parameter", name, [*ours, *switches])
            if not any(name in family.parameters for family in families):
                idle.add(name)
    return [f"Not searched, as the model has no such parameter: {listed(sorted(idle))}."] * bool(
        idle
    )


def _switch(name: str, written: Any) -> Values:
    values = _values(name, written)
    if isinstance(values, Range) or not all(value in (False, True) for value in values):
        raise InputError(f"space.{name}: {written!r} is not true, false or a list of both.")
    return tuple(sorted(set(map(bool, values))))


def _for_others(part: Part, family: Family) -> bool:
    """Whether a part names parameters, but none of this family's."""
    named = {key for key in part if key != MODEL and not key.startswith(SWITCH)}
    return bool(named) and named.isdisjoint(family.parameters)


def family_space(name: str, learner: Learner, parts: Sequence[Part], features: int) -> Space:
    """From the parts that are for this family, each with the parameters that the family has."""
    family, switches = learner.family, learner.switches
    parts = [part for part in parts if name in _models(part)]

    branches: list[Branch] = []
    for part in [part for part in parts if not _for_others(part, family)] or parts or [{}]:
        given = {key: _values(key, v) for key, v in part.items() if key in family.parameters}
        positions = {key: _switch(key, part.get(key, (False, True))) for key in switches}
        for branch in family.branches(given, features):
            if (whole := {**branch, **positions}) not in branches:
                branches.append(whole)
    if not branches:
        raise InputError(f"{name} has none of the kernels that the space names. Add rbf.")
    covered = len(set[int]().union(*switches.values())) == features
    if covered and not all(any(True in branch[key] for key in switches) for branch in branches):
        raise InputError("The space turns every feature off. Let one group be on.")
    return Space(branches, needs_one=list(switches) if covered else [])


def write_spaces(spaces: Mapping[str, Space]) -> list[Part]:
    return [
        ({MODEL: family} if len(spaces) > 1 else {})
        | {name: asdict(v) if isinstance(v, Range) else list(v) for name, v in branch.items()}
        for family, space in spaces.items()
        for branch in space.branches
    ]


def with_kernels(space: list[Part], kernels: Any) -> list[Part]:
    """The space for these kernels. Each keeps the parts that name it, or else those for all."""
    parts = []
    for kernel in _listed("kernel", kernels):
        own = [part for part in space if kernel in _listed("kernel", part.get("kernel", kernel))]
        own = own or (space if len(space) == 1 else [])
        parts += [part | {"kernel": kernel} if _has_kernel(part) else part for part in own]
        # A family that no part gives this kernel takes its default ranges.
        if rest := set(FAMILIES).difference(*map(_models, filter(_has_kernel, own))):
            parts.append({"kernel": kernel, MODEL: sorted(rest)})
    return parts


def _has_kernel(part: Part) -> bool:
    families = (FAMILIES[name] for name in _models(part))
    return any("kernel" in own.parameters and not _for_others(part, own) for own in families)
