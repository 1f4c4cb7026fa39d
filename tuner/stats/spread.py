"""Whether some methods score higher than others over repeated runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tuner._common.errors import InputError
from tuner.stats.mcnemar import holm

PERMUTATIONS = 9999


def rank_test(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p of Mann and Whitney's test, by permutation, since scores often tie."""
    from scipy.stats import permutation_test, rankdata

    ranks = np.split(rankdata([*a, *b]), [len(a)])
    test = permutation_test(
        ranks,
        lambda first, second, axis: first.sum(axis),
        n_resamples=PERMUTATIONS,
        vectorized=True,
        random_state=0,
    )
    return float(test.pvalue)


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


@dataclass(frozen=True)
class ZTest:
    statistic: float
    p_value: float


def z_test(a: float, a_error: float, b: float, b_error: float) -> ZTest:
    """Test whether two independent estimates differ. The p-value is two-sided.

    Labels of the same samples are not independent: use `mcnemar` for those.

    Args:
        a: The first estimate.
        a_error: Its standard error.
        b: The second estimate.
        b_error: Its standard error.
    """
    if not (min(a_error, b_error) >= 0 and math.isfinite(a + a_error + b + b_error)):
        raise InputError("A Z-test needs two finite estimates, and errors of 0 or more.")
    error = math.hypot(a_error, b_error)
    statistic = 0.0 if a == b else abs(a - b) / error if error else math.inf
    return ZTest(statistic, math.erfc(statistic / math.sqrt(2)))
