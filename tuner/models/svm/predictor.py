"""The loops that give decision values and one-vs-one votes, for all the models of a path at once.

Samples go through one panel at a time: kernel values against a class's support vectors, then
their weighted sums, then votes. Where the sums are only known to within an error, a sample whose
winner could change within it is marked UNSURE.
"""

from typing import Any, NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.compiled import ZERO, compiled, inlined, merged
from tuner.models.svm import simd
from tuner.models.svm.expansion import Terms, fill_terms
from tuner.models.svm.kernels import (
    DOUBLE_FLOOR,
    FAST_FLOOR,
    LINEAR,
    PRODUCTS,
    TILE,
    Kernel,
    aligned,
    fill_sums,
    finish,
    tile,
    tile_offsets,
)
from tuner.models.svm.simd import fma, item, load, splat, store, where_above
from tuner.parallel.workers import current_worker

UNSURE = -1
CHUNK = 16 * TILE  # support vectors whose kernel values stay in the fastest cache


class Tables(NamedTuple):
    """A machine in one precision. A linear one has weights for features and terms, no vectors."""

    kernel: Kernel
    vectors: Array  # if they have no features, a sample is its sums with them
    centre: Floats
    starts: Ints
    coefficients: Array  # (model and other class, support vector)
    intercepts: Array  # (model, pair)
    error: float  # relative to the sums; 0 in float64
    slack: Array  # (model and pair, a and b): an absolute error of a + b × the sample's growth
    terms: Terms
    counting: Ints  # 0, 1, 2 …


class Buffers(NamedTuple):
    panel: Array
    growth: Array
    values: Array
    sums: Array  # (class, model and other class, lane)
    votes: Array  # (wins or losses, class, lane)


@inlined
def _accumulate(
    tables: Tables, first: int, depth: int, values: Array, sums: Array, to: int
) -> None:
    """Add coefficients[:, first : first + depth] × values to the vectors from sums[to] on."""
    coefficients, lanes = tables.coefficients, simd.lanes_of(sums)
    outputs, stride = coefficients.shape
    for row in range(0, outputs, TILE):
        at = tile_offsets(tables.counting, row, outputs, stride)
        at = (
            at[0] + first, at[1] + first, at[2] + first, at[3] + first, at[4] + first, at[5] + first
        )  # fmt: skip
        totals = tile(PRODUCTS, coefficients, at, values, ZERO, depth)
        for r in range(TILE):
            here = to + (row + r) * lanes
            store(sums, here, load(sums, here, sums) + totals[r])


@merged
def _sum_classes(tables: Tables, buffers: Buffers) -> None:
    sums, lanes = buffers.sums, simd.lanes_of(buffers.sums)
    for t in range(0, sums.size, lanes):
        store(sums, t, splat(0, sums))
    if tables.kernel.kind == LINEAR:
        if tables.terms.order:
            fill_terms(tables.terms, len(tables.centre), buffers.panel, buffers.growth)
        _accumulate(tables, ZERO, tables.coefficients.shape[1], buffers.panel, sums, ZERO)
        return
    for a in range(len(tables.starts) - 1):
        for first in range(tables.starts[a], tables.starts[a + 1], CHUNK):
            count = min(CHUNK, tables.starts[a + 1] - first)
            chosen, span = tables.counting[first:], (ZERO, lanes)
            values, source, start = buffers.values, buffers.panel, first * lanes
            if tables.vectors.shape[1]:
                fill_sums(tables.kernel, tables.vectors, chosen, count, source, span, values, ZERO)
                source, start = values, ZERO
            floor = FAST_FLOOR if tables.error else DOUBLE_FLOOR
            finish(tables.kernel, floor, source, start, count * lanes, values, ZERO)
            _accumulate(tables, first, count, buffers.values, sums, a * sums.shape[1] * lanes)


