"""Seeded simulations of the intervals and tests that serve any metric."""

import numpy as np
import pytest

from tuner.stats import chances
from tuner.stats.errors import assess_errors
from tuner.stats.paired import JACKKNIFE_BLOCKS, blocks_of, paired_test, pseudo_values

DRAWS = 400


def grouped(rng, count, size):
    """Groups of uneven sizes, and a draw of errors with variance 1 of which they share half."""
    groups = np.repeat(np.arange(count), rng.integers(1, size + 1, count))
    return groups, lambda: (rng.normal(size=count)[groups] + rng.normal(size=len(groups))) / 2**0.5


@pytest.mark.parametrize(("count", "size"), [(30, 1), (300, 1), (25, 20)])
def test_the_interval_of_the_rmse_covers_it(count, size):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        groups, errors = grouped(rng, count, size)
        low, high = assess_errors(0 * groups, errors(), groups, None).interval
        covered += low < 1 < high
    assert 0.92 <= covered / DRAWS <= 0.98


def p_of_the_areas(rng, by_group, worse):
    groups, noise = grouped(rng, 60, 10)
    y = (rng.random(60) < 0.3)[groups]
    blocks = blocks_of(groups if by_group else None, len(y), JACKKNIFE_BLOCKS)
    # The scales differ, so only the areas are alike, and not the scores.
    first, second = y + noise(), 100 * (y * (1 - worse) + noise())
    a, b = (
        pseudo_values(
            lambda rows, s=s: chances.roc_auc(y[rows], s[rows], np.ones(rows.sum())), blocks
        )
        for s in (first, second)
    )
    return paired_test(a - b, 0, first, "jackknife").p_value


def test_the_jackknife_test_keeps_its_level_only_on_whole_groups_and_has_power():
    def share(draws, *manner):
        rng = np.random.default_rng(0)
        return np.mean([p_of_the_areas(rng, *manner) < 0.05 for _ in range(draws)])

    assert share(DRAWS, True, 0) <= 0.07
    assert share(100, False, 0) > 0.15
    assert share(50, True, 1) > 0.6
