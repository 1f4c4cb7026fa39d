"""The dual of the C-SVC and ε-SVR problems (Chang and Lin, ACM TIST 2, 2011).

With y = +1 for the first class and −1 for the second, and β = y alpha:

    maximise  y·β − β·Kβ / 2    subject to  Σβ = 0  and  low ≤ β ≤ high,

where (low, high) is (0, C) for the first class and (−C, 0) for the second. The gradient
y − Kβ is called the residual. β is optimal when no variable that can rise has a larger residual
than one that can fall; the solver stops when that gap is under the tolerance, as libsvm does.

Each round picks a working set, optimises it as a dense float32 block, and then brings all
residuals up to date in float64. C is walked upwards, each solve starting from the last.

Regression is the same problem with y = target − ε for a variable that keeps to (0, C), and
y = target + ε for one that keeps to (−C, 0). Between rounds, a variable at 0 may change sides, so
a sample needs one variable where libsvm has two. Classes are the case of target 0 and ε = −1.
"""

from typing import Any, NamedTuple

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.compiled import compiled, internal, merged
from tuner.models.svm import rows, smo
from tuner.models.svm.block import COUNT, USUAL, Block, admit, clear
from tuner.models.svm.working_set import (
    FAR,
    Selection,
    Survey,
    Variables,
    change_sides,
    select,
    survey,
)

CONVERGED, CAPPED, STOPPED, CRAMPED = range(4)
NO_TUBE = -1.0  # the ε of classes
SWAMPED = 1e-13
ROUNDING = 1e-6  # relative, in the steps of a float32 block

# These steer the speed alone. They were measured on the benchmarks, and halving or doubling any
# of them costs about a tenth.
FEW_FREE = 400  # free variables that are always optimised together
MOST_QUOTA = 96  # violators taken in each direction, beside the free variables
SPARE = 588  # of a block's places, which hold two such quotas and some variables that are stale
ROUND_STEPS = 100  # a round ends after this many steps a variable


class Pace(NamedTuple):
    quota: int  # violators taken in each direction
    patience: int  # sweeps of small working sets before all free variables are taken together
    round_gain: float  # a round ends when its gap has shrunk to this share
    stretch: float  # of the steps, when the free variables are taken together


# In regression far more variables are free, and they are more closely coupled. Classes gain
# nothing from longer steps, and lose the exact intercept that decides labels at a huge gamma.
CLASS_PACE, TUBE_PACE = Pace(32, 2, 0.1, 1.0), Pace(48, 1, 0.25, 1.6)


class Classes(NamedTuple):
    starts: Ints  # one more than there are classes; each class is padded to whole vectors
    weights: Floats  # each sample's factor on C; 0 for padding
    targets: Floats


class Rules(NamedTuple):
    tolerance: float
    most_steps: int
    persist: bool  # go on with the other pairs after a solve that did not converge
    stop: Array  # another thread sets stop[0] to end the work


class Workspace(NamedTuple):
    cache: rows.Store
    variables: Variables
    chosen: Selection
    block: Block
    changes: Floats


class Solutions(NamedTuple):
    """The models of one path, laid out as in libsvm. The first axis is C."""

    coefficients: Floats  # (C, other class, sample)
    intercepts: Floats  # (C, pair)
    steps: Ints  # (C, pair)
    status: Ints  # (C, pair)


@internal
def _improve(
    work: Workspace, state: Survey, enough: float, most: int, stretch: float
) -> tuple[int, int]:
    """Optimise the block. Returns the steps, and how many samples and changes it has listed."""
    variables, block = work.variables, work.block
    count, middle = block.shape[COUNT], (state.top + state.bottom) / 2
    for c in range(count):
        t = block.samples[c]
        block.beta[c], block.residual[c] = variables.beta[t], variables.residual[t] - middle
        block.low[c], block.high[c] = variables.low[t], variables.high[t]
    steps, moved = smo.optimise(block, enough, min(most, ROUND_STEPS * count), stretch), 0
    for c in range(count):
        t = block.samples[c]
        if block.beta[c] != variables.beta[t]:
            work.chosen.samples[moved], work.changes[moved] = t, block.beta[c] - variables.beta[t]
            variables.beta[t] = block.beta[c]
            moved += 1
    return steps, moved


