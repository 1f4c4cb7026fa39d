"""Whether some methods score higher than others over repeated runs."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from tuner.stats.mcnemar import holm

PERMUTATIONS = 9999


def rank_test(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p of Mann and Whitney's test, by permutation, since scores often tie."""
    from scipy.stats import permutation_test, rankdata

    ranks = np.split(rankdata([*a, *b]), [len(a)])
    return float(
        permutation_test(
            ranks,
            lambda first, second, axis: first.sum(axis),
            n_resamples=PERMUTATIONS,
            vectorized=True,
            random_state=0,
        ).pvalue
    )


def against_the_leader(scores: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Each other method's p against the one with the highest mean.

    The leader is picked from the same scores, so Holm's correction covers all pairs. Two
    methods that never vary have no chance to test, and so no p.
    """
    leader = max(scores, key=lambda name: float(np.mean(scores[name])))
    pairs = list(combinations(scores, 2))
    adjusted = holm([rank_test(scores[a], scores[b]) for a, b in pairs])
    return {
        b if a == leader else a: p
        for (a, b), p in zip(pairs, adjusted, strict=True)
        if leader in (a, b) and len(set(scores[a])) + len(set(scores[b])) > 2
    }
