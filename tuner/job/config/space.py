"""The `space` section of a job: from what users write to branches, and back."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from typing import Any

from tuner._common.errors import InputError, listed, unknown
from tuner._common.validation import split_commas
from tuner.evaluation.training import Learner
from tuner.models.family import FAMILIES, get_family, is_import_path
from tuner.preprocessing.builtin import SWITCHES, Switches
from tuner.search.parameters import Branch, Range, Values, WholeRange
from tuner.search.space import Space
from tuner.search.written import read_values, write_values

MODEL = "model"  # in a part of a space, the families that it is for
Part = dict[str, Any]


def _values(name: str, written: Any) -> Values:
    return read_values(name, split_commas(written) if name in ("kernel", MODEL) else written)


def space_parts(written: Mapping[str, Any], chosen: Iterable[str]) -> list[Any]:
    """A mapping is one part, unless it has the names of families with a space for each."""
    families = list(dict.fromkeys([*FAMILIES, *chosen]))
    shared = {key: values for key, values in written.items() if key not in families}
    named = [name for name in written if name in families]
    parts = []
    for name in named:
        given = written[name] or {}
        for part in given if isinstance(given, list) else [given]:
            parts.append(shared | {MODEL: name, **part} if isinstance(part, Mapping) else part)
    rest = {MODEL: [name for name in families if name not in named]} if named else {}
    return [*parts, shared | rest] if shared or not parts else parts


def _listed(key: str, written: Any) -> tuple[str, ...]:
    names = _values(key, written)
    if isinstance(names, Range):
        raise InputError(f"space.{key} is a range. Give its names.")
    return tuple(map(str, names))


def _models(part: Part, among: Iterable[str]) -> set[str]:
    """Those that the part is for."""
    names = set(_listed(MODEL, part[MODEL]) if MODEL in part else among)
    for name in (name for name in names - set(FAMILIES) if not is_import_path(name)):
        raise unknown("model", name, FAMILIES)
    return names.intersection(among)


def _parameters(chosen: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Of the built-in families and the `chosen` ones. No other plug-in is imported."""
    return {name: get_family(name).parameters for name in (*FAMILIES.built_in, *chosen)}


def _known(learners: Mapping[str, Learner]) -> dict[str, tuple[str, ...]]:
    return _parameters(()) | {name: one.family.parameters for name, one in learners.items()}


def unused_parameters(parts: Sequence[Part], learners: Mapping[str, Learner]) -> list[str]:
    """Refuse a parameter that no family has. Returns a note on any that only others have."""
    of_steps = [name for learner in learners.values() for name in learner.step_parameters]
    known, idle = _known(learners), set()
    for part in parts:
        names = sorted(_models(part, learners))
        ours = [key for name in names for key in known[name]]
        for key in part.keys() - {MODEL, *of_steps, *ours} if names else ():
            if key not in chain(*known.values()) or all(map(is_import_path, learners)):
                raise unknown("parameter", key, [*ours, *of_steps])
            idle.add(key)
    note = f"Not searched, as the model has no such parameter: {listed(sorted(idle))}."
    return [note] * bool(idle)


def _for_others(part: Part, name: str, known: Mapping[str, tuple[str, ...]]) -> bool:
    """Whether a part names families' parameters, but none of this family's."""
    named = part.keys() & chain(*known.values())
    return bool(named) and named.isdisjoint(known[name])


def family_space(
    name: str, learners: Mapping[str, Learner], parts: Sequence[Part], features: int
) -> Space:
    """From the parts that are for this family, with the parameters that it and its steps have."""
    learner, known = learners[name], _known(learners)
    parts = [part for part in parts if _models(part, [name])]
    branches: list[Branch] = []
    for part in [part for part in parts if not _for_others(part, name, known)] or parts or [{}]:
        options = [
            tunable.branches(
                {key: _values(key, part[key]) for key in part if key in tunable.parameters},
                features,
            )
            for tunable in (learner.family, *learner.steps.values())
        ]
        for chosen in product(*options):
            whole = {key: values for branch in chosen for key, values in branch.items()}
            if whole not in branches:
                branches.append(whole)
    if not branches:
        raise InputError(f"{name} has none of the kernels that the space names. Add rbf.")
    switches = learner.steps.get(SWITCHES)
    needs_one = switches.needs_one if isinstance(switches, Switches) else []
    return Space(branches, "kernel", needs_one)


def _written(family: str, values: Values) -> Any:
    """A family knows which of its parameters are whole, and an estimator may not."""
    whole = isinstance(values, WholeRange) and is_import_path(family)
    return write_values(values) | {"integer": True} if whole else write_values(values)


def write_spaces(spaces: Mapping[str, Space]) -> list[Part]:
    return [
        ({MODEL: family} if len(spaces) > 1 else {})
        | {name: _written(family, values) for name, values in branch.items()}
        for family, space in spaces.items()
        for branch in space.branches
    ]


def with_kernels(space: list[Part], kernels: Any, families: Iterable[str]) -> list[Part]:
    """The space for these kernels. Each keeps the parts that name it, or else those for all."""
    known, parts = _parameters(families), []

    def has_kernel(part: Part) -> bool:
        names = _models(part, known)
        return any("kernel" in known[name] and not _for_others(part, name, known) for name in names)

    for kernel in _listed("kernel", kernels):
        kept = [part for part in space if kernel in _listed("kernel", part.get("kernel", kernel))]
        kept = kept or (space if len(space) == 1 else [])
        parts += [part | {"kernel": kernel} if has_kernel(part) else part for part in kept]
        # A family that no part gives this kernel takes its default ranges.
        if rest := set(known).difference(*(_models(p, known) for p in kept if has_kernel(p))):
            parts.append({"kernel": kernel, MODEL: sorted(rest)})
    return parts
