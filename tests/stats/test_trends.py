from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.proportion import test_proportions_2indep as two_proportions

import tuner


@pytest.mark.parametrize("digits", [0, 6], ids=["ties", "no ties"])
@pytest.mark.parametrize(
    ("ours", "scipys"), [("increasing", "greater"), ("decreasing", "less"), ("two-sided",) * 2]
)
def test_jonckheere_is_kendalls_test_against_the_levels(digits, ours, scipys):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 5, 40)
    values = (0.3 * levels + rng.normal(size=40)).round(digits)
    found = tuner.jonckheere(levels, values, ours)
    expected = stats.kendalltau(levels, values, method="asymptotic", alternative=scipys)
    assert found.p_value == pytest.approx(expected.pvalue)
    groups = [values[levels == level] for level in range(5)]
    pairs = (stats.mannwhitneyu(high, low).statistic for low, high in combinations(groups, 2))
    assert found.statistic == sum(pairs)


def test_the_quadratic_is_that_of_least_squares():
    x = np.arange(1, 13)
    y = 0.9576 + 0.005053 * x - 0.0002591 * x**2 + np.random.default_rng(0).normal(0, 0.002, 12)
    found, expected = tuner.polynomial_trend(x, y), sm.OLS(y, np.vander(x, 3, True)).fit()
    assert found.coefficients == pytest.approx(expected.params)
    assert (found.r_squared, found.statistic, found.p_value) == pytest.approx(
        (expected.rsquared, expected.fvalue, expected.f_pvalue)
    )


def test_the_z_test_is_walds_for_two_proportions():
    a, b, n = 477 / 675, 434 / 675, 675
    found = tuner.z_test(a, (a * (1 - a) / n) ** 0.5, b, (b * (1 - b) / n) ** 0.5)
    expected = two_proportions(477, n, 434, n, method="wald")
    assert (found.statistic, found.p_value) == pytest.approx((expected.statistic, expected.pvalue))


def test_values_that_never_vary_show_nothing():
    levels, values = [1, 1, 2, 2, 3, 3], [0.9] * 6
    assert tuner.jonckheere(levels, values).p_value == 1
    assert tuner.polynomial_trend(levels, values).p_value == 1
    assert tuner.z_test(0.9, 0, 0.9, 0).p_value == 1


@pytest.mark.parametrize("test", [tuner.jonckheere, tuner.polynomial_trend])
@pytest.mark.parametrize("levels", [[1, 1, 1, 1], [1, 2, 3], [1, 2, 3, np.nan]])
def test_a_trend_needs_levels(test, levels):
    with pytest.raises(tuner.InputError, match="A trend"):
        test(levels, [1, 2, 3, 4])
