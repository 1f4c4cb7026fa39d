"""Filling and smoothing series along their first axis. NaN marks a gap; days are in order."""

import numpy as np

from tuner._common.arrays import Floats, Ints


def interpolate(values: Floats, days: Ints) -> Floats:
    """Gaps get the line between the observations around them, or at an end the nearest one."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    filled, since = values.copy(), np.zeros(values.shape, np.float32)
    for t in range(1, len(days)):  # the last observation, and the days since
        np.copyto(filled[t], filled[t - 1], where=gaps[t])
        since[t] = gaps[t] * (since[t - 1] + float(days[t] - days[t - 1]))
    coming, until = values[-1].copy(), np.zeros(values.shape[1:])
    for t in range(len(days) - 2, -1, -1):
        np.copyto(coming, values[t], where=~gaps[t])
        until = gaps[t] * (until + float(days[t + 1] - days[t]))
        line = filled[t] + (coming - filled[t]) * (since[t] / np.maximum(since[t] + until, 1))
        filled[t] = np.where(np.isnan(line), np.fmax(filled[t], coming), line)
    return filled


def whittaker(values: Floats, days: Ints, smoothing: float) -> Floats:
    """The z that minimises Σ (y − z)² over the observations + smoothing × Σ (z″)² (Eilers 2003).

    z″ is the second divided difference, with the median interval as the unit of time. Observations
    of one day share a value.
    """
    nodes, first, node = np.unique(days, return_index=True, return_inverse=True)
    if (n := len(nodes)) < 3:
        return interpolate(values, days)
    steps = np.diff(nodes) / np.median(np.diff(nodes))
    slopes = np.diff(np.eye(n), axis=0) / steps[:, None]
    bends = 2 * np.diff(slopes, axis=0) / (steps[1:] + steps[:-1])[:, None]
    penalty = np.pad(smoothing * bends.T @ bends, (0, 2))
    weights = np.add.reduceat(~np.isnan(values), first, dtype=np.float64)
    sums = np.add.reduceat(np.nan_to_num(values), first)
    # One day cannot fix a slope, so its value holds throughout.
    if (few := np.count_nonzero(weights, axis=0) < 2).any():
        with np.errstate(invalid="ignore"):
            sums[:, few] = sums[:, few].sum(axis=0) / weights[:, few].sum(axis=0)
        weights[:, few] = 1

    # L D Lᵀ of the five-diagonal system. The two spare rows are the zeros beyond either end.
    d, near, far, z = np.zeros((4, n + 2, *values.shape[1:]))
    for t in range(n):
        d[t] = weights[t] + penalty[t, t] - near[t - 1] ** 2 * d[t - 1] - far[t - 2] ** 2 * d[t - 2]
        near[t] = (penalty[t, t + 1] - d[t - 1] * near[t - 1] * far[t - 1]) / d[t]
        far[t] = penalty[t, t + 2] / d[t]
        z[t] = sums[t] - near[t - 1] * z[t - 1] - far[t - 2] * z[t - 2]
    for t in range(n - 1, -1, -1):
        z[t] = z[t] / d[t] - near[t] * z[t + 1] - far[t] * z[t + 2]
    smooth: Floats = z[node]
    return smooth
