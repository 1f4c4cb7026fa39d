"""The loops that make class probabilities of pairwise decisions, as `calibration.py` sets out.

With Q the matrix of Wu, Lin and Weng's problem, p is proportional to the solution of
(Q + 11ᵀ) p = 1. That matrix is positive definite, so L D Lᵀ needs no pivots, and a vector of
samples is solved at once. Arrays are (class or pair, sample).
"""

import math
from functools import cache

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.compiled import announced_compiling, compiled, inlined
from tuner.models.svm import simd
from tuner.models.svm.simd import fma, load, maximum, minimum, splat, store

SUREST = 1e-7  # keeps the coupling solvable
FARTHEST = math.log2(1 / SUREST - 1)  # the odds of that, in octaves
OCTAVES, UNIT = -1 / math.log(2), 2.0**-simd.HEADROOM
CLEAR_LEAD = 1 + 1e-5  # which survives rounding to float32
LANES = simd.BYTES // 8


@inlined
def _fill_system(decisions: Floats, sigmoids: Floats, first: int, system: Floats) -> None:
    """The lower triangle of Q + 11ᵀ, and below it the right-hand side."""
    k, pair, one = system.shape[1], 0, splat(1, system)
    for a in range(k):
        store(system, (a * k + a) * LANES, one)
        store(system, (k * k + a) * LANES, one)
    for a in range(k):
        for b in range(a + 1, k):
            value = load(decisions, pair * decisions.shape[1] + first, system)
            against = fma(value, sigmoids[0, pair], splat(sigmoids[1, pair], system)) * OCTAVES
            odds = simd.exp2(minimum(maximum(against, -FARTHEST), FARTHEST)) * UNIT
            wins = 1 / (1 + odds)
            loses, ours, theirs = odds * wins, (a * k + a) * LANES, (b * k + b) * LANES
            store(system, (b * k + a) * LANES, 1 - wins * loses)
            store(system, ours, fma(loses, loses, load(system, ours, system)))
            store(system, theirs, fma(wins, wins, load(system, theirs, system)))
            pair += 1


@inlined
def _solve(system: Floats, row: Floats) -> None:
    """In place: L takes the lower triangle's place, and the solution the right-hand side's."""
    k = system.shape[1]
    for a in range(k):
        for c in range(a):  # minus row a of L D
            pivot = load(system, (c * k + c) * LANES, system)
            store(row, c * LANES, 0 - pivot * load(system, (a * k + c) * LANES, system))
        scale = splat(1, system)
        for b in range(a, k + 1):
            rest = load(system, (b * k + a) * LANES, system)
            for c in range(a):
                entry = load(system, (b * k + c) * LANES, system)
                rest = fma(entry, load(row, c * LANES, row), rest)
            store(system, (b * k + a) * LANES, rest * scale)
            if b == a:
                scale = 1 / rest
    for a in range(k - 2, -1, -1):
        rest = load(system, (k * k + a) * LANES, system)
        for b in range(a + 1, k):
            known = load(system, (k * k + b) * LANES, system)
            rest = rest - known * load(system, (b * k + a) * LANES, system)
        store(system, (k * k + a) * LANES, rest)


@compiled
def _couple(decisions: Floats, sigmoids: Floats, system: Floats, row: Floats, out: Floats) -> None:
    k, count = out.shape
    for first in range(0, count, LANES):
        _fill_system(decisions, sigmoids, first, system)
        _solve(system, row)
        total = splat(0, out)
        for a in range(k):
            total = total + maximum(load(system, (k * k + a) * LANES, out), 0)
        share = 1 / total
        for a in range(k):
            chance = maximum(load(system, (k * k + a) * LANES, out), 0) * share
            store(out, a * count + first, chance)


@compiled
def _lead(chances: Floats, votes: Ints) -> None:
    k = len(chances)
    for sample, vote in enumerate(votes):
        # The level rises to the mean of the vote's class and those that are above the level.
        level = own = chances[vote, sample]
        while True:
            total, count = own, 1
            for a in range(k):
                if chances[a, sample] > level:
                    total, count = total + chances[a, sample], count + 1
            if not total / count > level:
                break
            level = total / count
        total = 0.0
        for a in range(k):
            chances[a, sample] = CLEAR_LEAD * level if a == vote else min(chances[a, sample], level)
            total += chances[a, sample]
        for a in range(k):
            chances[a, sample] *= 1 / total


@cache
def prepare_coupling() -> None:
    with announced_compiling("the probabilities"):
        led_by(coupled(np.zeros((1, 1)), np.zeros((2, 1)), 2), np.zeros(1, np.int64))


def coupled(decisions: Floats, sigmoids: Floats, classes: int) -> Floats:
    """(sample, class) from (sample, pair), and (slope and offset, pair)."""
    count, pairs = len(decisions), classes * (classes - 1) // 2
    planes = np.empty((pairs, simd.padded(count)))
    planes[:, :count], planes[:, count:] = decisions.T, 0
    sigmoids = np.array(sigmoids, float, order="C").reshape(2, pairs)  # the loop trusts the shape
    system, row = np.empty((classes + 1, classes, LANES)), np.empty((classes, LANES))
    _couple(planes, sigmoids, system, row, out := np.empty((classes, planes.shape[1])))
    return out[:, :count].T


def led_by(chances: Floats, votes: Ints) -> Floats:
    """The nearest probabilities, (sample, class), in which each sample's vote is the likeliest.

    The vote's class and those above it share their sum equally.
    """
    _lead(led := np.array(chances.T, float, order="C"), np.array(votes, np.int64))
    return led.T