@inlined
def _vote(tables: Tables, buffers: Buffers, model: int, decisions: Floats, row: int) -> Any:
    """Each lane's winning class, or UNSURE. A tie goes to the first class, as in libsvm."""
    sums, votes, lanes = buffers.sums, buffers.votes, simd.lanes_of(buffers.sums)
    k, pairs = votes.shape[1], tables.intercepts.shape[1]
    for t in range(0, votes.size, lanes):
        store(votes, t, splat(0, votes))
    pair, growth = 0, load(buffers.growth, 0, sums)
    for a in range(k):
        wins, losses = load(votes, a * lanes, votes), load(votes, (k + a) * lanes, votes)
        for b in range(a + 1, k):
            if tables.kernel.kind == LINEAR:
                ours, theirs = load(sums, (model * pairs + pair) * lanes, sums), splat(0, sums)
            else:
                ours = load(sums, (a * sums.shape[1] + model * (k - 1) + b - 1) * lanes, sums)
                theirs = load(sums, (b * sums.shape[1] + model * (k - 1) + a) * lanes, sums)
            intercept = item(tables.intercepts, model * pairs + pair)
            value = ours + theirs + intercept
            if len(decisions):
                store(decisions, (model * pairs + pair) * decisions.shape[1] + row, value)
            # In a radial model `ours` is positive and `theirs` negative.
            at = 2 * (model * pairs + pair)
            slack = fma(growth, item(tables.slack, at + 1), splat(item(tables.slack, at), sums))
            margin = fma(ours - theirs + abs(intercept), tables.error, slack)
            first, second = where_above(value, margin, 1, 0), where_above(value, 0 - margin, 0, 1)
            wins, losses = wins + first, losses + second
            store(votes, b * lanes, load(votes, b * lanes, votes) + second)
            store(votes, (k + b) * lanes, load(votes, (k + b) * lanes, votes) + first)
            pair += 1
        store(votes, a * lanes, wins)
        store(votes, (k + a) * lanes, losses)
    # A fraction that falls with the class breaks ties.
    winner, lead = splat(0, votes), splat(-1, votes)
    for a in range(k):
        sure = load(votes, a * lanes, votes) - a / k
        winner, lead = where_above(sure, lead, a, winner), simd.maximum(sure, lead)
    rivals = splat(0, votes)
    for a in range(k):
        possible = (k - 1) - load(votes, (k + a) * lanes, votes) - a / k
        rivals = rivals + where_above(possible, lead - 0.5 / k, 1, 0)
    return where_above(rivals, 1, UNSURE, winner)


@compiled
def _predict(
    tables: Tables, x: Floats, buffers: Buffers, stop: Array, labels: Ints, decisions: Floats
) -> None:
    """Fill labels (model, sample) and any decisions (model and pair, padded sample)."""
    panel, centre, lanes = buffers.panel, tables.centre, simd.lanes_of(buffers.panel)
    n, depth = x.shape
    for row in range(0, n, lanes):
        if stop[0]:
            return
        count = min(lanes, n - row)
        for lane in range(count):
            start = (row + lane) * depth
            for f in range(depth):
                panel[np.uint64(f * lanes + lane)] = item(x, start + f) - item(centre, f)
        _sum_classes(tables, buffers)
        for model in range(len(labels)):
            store(buffers.values, 0, _vote(tables, buffers, model, decisions, row))
            for lane in range(count):
                labels[model, row + lane] = buffers.values[lane]


def vote(tables: Tables, k: int, x: Floats, decisions: Floats | None = None) -> Ints:
    """(model, sample): the winners among `k` classes. Fills `decisions` if it is given."""
    dtype, (outputs, depth) = tables.coefficients.dtype, tables.coefficients.shape
    lanes, linear = simd.BYTES // dtype.itemsize, tables.kernel.kind == LINEAR
    buffers = Buffers(
        aligned(((depth if linear else x.shape[1]) * lanes,), dtype),
        np.zeros(lanes, dtype),
        aligned((CHUNK * lanes,), dtype),
        aligned((1 if linear else k, outputs + -outputs % TILE, lanes), dtype),
        aligned((2, k, lanes), dtype),
    )
    buffers.panel[:] = 0
    labels = np.empty((len(tables.intercepts), len(x)), np.int64)
    worker = current_worker()
    decisions = np.empty((0, 0)) if decisions is None else decisions
    _predict(tables, np.ascontiguousarray(x, float), buffers, worker.stop, labels, decisions)
    worker.check()
    return labels
