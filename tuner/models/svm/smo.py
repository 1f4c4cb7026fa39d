"""Sequential minimal optimisation on one small dense block of variables.

Each step moves weight from j to i. i has the largest residual among the variables that can rise,
and j gains most to second order (Fan, Chen and Lin, JMLR 6, 2005). The symbols are solver.py's.
"""

import numpy as np

from tuner._common.compiled import inlined, internal
from tuner.models.svm import simd
from tuner.models.svm.block import COUNT, STRIDE, Block
from tuner.models.svm.simd import LANES, fma, load, maximum, splat, store, tag

BARRED = -(2.0**120)  # added to a residual to take it out of a maximum
FLAT = 1e-12  # stands in for a curvature that is zero or negative, as in libsvm


@inlined
def _mark(block: Block, t: int) -> None:
    block.rising[t] = 0 if block.beta[t] < block.high[t] else BARRED
    block.falling[t] = 0 if block.beta[t] > block.low[t] else BARRED


@internal
def optimise(block: Block, tolerance: float, most: int, stretch: float) -> int:
    """Improve block.beta until the gap is under `tolerance`. Returns the steps, at most `most`.

    Each goes `stretch` times as far as is best for its pair alone, which gains if that is under 2.
    """
    kernel, diagonal, residual = block.kernel, block.diagonal, block.residual
    rising, falling, beta = block.rising, block.falling, block.beta
    count, stride = block.shape[COUNT], block.shape[STRIDE]
    for t in range(count):
        _mark(block, t)
    for t in range(count, simd.padded(count)):
        diagonal[t] = residual[t] = 0
        rising[t] = falling[t] = BARRED

    i = j = 0
    room = 2**12 if count <= 2**12 else 2**14  # a tag takes digits from what it is put in
    step = 0.0
    for steps in range(most):
        best = splat(BARRED, residual)
        for t in range(0, count, LANES):
            change = load(kernel, j * stride + t, best) - load(kernel, i * stride + t, best)
            moved = fma(change, step, load(residual, t, best))
            store(residual, t, moved)
            best = maximum(best, tag(moved + load(rising, t, best), t, room))
        i = simd.tag_of(simd.largest(best), room)

        top, k_ii = residual[i] + rising[i], diagonal[i]
        best = widest = splat(0, residual)
        for t in range(0, count, LANES):
            gap = maximum(top - load(residual, t, best) + load(falling, t, best), 0)
            curvature = fma(load(kernel, i * stride + t, best), -2, load(diagonal, t, best) + k_ii)
            widest = maximum(widest, gap)
            best = maximum(best, tag(gap * gap / maximum(curvature, FLAT), t, room))
        j = simd.tag_of(simd.largest(best), room)
        if not (simd.largest(widest) >= tolerance and top - residual[j] + falling[j] > 0):
            return steps

        bend = np.float64(k_ii) + np.float64(diagonal[j]) - 2 * np.float64(kernel[i * stride + j])
        up, down = block.high[i] - beta[i], beta[j] - block.low[j]
        step = min(stretch * (top - residual[j]) / max(bend, FLAT), min(up, down))
        beta[i] = block.high[i] if step == up else beta[i] + step
        beta[j] = block.low[j] if step == down else beta[j] - step
        _mark(block, i)
        _mark(block, j)
    return most
