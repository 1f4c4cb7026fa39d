"""Decision values and one-vs-one votes, for one model or all the models of a path at once.

Samples go through one panel at a time: kernel values against a class's support vectors, then
their weighted sums, then votes. RBF models run in float32 first. A sample whose winner could
change within the rounding error is done again in float64, so labels are those of float64.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tuner.arrays import Array, Floats, Ints
from tuner.compiled import ZERO, compiled, inlined, merged
from tuner.models.svm import simd
from tuner.models.svm.kernels import (
    DOUBLE_FLOOR,
    FAST_FLOOR,
    LINEAR,
    RBF,
    TILE,
    Kernel,
    aligned,
    fill_sums,
    finish,
    tile,
    tile_offsets,
)
from tuner.models.svm.simd import fma, item, load, splat, store, where_above
from tuner.workers import current_worker

UNSURE = -1
CHUNK = 16 * TILE  # support vectors whose kernel values stay in the fastest cache
# The relative error of a float32 sum of RBF values, measured at under 2^-21, with room to spare.
SINGLE_ERROR = 2.0**-19


class Tables(NamedTuple):
    """A machine in one precision. A linear one has a single span, of features, and no vectors."""

    kernel: Kernel
    vectors: Array
    centre: Floats
    starts: Ints
    coefficients: Array  # (model and other class, support vector)
    intercepts: Array  # (model, pair)
    error: float  # relative to the sums; 0 in float64
    slack: float  # absolute
    counting: Ints  # 0, 1, 2 …


class Buffers(NamedTuple):
    panel: Array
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
        totals = tile(False, coefficients, at, values, ZERO, depth)
        for r in range(TILE):
            here = to + (row + r) * lanes
            store(sums, here, load(sums, here, sums) + totals[r])


@merged
def _sum_classes(tables: Tables, buffers: Buffers) -> None:
    sums, lanes = buffers.sums, simd.lanes_of(buffers.sums)
    for t in range(0, sums.size, lanes):
        store(sums, t, splat(0, sums))
    if tables.kernel.kind == LINEAR:
        _accumulate(tables, ZERO, len(tables.centre), buffers.panel, sums, ZERO)
        return
    for a in range(len(tables.starts) - 1):
        for first in range(tables.starts[a], tables.starts[a + 1], CHUNK):
            count = min(CHUNK, tables.starts[a + 1] - first)
            chosen, span = tables.counting[first:], (ZERO, lanes)
            values = buffers.values
            fill_sums(
                tables.kernel, tables.vectors, chosen, count, buffers.panel, span, values, ZERO
            )
            finish(
                tables.kernel,
                FAST_FLOOR if tables.error else DOUBLE_FLOOR,
                values,
                ZERO,
                count * lanes,
                values,
                ZERO,
            )
            _accumulate(tables, first, count, buffers.values, sums, a * sums.shape[1] * lanes)


@inlined
def _vote(tables: Tables, buffers: Buffers, model: int, decisions: Floats, row: int) -> Any:
    """Each lane's winning class, or UNSURE. A tie goes to the first class, as in libsvm."""
    sums, votes, lanes = buffers.sums, buffers.votes, simd.lanes_of(buffers.sums)
    k, pairs = votes.shape[1], tables.intercepts.shape[1]
    for t in range(0, votes.size, lanes):
        store(votes, t, splat(0, votes))
    pair = 0
    for a in range(k):
        for b in range(a + 1, k):
            if tables.kernel.kind == LINEAR:
                ours, theirs = load(sums, (model * pairs + pair) * lanes, sums), splat(0, sums)
            else:
                ours = load(sums, (a * sums.shape[1] + model * (k - 1) + b - 1) * lanes, sums)
                theirs = load(sums, (b * sums.shape[1] + model * (k - 1) + a) * lanes, sums)
            intercept = item(tables.intercepts, model * pairs + pair)
            value = ours + theirs + intercept
            if len(decisions):
                store(decisions, pair * decisions.shape[1] + row, value)
            # In an RBF model `ours` is positive and `theirs` negative.
            margin = fma(ours - theirs + abs(intercept), tables.error, splat(tables.slack, sums))
            first, second = where_above(value, margin, 1, 0), where_above(value, 0 - margin, 0, 1)
            store(votes, a * lanes, load(votes, a * lanes, votes) + first)
            store(votes, b * lanes, load(votes, b * lanes, votes) + second)
            store(votes, (k + a) * lanes, load(votes, (k + a) * lanes, votes) + second)
            store(votes, (k + b) * lanes, load(votes, (k + b) * lanes, votes) + first)
            pair += 1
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
    """Fill labels (model, sample) and, unless it is empty, decisions (pair, padded sample)."""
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


