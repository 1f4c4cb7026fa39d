"""Paired tests and assessments of other metrics than accuracy, and of weighted samples."""

from itertools import product

import numpy as np
import pytest
from sklearn import metrics

import tuner

REFERENCES = {
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_macro": lambda *labels, **more: metrics.f1_score(*labels, average="macro", **more),
    "kappa": metrics.cohen_kappa_score,
}


def guesses(rng, truth, right):
    return np.where(rng.random(len(truth)) < right, truth, rng.integers(0, 3, len(truth)))


@pytest.mark.parametrize("metric", REFERENCES)
def test_weighted_figures_are_scikit_learns(metric):
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(0, 3, 200), rng.uniform(1, 30, 200)
    guess = guesses(rng, truth, 0.6)
    expected = REFERENCES[metric](truth, guess, sample_weight=weights)
    assert tuner.assess(truth, guess, weights=weights).score(metric) == pytest.approx(expected)


@pytest.mark.parametrize("metric", REFERENCES)
def test_p_is_that_of_swapping_whole_groups_between_the_models(metric):
    rng = np.random.default_rng(1)
    truth, groups = rng.choice(3, 400, p=[0.8, 0.15, 0.05]), np.arange(400) % 8
    a, b = guesses(rng, truth, 0.7), guesses(rng, truth, 0.62)

    def lead(swapped):
        first, second = np.where(swapped[groups], [b, a], [a, b])
        return REFERENCES[metric](truth, first) - REFERENCES[metric](truth, second)

    leads = np.array([lead(np.array(swapped)) for swapped in product([False, True], repeat=8)])
    found = tuner.mcnemar(truth, a, b, groups, metric=metric)
    assert np.sign(found.lead) == np.sign(leads[0])
    assert found.p_value == pytest.approx(np.mean(abs(leads) >= abs(leads[0]) - 1e-12), abs=0.02)


@pytest.mark.parametrize("metric", REFERENCES)
def test_equal_models_are_called_different_at_the_stated_rate(metric):
    rng, alarms = np.random.default_rng(2), []
    for _ in range(400):
        truth = rng.choice(3, 300, p=[0.8, 0.15, 0.05])
        a, b = guesses(rng, truth, 0.6), guesses(rng, truth, 0.6)
        alarms.append(tuner.mcnemar(truth, a, b, method="chi2", metric=metric).p_value < 0.05)
    assert 0.02 <= np.mean(alarms) <= 0.075
