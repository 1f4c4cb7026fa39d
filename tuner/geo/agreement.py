"""Maps on one grid, compared pixel by pixel."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tuner.arrays import Array, Ints
from tuner.geo.classmap import NO_CLASS, ClassMap
from tuner.geo.palette import Swatch
from tuner.geo.writing import Output, check_rasters, writing
from tuner.stats.accuracy import error_matrix
from tuner.workers import Watch, watched

DISAGREE, AGREE = np.array([202, 58, 44]), np.array([214, 226, 236])


class ClassLayer(NamedTuple):
    source: ClassMap
    classes: Array  # of each of its codes; "" leaves one out


def _palette(maps: int) -> list[Swatch]:
    names = ["none agree", *(f"{n} of {maps} agree" for n in range(2, maps)), "all agree"]
    colours = np.linspace(DISAGREE, AGREE, maps).astype(np.uint8)
    return [Swatch(n + 1, names[n], "#" + colours[n].tobytes().hex()) for n in range(maps)]


def cross_tabulate(
    layers: Sequence[ClassLayer], out: Path | None, inputs: Sequence[Path], watch: Watch
) -> tuple[list[str], list[Ints]]:
    """The classes, and a matrix for each pair of maps.

    `out` gets, for each pixel that all classify, how many maps give its commonest class.
    """
    classes = sorted(
        {name for layer in layers for name in layer.classes} - {""},
        key=lambda n: n.zfill(9) if n.isdigit() else n,
    )
    numbers = {name: number for number, name in enumerate(classes)}
    tables = [
        np.array([numbers.get(n, NO_CLASS) for n in (*layer.classes, "")], np.int32)
        for layer in layers
    ]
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
