"""The dual of the C-SVC problem (Chang and Lin, ACM TIST 2, 2011), for every pair of classes.

With y = +1 for the first class and −1 for the second, and β = y alpha:

    maximise  y·β − β·Kβ / 2    subject to  Σβ = 0  and  low ≤ β ≤ high,

where (low, high) is (0, C) for the first class and (−C, 0) for the second. The gradient
y − Kβ is called the residual. β is optimal when no variable that can rise has a larger residual
than one that can fall; the solver stops when that gap is under the tolerance, as libsvm does.

Each round picks a working set, optimises it as a dense float32 block, and then brings all
residuals up to date in float64. C is walked upwards, each solve starting from the last.
"""

from typing import Any, NamedTuple

import numpy as np

from tuner.arrays import Array, Floats, Ints
from tuner.models.svm import rows, smo
from tuner.models.svm.compiled import compiled, inlined, internal
from tuner.models.svm.working_set import FAR, Selection, Survey, Variables, select, survey

CONVERGED, CAPPED, STOPPED = range(3)
ROUNDING = 1e-6  # relative, in the steps of a float32 block


class Classes(NamedTuple):
    starts: Ints  # one more than there are classes; each class is padded to whole vectors
    sizes: Ints
    weights: Floats  # each sample's factor on C; 0 for padding


class Rules(NamedTuple):
    tolerance: float
    most_steps: int
    persist: bool  # go on with the other pairs after a solve that did not converge
    stop: Array  # another thread sets stop[0] to end the work
    tune: Floats
    stats: Floats


class Workspace(NamedTuple):
    cache: rows.Store
    variables: Variables
    chosen: Selection
    block: smo.Block
    changes: Floats


class Solutions(NamedTuple):
    """The models of one path, laid out as in libsvm. The first axis is C."""

    coefficients: Floats  # (C, other class, sample)
    intercepts: Floats  # (C, pair)
    steps: Ints  # (C, pair)
    status: Ints  # (C, pair)


@internal
def _round(
    work: Workspace, spans: Any, state: Survey, quota: int, rules: Rules, most: int
) -> tuple[int, int]:
    """Optimise one working set. Returns the steps taken and the variables that moved."""
    variables, block, cache = work.variables, work.block, work.cache
    samples, place = work.chosen.samples, work.chosen.place
    keep_free = state.free <= rules.tune[0]
    split, count = select(variables, spans, state, keep_free, quota, work.chosen)
    middle = (state.top + state.bottom) / 2
    for c in range(count):
        t = samples[c]
        place[t] = c
        block.beta[c], block.residual[c] = variables.beta[t], variables.residual[t] - middle
        block.low[c], block.high[c] = variables.low[t], variables.high[t]
    parts = (np.int64(0), split), (split, count)
    for side in range(2):
        rows.gather(cache, samples, count, parts[side], spans[side], place, block.kernel)

    tolerance = max(0.9 * rules.tolerance, rules.tune[1] * (state.top - state.bottom))
    steps = smo.optimise(block, count, tolerance, min(most, int(rules.tune[5]) * count))

    moved = 0
    for c in range(count):
        t = samples[c]
        place[t] = -1
        if block.beta[c] != variables.beta[t]:
            samples[moved], work.changes[moved] = t, block.beta[c] - variables.beta[t]
            variables.beta[t] = block.beta[c]
            moved += 1
    for span in spans:
        rows.subtract_rows(cache, samples, work.changes, moved, span, variables.residual)
    n = spans[0][1] - spans[0][0] + spans[1][1] - spans[1][0]
    rules.stats[0] += 1
    rules.stats[1] += steps
    rules.stats[2] += steps * count
    rules.stats[3] += count * count
    rules.stats[4] += moved * n
    rules.stats[5] += n
    return steps, moved


