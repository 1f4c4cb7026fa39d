from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests

import tuner
from tuner.stats.mcnemar import METHODS, holm, p_text


def labels(only_a, only_b, both=10):
    a = [1] * only_a + [0] * only_b + [1] * both
    b = [0] * only_a + [1] * only_b + [1] * both
    return [1] * len(a), a, b


def grouped(differences):
    """Labels whose groups have these values of only_a − only_b."""
    lead = np.repeat(np.sign(differences), np.abs(differences))
    groups = np.repeat(np.arange(len(differences)), np.abs(differences))
    return np.ones(len(lead), bool), lead > 0, lead < 0, groups


@pytest.mark.parametrize(
    ("only_a", "only_b", "chi2", "corrected", "exact"),
    [  # The counts and chi-squares of the open-pit mining study.
        (229, 70, 84.6, 83.49, 7.1e-21),
        (178, 49, 73.3, 72.18, 2.17e-18),
        (60, 90, 6.0, 5.61, 0.0176),
        (76, 79, 0.1, 0.03, 0.872),
        (127, 60, 24.0, 23.29, 1.08e-6),
        (102, 44, 23.0, 22.25, 1.77e-6),
        (51, 60, 0.7, 0.58, 0.448),
        (39, 62, 5.2, 4.79, 0.0281),
    ],
)
def test_published_values(only_a, only_b, chi2, corrected, exact):
    tests = {method: tuner.mcnemar(*labels(only_a, only_b), method=method) for method in METHODS}
    assert (tests["exact"].only_a, tests["exact"].only_b) == (only_a, only_b)
    assert round(tests["chi2"].statistic, 1) == round(tests["exact"].statistic, 1) == chi2
    assert round(tests["corrected"].statistic, 2) == corrected
    assert tests["exact"].p_value == pytest.approx(exact, rel=0.005, abs=0)


@given(st.integers(0, 200), st.integers(1, 200), st.sampled_from(METHODS))
def test_agrees_with_statsmodels(only_a, extra, method):
    table = [[10, only_a], [only_a + extra, 0]]
    expected = reference_mcnemar(table, exact=method == "exact", correction=method == "corrected")
    found = tuner.mcnemar(*labels(only_a, only_a + extra), method=method)
    assert found.p_value == pytest.approx(expected.pvalue, rel=1e-8, abs=0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [0, 7])
def test_no_lead_gives_p_one(method, count):
    assert tuner.mcnemar(*labels(count, count), method=method).p_value == 1


@given(st.lists(st.integers(-9, 9).filter(bool), min_size=1, max_size=9))
def test_groups_flip_whole(differences):
    sums = [np.dot(signs, differences) for signs in product([1, -1], repeat=len(differences))]
    expected = np.mean(np.abs(sums) >= abs(sum(differences)))
    assert tuner.mcnemar(*grouped(differences)).p_value == pytest.approx(expected)


def test_many_groups_draw_flips_that_come_near_the_exact_value():
    differences = np.random.default_rng(1).choice([-3, -2, -1, 1, 2, 3, 4, 5], 40)
    chances = np.ones(1)
    for size in np.abs(differences):
        chances = np.convolve(chances, np.r_[0.5, np.zeros(2 * size - 1), 0.5])
    sums = np.arange(len(chances)) - np.abs(differences).sum()
    exact = chances[np.abs(sums) >= abs(differences.sum())].sum()
    drawn = tuner.mcnemar(*grouped(differences)).p_value
    assert drawn == pytest.approx(exact, abs=0.002)
    assert drawn == tuner.mcnemar(*grouped(differences)).p_value
    assert tuner.mcnemar(*grouped(np.abs(differences))).p_value == 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_pixels_of_one_polygon_are_one_piece_of_evidence(method):
    reference, a, b, groups = grouped([100, 80])
    assert tuner.mcnemar(reference, a, b, method=method).p_value < 1e-20
    assert tuner.mcnemar(reference, a, b, groups, method).p_value > 0.1


@given(st.lists(st.floats(0, 1), min_size=1, max_size=10))
def test_holm(p_values):
    with patch("gc.collect"):  # statsmodels collects garbage on every call
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_p_is_not_rounded_across_the_level():
    assert [p_text(p) for p in (0.04996, 0.0504, 0.0015)] == [
        "p = 0.04996",
        "p = 0.05",
        "p = 0.0015",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2], [1], [1, 2]), "lengths differ"),
        (([1, 2], ["1", "2"], [1, 2]), "text is mixed with numbers"),
        (([1, None], [1, 2], [1, 2]), "no value at position 1"),
        (([], [], []), "one value a sample"),
        (([1], [1], [1], [1, 2]), "groups"),
        (([1], [1], [1], None, "exakt"), "Did you mean 'exact'"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(tuner.InputError, match=cause):
        tuner.mcnemar(*arguments)


@pytest.mark.parametrize("count", [12, 60])
def test_weights_count_as_so_many_copies_in_a_group(count):
    rng = np.random.default_rng(0)
    truth, (a, b), copies = (
        np.zeros(count),
        rng.integers(2, size=(2, count)),
        rng.integers(1, 9, count),
    )
    groups = np.arange(count).repeat(copies)
    for method in "exact", "chi2":
        found = tuner.mcnemar(truth, a, b, method=method, weights=0.1 * copies)
        expected = tuner.mcnemar(truth[groups], a[groups], b[groups], groups, method)
        assert found.p_value == pytest.approx(expected.p_value)
        assert np.sign(found.lead) == np.sign(expected.only_a - expected.only_b)
