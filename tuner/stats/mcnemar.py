"""McNemar's test of two classifiers on the same samples, and Holm's correction for many pairs.

Let d be, for each group, the samples that only a got right less those that only b did. If the
models are equally good, each d is as likely to have either sign. The exact test flips those
signs, and the chi-square is (Σd)² / Σd². With one sample a group, both are McNemar's own.
In a stratified sample, each sample counts with its weight, so that the test is on the whole map.

For another metric than accuracy, d is the group's share of the difference in that metric, by the
metric's slope at the mean of the two error matrices. Swapping a group's labels between the models
leaves that mean as it is and flips the sign of d, so the same test is still exact.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, starmap
from typing import Any

import numpy as np
from scipy.special import bdtr, chdtrc

from tuner._common.arrays import Floats
from tuner._common.errors import unknown
from tuner.stats.accuracy import METRICS, credits, error_matrix
from tuner.stats.labels import checked_weights, encode, group_codes

METHODS = ("exact", "chi2", "corrected")
ALPHA = 0.05
FEWEST_GROUPS = 6  # five that all agree give p = 1/16
MOST_ENUMERATED = 20
DRAWS, SIGNS_AT_ONCE = 99_999, 14


@dataclass(frozen=True)
class McNemar:
    only_a: int  # samples that a got right and b got wrong
    only_b: int
    lead: float  # of a: for accuracy only_a − only_b, with the samples' weights
    discordant_groups: int
    method: str
    statistic: float
    p_value: float


@dataclass(frozen=True)
class Comparison(McNemar):
    a: str
    b: str
    p_holm: float


def _signed_sums(values: Floats) -> Floats:
    """The sum for every choice of signs."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums


def sign_flips(differences: Floats) -> float:
    """The two-sided p of their sum, if each is as likely to have either sign."""
    observed = abs(differences.sum()) - 1e-12 * np.abs(differences).sum()  # a tie must count
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    if len(sizes) == 1:
        fewer = min((differences > 0).sum(), (differences < 0).sum())
        return min(1.0, 2 * float(bdtr(fewer, len(differences), 0.5)))
    if len(differences) <= MOST_ENUMERATED:
        return float((np.abs(_signed_sums(differences)) >= observed).mean())
    rng, sums = np.random.default_rng(0), np.zeros(DRAWS)
    common = counts > SIGNS_AT_ONCE
    for size, count in zip(sizes[common], counts[common], strict=True):
        sums += size * (2 * rng.binomial(count, 0.5, DRAWS) - count)
    rest = np.repeat(sizes[~common], counts[~common])
    for start in range(0, len(rest), SIGNS_AT_ONCE):
        sums += rng.choice(_signed_sums(rest[start : start + SIGNS_AT_ONCE]), DRAWS)
    return float(((np.abs(sums) >= observed).sum() + 1) / (DRAWS + 1))


def mcnemar(
    reference: Any,
    a: Any,
    b: Any,
    groups: Any = None,
    method: str = "exact",
    weights: Any = None,
    metric: str = "accuracy",
) -> McNemar:
    """Test whether two models are right equally often on the same samples.

    Args:
        reference: Each sample's true class.
        a: The first model's labels.
        b: The second model's labels.
        groups: An id for each sample, such as its polygon's, if samples are not independent.
        method: `"exact"`, `"chi2"`, or `"corrected"` for chi-square with the continuity correction.
        weights: The areas that the samples stand for, if those differ.
        metric: What is compared: `"accuracy"`, `"balanced_accuracy"`, `"f1_macro"` or `"kappa"`.

    Returns:
        A record of the two-sided `p_value`, the `statistic`, and in `only_a` and `only_b` the
        numbers of samples that only one model got right.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    classes, (truth, first, second) = encode(reference=reference, a=a, b=b)
    shares = checked_weights(weights, len(truth))
    shares, right_a, right_b = shares / shares.mean(), first == truth, second == truth
    matrices = [error_matrix(truth, guess, len(classes), shares) for guess in (first, second)]
    gain, cost = credits(metric, np.mean(matrices, axis=0))
    leads = gain[truth] * (right_a.astype(int) - right_b) - (cost[first] - cost[second])
    differences = np.bincount(group_codes(groups, len(truth)), leads * shares).astype(float)
    differences = differences[np.abs(differences) > 1e-9 * shares.min()]
    lead, statistic, p_value = float(differences.sum()), 0.0, 1.0
    if len(differences):
        excess = max(0, abs(lead) - (method == "corrected") * shares.min())
        statistic = float(excess**2 / (differences**2).sum())
        p_value = sign_flips(differences) if method == "exact" else float(chdtrc(1, statistic))
    only_a, only_b = int((right_a > right_b).sum()), int((right_b > right_a).sum())
    return McNemar(only_a, only_b, lead, len(differences), method, statistic, p_value)


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false finding stays at the nominal level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return [float(p) for p in adjusted]


def compare_all(
    reference: Any,
    models: Mapping[str, Any],
    groups: Any = None,
    method: str = "exact",
    weights: Any = None,
    metric: str = "accuracy",
) -> list[Comparison]:
    """McNemar's test for every pair of models, in their order."""

    def test(a: str, b: str) -> McNemar:
        return mcnemar(reference, models[a], models[b], groups, method, weights, metric)

    return all_pairs(models, test)


def all_pairs(names: Iterable[str], test: Callable[[str, str], McNemar]) -> list[Comparison]:
    pairs = list(combinations(names, 2))
    tests = list(starmap(test, pairs))
    adjusted = holm([test.p_value for test in tests])
    return [
        Comparison(**asdict(found), a=a, b=b, p_holm=p)
        for (a, b), found, p in zip(pairs, tests, adjusted, strict=True)
    ]


def p_text(p: float) -> str:
    """A p-value in a sentence, never rounded across the significance level."""
    digits = next(d for d in range(2, 18) if (float(f"{p:.{d}g}") < ALPHA) == (p < ALPHA))
    return f"p = {p:.{digits}g}" if p > 0 else "p < 1e-300"
