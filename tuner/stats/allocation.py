"""Sharing a sample out among classes."""

import numpy as np

from tuner._common.arrays import Floats, Ints


def apportion(sizes: Floats | Ints, total: int, least: Ints | int, most: Ints) -> Ints:
    """Whole shares of `total` in proportion to `sizes`, each between `least` and `most`."""
    least, low, high = np.minimum(least, most), 0.0, float((most / sizes).max())
    for _ in range(100):  # the rate at which the bounded shares add up
        rate = (low + high) / 2
        short = np.clip(rate * sizes, least, most).sum() < total
        low, high = (rate, high) if short else (low, rate)
    exact = np.clip(high * sizes, least, most).round(6)
    shares: Ints = exact.astype(np.int64)
    spare = max(0, min(total, int(most.sum())) - int(shares.sum()))
    shares[np.argsort(shares - exact, kind="stable")[:spare]] += 1
    return shares


def sampling_weights(counts: Ints, codes: Ints) -> Floats | None:
    """How many of its class's `counts` each drawn sample stands for.

    None if the classes were drawn in their proportions, as nearly as whole numbers allow.
    """
    drawn = np.bincount(codes, minlength=len(counts))
    if (np.abs(drawn - counts * len(codes) / counts.sum()) < 1).all():
        return None
    weights: Floats = counts[codes] / drawn[codes]
    return weights


def lowest_keys(keys: Floats, codes: Ints, quotas: Ints) -> Ints:
    """The places of each class's lowest keys."""
    order = np.lexsort((keys, codes))
    ranks = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return np.sort(order[ranks < quotas[codes[order]]])
