"""Seeded simulations: 95% intervals hold the truth in at least 93% of them."""

import numpy as np
import pytest

import tuner
from tests.helpers import tune
from tuner.stats.areas import assess_areas


def covered(intervals, truths):
    low, high = np.transpose(intervals)
    return np.mean((low <= truths) & (truths <= high))


@pytest.mark.parametrize(("count", "spread", "truth"), [(15, 1, 0.8), (30, 1.5, 0.9), (80, 2, 0.7)])
def test_groups_of_very_uneven_sizes(count, spread, truth):
    rng, intervals = np.random.default_rng(1), []
    for _ in range(600):
        groups = np.repeat(np.arange(count), np.ceil(rng.lognormal(2, spread, count)).astype(int))
        right = rng.random(len(groups)) < rng.beta(2 * truth, 2 - 2 * truth, count)[groups]
        intervals.append(tuner.assess(np.ones(len(right), bool), right, groups).interval)
    assert covered(intervals, truth) >= 0.93
    assert np.diff(intervals).mean() < 0.55


def test_weighted_samples():
    rng, weights = np.random.default_rng(2), np.repeat([20, 1], 100)
    chances = np.repeat([0.95, 0.5], 100)
    draws = rng.random((600, 200)) < chances
    found = [tuner.assess(np.ones(200, bool), right, weights=weights) for right in draws]
    truth = np.average(chances, weights=weights)
    assert np.mean([one.overall_accuracy for one in found]) == pytest.approx(truth, abs=0.003)
    assert 0.93 <= covered([one.interval for one in found], truth) <= 0.995


@pytest.mark.parametrize(("points", "omitted"), [(30, 0.01), (50, 0.003), (130, 0.01)])
def test_the_area_of_a_rare_class_under_the_equal_design(points, omitted):
    shares = np.array([[0.95 - omitted, 0.05, omitted], [0.1, 0.89, 0.01], [0.1, 0.1, 0.8]])
    areas, rng = np.array([800, 190, 10]), np.random.default_rng(3)
    mapped, found = np.repeat(range(3), points), []
    for _ in range(300):
        reference = np.concatenate([rng.choice(3, points, p=row) for row in shares])
        found.append(assess_areas(reference, mapped, dict(enumerate(areas))).areas[2])
    truth = areas @ shares[:, 2]
    assert covered([area.interval for area in found], truth) >= 0.93
    margins = [(area.value - area.margin, area.value + area.margin) for area in found]
    assert covered(margins, truth) < 0.85


def test_nested_cross_validation():
    def draw(count):
        y = np.arange(count) % 2
        return rng.normal(size=(count, 8)) + 0.3 * y[:, None], y

    rng, intervals, truths = np.random.default_rng(4), [], []
    for seed in range(120):
        result = tune(*draw(80), seed=seed, folds=3, workers=1)
        x, y = draw(4000)
        intervals.append(result.best.test.interval)
        truths.append(np.mean(result.predict(x) == y))
    assert result.assessment == "nested"
    assert covered(intervals, np.array(truths)) >= 0.93
    assert np.diff(intervals).mean() < 0.3
