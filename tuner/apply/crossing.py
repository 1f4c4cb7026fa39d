"""Maps set against each other, pixel by pixel."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from tuner._common.errors import InputError
from tuner._common.progress import Watch, watched
from tuner.apply.map_layers import ClassLayer, numbered
from tuner.geo.io.writing import Output, check_rasters, writing
from tuner.geo.maps.classmap import NO_CLASS
from tuner.geo.maps.palette import Swatch
from tuner.records.findings import (
    Agreement,
)
from tuner.stats.accuracy import error_matrix, kappa, overall_accuracy

DISAGREE, AGREE = np.array([202, 58, 44]), np.array([214, 226, 236])


def _palette(maps: int) -> list[Swatch]:
    names = ["none agree", *(f"{n} of {maps} agree" for n in range(2, maps)), "all agree"]
    colours = np.linspace(DISAGREE, AGREE, maps).astype(np.uint8)
    return [Swatch(n + 1, names[n], "#" + colours[n].tobytes().hex()) for n in range(maps)]


def agreements(
    layers: dict[str, ClassLayer], out: Path | None, inputs: Sequence[Path], watch: Watch
) -> list[Agreement]:
    """Each pair of maps, pixel by pixel.

    `out` gets, for each pixel that all classify, how many maps give its commonest class.
    """
    sources = [layer.source for layer in layers.values()]
    classes, tables = numbered([layer.classes for layer in layers.values()])
    grid, pairs = sources[0].grid, list(combinations(range(len(layers)), 2))
    matrices = [np.zeros((len(classes), len(classes)), np.int64) for _ in pairs]
    areas = [np.zeros(matrix.shape) for matrix in matrices]
    outputs = [Output(out, ["agreement"], _palette(len(layers)))] if out else []
    check_rasters(outputs, inputs)
    with writing(grid, outputs) as drafts:
        for strip in watched(grid.strips(), len(grid.strips()), "comparing", watch):
            maps = np.stack(
                [t[source.read(strip)] for t, source in zip(tables, sources, strict=True)]
            )
            votes, given = np.ones(maps.shape, np.uint8), maps != NO_CLASS
            for matrix, area, (a, b) in zip(matrices, areas, pairs, strict=True):
                both = given[a] & given[b]
                crossed = maps[b][both], maps[a][both], len(classes)
                matrix += error_matrix(*crossed)
                if not grid.has_equal_areas:
                    sizes = grid.areas(np.flatnonzero(both) + strip.row_off * strip.width)
                    area += error_matrix(*crossed, sizes)
                votes[a] += maps[a] == maps[b]
            for draft in drafts:
                draft.write(votes.max(axis=0) * given.all(axis=0), strip)
    found = []
    for (first, second), matrix, area in zip(combinations(layers, 2), matrices, areas, strict=True):
        area = matrix * grid.areas(np.zeros(1, np.int64)) if grid.has_equal_areas else area
        if not matrix.any():
            raise InputError(f"{first} and {second} have no classified pixel in common.")
        figures = int(matrix.sum()), overall_accuracy(matrix), kappa(matrix)
        cells = matrix.tolist(), (area / grid.area_unit[1]).tolist()
        found.append(Agreement(first, second, *figures, classes, *cells))
    return found
