"""The rules behind "holds", in simulated worlds where a claim is barely false, or plainly true."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW

from experiments.claims.training_size import curvature
from experiments.verdicts import SLIGHT, alike, beats, mean_of, share_of

WORLDS = 1000


def rates(judge):
    rng = np.random.default_rng(0)
    verdicts = [judge(rng) for _ in range(WORLDS)]
    return {kind: verdicts.count(kind) / WORLDS for kind in (True, False)}


def test_intervals_are_students_and_welchs():
    a, b = np.random.default_rng(0).normal(size=(2, 9)) * [[1], [3]]
    assert mean_of(a).bounds() == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b[:5], equal_var=False).confidence_interval()
    assert (mean_of(a) - mean_of(b[:5])).bounds() == pytest.approx(welch)


def test_sameness_is_two_one_sided_tests():
    samples = np.random.default_rng(0).normal(0.005, 0.015, (200, 8))
    expected = [DescrStatsW(x).ttost_mean(-SLIGHT, SLIGHT)[0] < 0.025 for x in samples]
    assert [alike([mean_of(x)]) is True for x in samples] == expected
    assert 20 < sum(expected) < 180


def test_the_curvature_is_that_of_least_squares_with_robust_errors():
    sizes = pd.Series(np.repeat([1, 2, 3, 4, 5], 4))
    values = np.log(sizes) + np.random.default_rng(0).normal(0, 0.2, 20) / sizes
    fit = sm.OLS(values.to_numpy(), np.vander(sizes, 3)).fit(cov_type="HC3")
    found = curvature(sizes, values)
    assert (found.value, found.variance**0.5) == pytest.approx((-4 * fit.params[0], 4 * fit.bse[0]))


@pytest.mark.parametrize("spread", [0.003, 0.03, 0.3])
def test_no_amount_of_noise_makes_a_false_claim_hold(spread):
    def estimate(rng, truth):
        return mean_of(rng.normal(truth, spread, 5))

    assert rates(lambda rng: beats([estimate(rng, 0)]))[True] < 0.04
    assert rates(lambda rng: beats([estimate(rng, 0), estimate(rng, 9)]))[True] < 0.04
    assert rates(lambda rng: alike([estimate(rng, SLIGHT)]))[True] < 0.04


def test_a_true_claim_about_many_figures_is_seldom_refuted():
    def figures(rng):
        return [mean_of(values) for values in rng.normal(SLIGHT, 0.02, (8, 5))]

    assert rates(lambda rng: beats(figures(rng)))[False] < 0.04


def test_one_value_or_none_tells_nothing():
    assert {rule([mean_of(x)]) for rule in (beats, alike) for x in ([], [0.01], [0.5])} == {None}


@pytest.mark.parametrize("fields", [4, 12, 60])
def test_fields_of_uneven_size_whose_pixels_err_together(fields):
    """Neither model is better, though each is on some fields, and in some draws."""

    def world(rng):
        sizes = np.ceil(rng.lognormal(np.log(1200 / fields), 1, fields)).astype(int)
        group = np.repeat(np.arange(fields), sizes)
        draw = rng.integers(0, 4, len(group))
        lean = rng.uniform(-0.3, 0.3, fields)[group] + rng.uniform(-0.05, 0.05, 4)[draw]
        leads = (rng.random(len(group)) < 0.5 + lean) * 2 - 1
        return leads, pd.DataFrame({"group": group, "draw": draw, "weight": 1})

    assert rates(lambda rng: beats([share_of(*world(rng))]))[True] < 0.04
    on_pixels = rates(lambda rng: beats([mean_of(world(rng)[0])]))[True]
    assert on_pixels > 0.25, "or the worlds would be too easy"


@pytest.mark.parametrize("count", [30, 100, 180, 400])
def test_few_points_without_a_difference_do_not_show_sameness(count):
    points = pd.DataFrame({"group": range(count), "draw": 1, "weight": 1})
    assert rates(lambda rng: alike([share_of(rng.random(count) < SLIGHT, points)]))[True] < 0.05
