"""Maps on one grid and in one legend, and the area of each of their classes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError, listed
from tuner.data.labels import WHOLE, LabelCase, spelling_key, unify
from tuner.data.legend import read_legend
from tuner.geo.labels.pixels import Labels
from tuner.geo.labels.reading import map_labels
from tuner.geo.maps.classmap import ClassMap
from tuner.geo.scene.layers import distinct
from tuner.records.findings import (
    MappedAreas,
)

logger = logging.getLogger(__name__)


class ClassLayer(NamedTuple):
    source: ClassMap
    classes: Array  # of each of its codes; "" leaves one out


def numbered(legends: Sequence[Array]) -> tuple[list[str], list[Ints]]:
    """All the classes, and each legend as places among them. Its last place is for no class."""
    names = sorted(
        set(np.concatenate(legends)) - {""}, key=lambda n: n.zfill(9) if n.isdigit() else n
    )
    return names, [pd.Index(names).get_indexer(pd.Index([*legend, ""])) for legend in legends]


def names_of(path: Path) -> list[str]:
    return [path.name, path.stem]


def _classes(source: ClassMap, legend: Sequence[Path], by_code: bool) -> Array:
    """The class of each of a map's codes, or "" for one that is left out."""
    if legend:
        table = read_legend(legend, names_of(source.path))
        return np.array(table.rename(map_labels(source, table), source.path.name), object)
    return np.array([str(code) if by_code else source.names[code] for code in source.codes], object)


def _check_codes(sources: Sequence[ClassMap]) -> None:
    """Maps can be compared by code only if their codes mean the same."""
    for a, b in combinations(sources, 2):
        for (code, ours), (other, theirs) in product(a.names.items(), b.names.items()):
            named = ours != str(code) and theirs != str(other)
            if named and (code == other) != (ours.casefold() == theirs.casefold()):
                raise InputError(
                    f"{code} is {ours!r} in {a.path.name}, and {other} is {theirs!r} in "
                    f"{b.path.name}, so codes cannot be compared. Harmonise them with --legend."
                )


def _check_legends(names: Sequence[str], classes: Sequence[Array]) -> None:
    for name, legend in zip(names[1:], classes[1:], strict=True):
        if not set(legend) & set(classes[0]) - {""}:
            raise InputError(
                f"{names[0]} and {name} have no class in common: {listed(pd.unique(classes[0]))} "
                f"against {listed(pd.unique(legend))}. Harmonise them with --legend."
            )


def on_one_grid(paths: Sequence[Path]) -> list[ClassMap]:
    """Which is the first one's."""
    first = ClassMap(paths[0])
    return [first, *(ClassMap(path, first.grid, paths[0]) for path in paths[1:])]


def harmonised(
    sources: Sequence[ClassMap],
    table: Sequence[Path],
    label_case: LabelCase | None,
    reference: Labels | None = None,
) -> tuple[dict[str, ClassLayer], Array]:
    """The maps by name, and the class of each of the reference's labels. `table` is a legend."""
    names = distinct(source.path.stem for source in sources)
    # Names can only be compared if all have them.
    legends = [reference.texts] if reference else [s.names.values() for s in sources]
    by_code = any(all(map(WHOLE.fullmatch, filter(None, texts))) for texts in legends)
    if not table:
        _check_codes(sources if by_code else [])
        for note in (note for source in sources for note in source.check_zeros()):
            logger.warning(note)
    classes = [_classes(source, table, by_code) for source in sources]
    classes += [np.array(reference.texts, object)] if reference else []
    classes = [column.astype(str).astype(object) for column in unify(classes, label_case)]
    _check_legends([*names, *([reference.path.name] if reference else [])], classes)
    layers = {n: ClassLayer(s, c) for n, s, c in zip(names, sources, classes, strict=False)}
    return layers, classes[-1] if reference else np.zeros(0, object)


def _by_class(classes: Array, values: Array) -> dict[str, Any]:
    sums = pd.Series(values).groupby(classes, sort=False).sum().drop("", errors="ignore")
    return dict(zip(map(str, sums.index), sums.tolist(), strict=True))


def whole_map(layer: ClassLayer, table: Sequence[Path]) -> ClassLayer:
    """On its own grid, and not on another map's."""
    if layer.source.on_its_own_grid:
        return layer
    source, known = (
        ClassMap(layer.source.path),
        dict(zip(layer.source.codes, layer.classes, strict=True)),
    )
    legend = read_legend(table, names_of(source.path)) if table else None
    labels = map_labels(source, legend)
    renamed = [found if legend and (found := legend.find(x)) is not None else x for x in labels]
    classes = [known.get(code, name) for code, name in zip(source.codes, renamed, strict=True)]
    return ClassLayer(source, np.array(classes, object))


def _declared(layer: ClassLayer, table: Sequence[Path]) -> Iterable[str]:
    """The classes that the map's own legend, or the one that was given, has for it."""
    if table:
        return read_legend(table, names_of(layer.source.path)).classes.values()
    by_code = all(map(WHOLE.fullmatch, filter(None, layer.classes)))
    return [str(code) if by_code else name for code, name in layer.source.absent.items()]


def mapped_areas(
    layers: Mapping[str, ClassLayer], table: Sequence[Path], reference: Array
) -> dict[str, MappedAreas]:
    found = {}
    everywhere = [*reference, *(name for layer in layers.values() for name in layer.classes)]
    for name, layer in layers.items():
        source, classes = whole_map(layer, table)
        present = set(map(spelling_key, classes))
        known = {
            spelling_key(label): label for label in (*_declared(layer, table), *everywhere) if label
        }
        areas = _by_class(classes, source.areas())
        found[name] = MappedAreas(
            pixels=_by_class(classes, source.counts),
            areas=areas,
            within_first=areas
            if source is layer.source
            else _by_class(layer.classes, layer.source.areas()),
            vanished=[str(label) for key, label in known.items() if key not in present],
        )
    return found