@merged
def _solve(
    work: Workspace, codes: Any, spans: Any, epsilon: float, rules: Rules
) -> tuple[int, int]:
    """Run rounds until the gap closes. Returns the status and the steps."""
    variables, samples = work.variables, work.chosen.samples
    total = rounds = 0
    places = len(work.block.samples)
    fits = spans[0][1] - spans[0][0] + spans[1][1] - spans[1][0] <= places
    many = places if fits else places - SPARE  # free variables that can be taken together
    pace = CLASS_PACE if epsilon == NO_TUBE else TUBE_PACE
    while not rules.stop[0]:
        if epsilon != NO_TUBE:
            change_sides(variables, epsilon)
        state = survey(variables, spans)
        if state.top - state.bottom < rules.tolerance:
            return CONVERGED, total
        # Many free variables mostly mean a large gamma and an easy problem, where small working
        # sets are cheapest. If those zigzag, the free variables are coupled and must move together.
        zigzag = rounds * pace.quota > pace.patience * state.free
        together = state.free <= (many if zigzag else FEW_FREE)
        if zigzag and not together and places == USUAL:
            return CRAMPED, total
        quota, stretch = places // 2 if zigzag else pace.quota, 1.0
        if together:
            quota, stretch = min(2 * pace.quota // 3 + state.free // 4, MOST_QUOTA), pace.stretch
        count = select(variables, spans, state, together, quota, work.chosen)
        admit(work.block, work.cache, codes, samples, count)
        enough = max(0.9 * rules.tolerance, pace.round_gain * (state.top - state.bottom))
        steps, moved = _improve(work, state, enough, rules.most_steps - total, stretch)
        total, rounds = total + steps, rounds + 1
        if moved == 0:  # out of steps, or out of precision
            return CAPPED, total
        for code in codes:
            rows.subtract_rows(work.cache, samples, work.changes, moved, code, variables.residual)
    return STOPPED, total


@internal
def _growth(
    variables: Variables, spans: Any, targets: Floats, epsilon: float, ratio: float
) -> float:
    """By how much to scale the last solution for a C that is `ratio` times larger."""
    beta, bound, support = variables.beta, 0, 0
    linear = quadratic = 0.0
    for start, stop in spans:
        for t in range(start, stop):
            y = targets[t] - (epsilon if beta[t] > 0 else -epsilon)
            support += beta[t] != 0
            bound += (beta[t] != 0) & (abs(beta[t]) == variables.high[t] - variables.low[t])
            linear += y * beta[t]
            quadratic += beta[t] * (y - variables.residual[t])
    # The objective is highest at linear / quadratic. But any factor under `ratio` frees the
    # variables at the bound, where most of them would have stayed.
    if bound > 0.7 * support or linear > ratio * quadratic:
        return ratio
    return linear / quadratic if support - bound > FEW_FREE and linear > 1.3 * quadratic else 1.0


@internal
def _start(
    variables: Variables, spans: Any, classes: Classes, last: Floats, now: Floats, growth: float
) -> None:
    """Go from the `last` C and ε to those of `now`, scaling the solution. 0 starts afresh."""
    beta, residual = variables.beta, variables.residual
    for side in range(2):
        for t in range(spans[side][0], spans[side][1]):
            sign = 1.0 - 2 * (side if growth == 0 else int(variables.low[t] < 0))
            limit, y = now[0] * classes.weights[t], classes.targets[t] - sign * now[1]
            if growth == 0:
                beta[t], residual[t] = 0, y
            elif growth == 1:
                residual[t] += sign * (last[1] - now[1])
            else:
                width = variables.high[t] - variables.low[t]
                full = (growth == now[0] / last[0]) & (abs(beta[t]) == width)
                beta[t] = sign * (limit if full else min(limit, abs(beta[t]) * growth))
                residual[t] = y - growth * (classes.targets[t] - sign * last[1] - residual[t])
            variables.low[t], variables.high[t] = min(sign * limit, 0.0), max(sign * limit, 0.0)


@internal
def _largest(beta: Floats, spans: Any) -> float:
    largest = 0.0
    for start, stop in spans:
        for t in range(start, stop):
            largest = max(largest, abs(beta[t]))
    return largest


@internal
def _intercept(variables: Variables, spans: Any, epsilon: float, largest: float) -> float:
    """The mean residual of the free variables, or the middle of the gap if there are none."""
    beta = variables.beta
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
            if epsilon != NO_TUBE and abs(beta[t]) <= near:  # it could also change sides
                top = max(top, residual - 2 * epsilon if falls else -FAR)
                bottom = min(bottom, residual + 2 * epsilon if rises else FAR)
    return total / free if free else (top + bottom) / 2


@compiled
def solve_pairs(
    classes: Classes, pairs: Ints, path: Floats, rules: Rules, work: Workspace, out: Solutions
) -> int:
    """Solve the `pairs` (number, first class, second class) for each (C, ε) of `path`.

    Where C falls, it starts afresh. Unless the rules persist, a solve that does not converge
    rules out its C and all larger ones. Returns how many pairs it has solved: it stops at one
    whose free variables need a larger block.
    """
    variables, starts, hopeless = work.variables, classes.starts, FAR
    for p in range(len(pairs)):
        pair, a, b = pairs[p, 0], pairs[p, 1], pairs[p, 2]
        spans = (starts[a], starts[a + 1]), (starts[b], starts[b + 1])
        clear(work.block)
        for span in spans:
            rows.forget(work.cache, span)
        largest = 0.0
        for c in range(len(path)):
            last, now = path[max(c - 1, 0)], path[c]
            if now[0] >= hopeless:
                continue
            ratio, growth = now[0] / last[0], 0.0
            if c and ratio >= 1:
                growth = _growth(variables, spans, classes.targets, last[1], ratio)
            while True:
                _start(variables, spans, classes, last, now, growth)
                status, steps = _solve(work, (a, b), spans, now[1], rules)
                if status == CRAMPED:
                    return p
                before, largest = largest, _largest(variables.beta, spans)
                intercept = _intercept(variables, spans, now[1], largest)
                # Classes of one size at a huge gamma leave an intercept near 10^-30, which decides
                # every label and which the rounding of a warm start would swamp. And once a tube
                # holds every sample, that rounding is all that is left of β.
                sound = abs(intercept) > SWAMPED and largest >= ROUNDING * before
                if growth == 0 or (growth == 1 and steps == 0) or sound:
                    break
                growth = 0.0
            out.status[c, pair], out.steps[c, pair] = status, steps
            out.intercepts[c, pair] = intercept
            for side in range(2):
                for t in range(spans[side][0], spans[side][1]):
                    out.coefficients[c, a if side else b - 1, t] = variables.beta[t]
            if status != CONVERGED and not rules.persist:
                hopeless = now[0]
    return len(pairs)