@dataclass(frozen=True)
class Machine:
    """One or more SVMs that share a kernel and support vectors, which are sorted by class."""

    kernel: Kernel
    vectors: Floats
    sizes: Ints  # support vectors of each class
    coefficients: Floats  # (model, other class, support vector), as libsvm's
    intercepts: Floats  # (model, pair)
    signed: bool = True  # whether a coefficient has its class's sign, as float32's margin assumes

    def alone(self, model: int) -> tuple["Machine", Ints]:
        """One of the models, and which of the support vectors are its own."""
        own = np.flatnonzero(self.coefficients[model].any(axis=0))
        sizes = np.diff(np.searchsorted(own, np.cumsum([0, *self.sizes])))
        coefficients, intercepts = self.coefficients[[model]], self.intercepts[[model]]
        return Machine(
            self.kernel, self.vectors[own], sizes, coefficients[..., own], intercepts
        ), own

    @cached_property
    def weights(self) -> Floats:
        """(model, pair, feature): what a linear model collapses to."""
        ends = np.cumsum(self.sizes)
        spans = [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]
        sums = [np.einsum("mos,sf->mof", self.coefficients[..., s], self.vectors[s]) for s in spans]
        pairs = combinations(range(len(sums)), 2)
        return np.stack([sums[a][:, b - 1] + sums[b][:, a] for a, b in pairs], axis=1)

    def _tables(self, dtype: type) -> Tables:
        single = dtype is np.float32
        coefficients = self.weights if self.kernel.kind == LINEAR else self.coefficients
        coefficients = coefficients.reshape(-1, coefficients.shape[-1])
        centre = self.vectors.mean(axis=0) if single else np.zeros(self.vectors.shape[1])
        vectors = self.vectors - centre
        error = slack = 0.0
        if single:
            # Rounding a coordinate to float32 moves the exponent too.
            error = SINGLE_ERROR * (1 + np.sqrt(self.kernel.gamma) * np.abs(vectors).max() / 4)
            slack = 2.0**FAST_FLOOR * np.abs(coefficients).sum()
        return Tables(
            self.kernel,
            np.ascontiguousarray(vectors, dtype),
            centre,
            np.concatenate([[0], np.cumsum(self.sizes)]),
            np.array(coefficients, dtype, order="C"),
            np.array(self.intercepts, dtype, order="C"),
            float(error),
            float(slack),
            np.arange(max(coefficients.shape)),
        )

    @cached_property
    def _single(self) -> Tables:
        return self._tables(np.float32)

    @cached_property
    def _double(self) -> Tables:
        return self._tables(np.float64)

    def _run(self, tables: Tables, x: Floats, decisions: Floats | None = None) -> Ints:
        dtype, k = tables.vectors.dtype, len(self.sizes)
        lanes, outputs = simd.BYTES // dtype.itemsize, len(tables.coefficients)
        buffers = Buffers(
            aligned((x.shape[1] * lanes,), dtype),
            aligned((CHUNK * lanes,), dtype),
            aligned(
                (1 if self.kernel.kind == LINEAR else k, outputs + -outputs % TILE, lanes), dtype
            ),
            aligned((2, k, lanes), dtype),
        )
        buffers.panel[:] = 0
        labels = np.empty((len(self.intercepts), len(x)), np.int64)
        worker = current_worker()
        decisions = np.empty((0, 0)) if decisions is None else decisions
        _predict(tables, np.ascontiguousarray(x, float), buffers, worker.stop, labels, decisions)
        worker.check()
        return labels

    def predict(self, x: Floats) -> Ints:
        """(model, sample): the class codes for finite samples."""
        if self.kernel.kind != RBF or not self.signed:
            return self._run(self._double, x)
        labels = self._run(self._single, x)
        unsure = np.flatnonzero((labels == UNSURE).any(axis=0))
        if len(unsure):
            labels[:, unsure] = self._run(self._double, x[unsure])
        return labels

    def decide(self, x: Floats) -> Floats:
        """(sample, pair): a single model's decision values, positive for a pair's first class."""
        decisions = np.empty((self.intercepts.shape[1], len(x) + -len(x) % simd.LANES))
        self._run(self._double, x, decisions)
        return decisions[:, : len(x)].T