@internal
def _solve(work: Workspace, spans: Any, rules: Rules) -> tuple[int, int]:
    """Run rounds until the gap closes. Returns the status and the steps."""
    total, quota = 0, int(rules.tune[2])
    while True:
        state = survey(work.variables, spans)
        if state.top - state.bottom < rules.tolerance:
            return CONVERGED, total
        if rules.stop[0]:
            return STOPPED, total
        if state.free > rules.tune[0]:
            quota = int(rules.tune[3])
        else:
            quota = int(min(rules.tune[2] + rules.tune[6] * state.free, 256))
        steps, moved = _round(work, spans, state, quota, rules, rules.most_steps - total)
        total += steps
        if moved == 0:  # out of steps, or out of precision
            return CAPPED, total


@inlined
def _raise_bounds(
    variables: Variables, spans: Any, weights: Floats, c: float, ratio: float, rules: Rules
) -> None:
    """Start from the last solution, scaled up with C if most of it sat at the bound."""
    beta, residual = variables.beta, variables.residual
    bound = support = 0
    for start, stop in spans:
        for t in range(start, stop):
            support += beta[t] != 0
            bound += beta[t] != 0 and abs(beta[t]) == variables.high[t] - variables.low[t]
    scaled = bound > rules.tune[4] * support
    for side in range(2):
        y = 1.0 - 2 * side
        for t in range(spans[side][0], spans[side][1]):
            limit = c * weights[t]
            if scaled:
                full = abs(beta[t]) == variables.high[t] - variables.low[t]
                beta[t] = y * (limit if full else min(limit, abs(beta[t]) * ratio))
                residual[t] = y - ratio * (y - residual[t])
            variables.low[t], variables.high[t] = min(y * limit, 0.0), max(y * limit, 0.0)


@internal
def _intercept(variables: Variables, spans: Any) -> float:
    """The mean residual of the free variables, or the middle of the gap if there are none."""
    beta, largest = variables.beta, 0.0
    for start, stop in spans:
        for t in range(start, stop):
            largest = max(largest, abs(beta[t]))
    # A variable that only rounding keeps off its bound would move the intercept to one end.
    near, total, free, top, bottom = ROUNDING * largest, 0.0, 0, -FAR, FAR
    for start, stop in spans:
        for t in range(start, stop):
            rises, falls = beta[t] + near < variables.high[t], beta[t] - near > variables.low[t]
            residual = variables.residual[t]
            total += residual if rises & falls else 0.0
            free += rises & falls
            top = max(top, residual if rises else -FAR)
            bottom = min(bottom, residual if falls else FAR)
    return total / free if free else (top + bottom) / 2


@compiled
def solve_pairs(
    classes: Classes, pairs: Ints, path: Floats, rules: Rules, work: Workspace, out: Solutions
) -> None:
    """Solve the `pairs` (number, first class, second class) for each C of the rising `path`.

    Unless the rules persist, a solve that does not converge ends its C and all larger ones.
    """
    variables, starts, length = work.variables, classes.starts, len(path)
    for p in range(len(pairs)):
        pair, a, b = pairs[p, 0], pairs[p, 1], pairs[p, 2]
        spans = (starts[a], starts[a + 1]), (starts[b], starts[b + 1])
        for side in range(2):
            rows.forget(work.cache, rows.TOP, spans[side])
            for t in range(spans[side][0], spans[side][1]):
                variables.beta[t], variables.residual[t] = 0, 1 - 2 * side
        for c in range(length):
            ratio = path[c] / path[max(c - 1, 0)]
            _raise_bounds(variables, spans, classes.weights, path[c], ratio, rules)
            status, steps = _solve(work, spans, rules)
            out.status[c, pair], out.steps[c, pair] = status, steps
            out.intercepts[c, pair] = _intercept(variables, spans)
            for side in range(2):
                for t in range(spans[side][0], spans[side][1]):
                    out.coefficients[c, a if side else b - 1, t] = variables.beta[t]
            if status != CONVERGED and not rules.persist:
                length = c
                break
