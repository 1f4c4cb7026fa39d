"""Local kernel models, for samples that are too many for one.

The samples are divided into k-means cells. Each cell's model trains on the cell's own samples and
on those just beyond its border, and answers for the samples that are nearest to its centre. So the
work grows in proportion to the samples, and not with their square.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.svm.machine import Machine

CORE, BORDER = 3000, 2000  # samples of a cell on average, and the most from beyond it
LARGEST = 3 * CORE
ROUNDS, DRAWN = 8, 60  # of k-means, and the samples for each cell on which it runs
AT_ONCE = 2**16  # distances, which stay in cache
ABSENT = 2.0  # the decision against a class that a cell lacks: twice the margin


def _distances(centres: Floats, x: Floats) -> Iterator[Floats]:
    """In blocks of (sample, centre): half the squared distance, less a constant for each sample."""
    halves = np.square(centres).sum(axis=1) / 2
    for part in np.array_split(x, 1 + len(x) * len(centres) // AT_ONCE):
        block = part @ centres.T
        yield np.subtract(halves, block, out=block)


def nearest(centres: Floats, x: Floats) -> Ints:
    return np.concatenate([block.argmin(axis=1) for block in _distances(centres, x)])


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.cumsum(np.bincount(cells, minlength=count))[:-1])


def _centres(x: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Starting from random samples puts more centres where samples are dense, for even cells."""
    drawn = x[rng.permutation(len(x))[: DRAWN * count]]
    centres = np.unique(drawn[:count], axis=0)
    for _ in range(ROUNDS):
        members = _by_cell(nearest(centres, drawn), len(centres))
        centres = np.array([drawn[rows].mean(axis=0) for rows in members if len(rows)])
    return centres


def divided(x: Floats, seed: int) -> tuple[Floats, list[Ints]]:
    """The centres, and the rows that each cell's model trains on."""
    rng = np.random.default_rng(seed)
    centres = _centres(x, max(2, len(x) // CORE), rng)
    parts = [
        _centres(x[rows], len(rows) // CORE, rng) if len(rows) > LARGEST else centre[None]
        for centre, rows in zip(centres, _by_cell(nearest(centres, x), len(centres)), strict=True)
    ]
    centres, ranks, gaps = np.vstack(parts), [], []
    for block in _distances(centres, x):
        rows, first = np.arange(len(block)), block.argmin(axis=1)
        least, block[rows, first] = block[rows, first], np.inf
        ranks.append([first, second := block.argmin(axis=1)])
        gaps.append(block[rows, second] - least)
    (first, second), gap = np.hstack(ranks), np.concatenate(gaps)
    cores, borders = _by_cell(first, len(centres)), _by_cell(second, len(centres))
    members = [
        np.union1d(rng.permutation(core)[: 2 * LARGEST], near[np.argsort(gap[near])[:BORDER]])
        for core, near in zip(cores, borders, strict=True)
    ]
    used = [len(core) > 0 for core in cores]
    return centres[used], [rows for rows, kept in zip(members, used, strict=True) if kept]


class Cell(NamedTuple):
    codes: Ints  # the classes that it has; for a quantity, the two of its machine
    machine: Machine | None  # None if it has only one


@dataclass(frozen=True)
class Cells:
    """It answers as a single Machine does."""

    centres: Floats
    cells: Sequence[Cell]
    classes: int

    def _routed(self, x: Floats, out: Array, answer: Callable[[Cell, Floats], Array]) -> Array:
        members = _by_cell(nearest(self.centres, x), len(self.cells))
        for cell, rows in zip(self.cells, members, strict=True):
            if len(rows):
                out[rows] = answer(cell, x[rows])
        return out

    def predict(self, x: Floats) -> Ints:
        def codes(cell: Cell, rows: Floats) -> Ints:
            return cell.codes[cell.machine.predict(rows)[0]] if cell.machine else cell.codes

        return self._routed(x, np.empty(len(x), np.int64), codes)[None]

    def decide(self, x: Floats) -> Floats:
        first, second = np.triu_indices(self.classes, 1)

        def decisions(cell: Cell, rows: Floats) -> Floats:
            has = np.isin(np.arange(self.classes), cell.codes).astype(float)
            found = np.tile(ABSENT * (has[first] - has[second]), (len(rows), 1))
            if cell.machine:
                found[:, has[first] * has[second] > 0] = cell.machine.decide(rows)
            return found

        return self._routed(x, np.empty((len(x), len(first))), decisions)

    def leads(self, x: Floats) -> Floats:
        def leads(cell: Cell, rows: Floats) -> Floats:
            found = cell.machine.leads(rows).T if cell.machine else np.full((len(rows), 1), ABSENT)
            every = np.repeat(np.minimum(found.min(axis=1), 0)[:, None] - ABSENT, self.classes, 1)
            every[:, cell.codes] = found
            return every

        return self._routed(x, np.empty((len(x), self.classes)), leads).T
