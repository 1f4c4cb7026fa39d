"""Maps on one grid, compared pixel by pixel."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Ints
from tuner._common.progress import Watch, watched
from tuner.geo.io.writing import Output, check_rasters, writing
from tuner.geo.labels.pixels import Labels
from tuner.geo.maps.classmap import NO_CLASS, ClassMap
from tuner.geo.maps.palette import Swatch
from tuner.stats.accuracy import Assessment, error_matrix

DISAGREE, AGREE = np.array([202, 58, 44]), np.array([214, 226, 236])


class ClassLayer(NamedTuple):
    source: ClassMap
    classes: Array  # of each of its codes; "" leaves one out


def _palette(maps: int) -> list[Swatch]:
    names = ["none agree", *(f"{n} of {maps} agree" for n in range(2, maps)), "all agree"]
    colours = np.linspace(DISAGREE, AGREE, maps).astype(np.uint8)
    return [Swatch(n + 1, names[n], "#" + colours[n].tobytes().hex()) for n in range(maps)]


def _numbered(legends: Sequence[Array]) -> tuple[list[str], list[Ints]]:
    """All the classes, and each legend as places among them. Its last place is for no class."""
    names = sorted(
        set(np.concatenate(legends)) - {""}, key=lambda n: n.zfill(9) if n.isdigit() else n
    )
    return names, [pd.Index(names).get_indexer(pd.Index([*legend, ""])) for legend in legends]


def cross_tabulate(
    layers: Sequence[ClassLayer], out: Path | None, inputs: Sequence[Path], watch: Watch
) -> tuple[list[str], list[Ints]]:
    """The classes, and a matrix for each pair of maps.

    `out` gets, for each pixel that all classify, how many maps give its commonest class.
    """
    classes, tables = _numbered([layer.classes for layer in layers])
    grid, pairs = layers[0].source.grid, list(combinations(range(len(layers)), 2))
    matrices = [np.zeros((len(classes), len(classes)), np.int64) for _ in pairs]
    outputs = [Output(out, ["agreement"], _palette(len(layers)))] if out else []
    check_rasters(outputs, inputs)
    with writing(grid, outputs) as drafts:
        for strip in watched(grid.strips(), len(grid.strips()), "comparing", watch):
            maps = np.stack(
                [t[layer.source.read(strip)] for t, layer in zip(tables, layers, strict=True)]
            )
            votes, given = np.ones(maps.shape, np.uint8), maps != NO_CLASS
            for matrix, (a, b) in zip(matrices, pairs, strict=True):
                both = given[a] & given[b]
                matrix += error_matrix(maps[b][both], maps[a][both], len(classes))
                votes[a] += maps[a] == maps[b]
            for draft in drafts:
                draft.write(votes.max(axis=0) * given.all(axis=0), strip)
    return classes, matrices


def census(
    labels: Labels, truth: Array, layers: dict[str, ClassLayer], watch: Watch
) -> dict[str, Assessment]:
    """Each map against every pixel of the labels, however many there are."""
    names, (rows, *tables) = _numbered([truth, *(layer.classes for layer in layers.values())])
    matrices = np.zeros((len(layers), len(names), len(names)), np.int64)
    strips = next(iter(layers.values())).source.grid.strips()
    for strip in watched(strips, len(strips), "counting", watch):
        pixels = labels.pixels(strip)
        places = pixels.positions - strip.row_off * strip.width
        found = np.stack(
            [
                table[layer.source.read(strip).ravel()[places]]
                for table, layer in zip(tables, layers.values(), strict=True)
            ]
        )
        whole = (found != NO_CLASS).all(axis=0)
        for matrix, mapped in zip(matrices, found, strict=True):
            matrix += error_matrix(rows[pixels.codes[whole]], mapped[whole], len(names))
    assessments = {}
    for name, matrix in zip(layers, matrices, strict=True):
        seen = np.flatnonzero(matrix.sum(axis=0) + matrix.sum(axis=1))
        classes, matrix = [names[place] for place in seen], matrix[np.ix_(seen, seen)]
        assessments[name] = Assessment.of(matrix, classes, int(matrix.sum()))
    return assessments
