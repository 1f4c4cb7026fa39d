import numpy as np
import pytest
from scipy.spatial.distance import cdist

import tuner


def lattice(side):
    return np.indices((side, side)).reshape(2, -1).T


@pytest.mark.parametrize("reach", [8, 20])
def test_the_range_of_a_field_with_a_spherical_variogram(reach):
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 150, (1200, 2))
    h = np.minimum(cdist(xy, xy) / reach, 1)
    covariance = 1 - 1.5 * h + 0.5 * h**3 + 0.2 * np.eye(len(xy))
    fields = np.linalg.cholesky(covariance) @ rng.normal(size=(len(xy), 30))
    assert tuner.variogram_range(30 * xy, fields) == pytest.approx(30 * reach, rel=0.1)


def test_annealing_finds_the_regular_lattice():
    xy = lattice(21)
    found = tuner.spread_points(xy, np.arange(9))
    assert found.mssd == pytest.approx((cdist(xy, xy[found.points]).min(axis=1) ** 2).mean())
    assert found.mssd == pytest.approx(2 * (7**2 - 1) / 12, rel=0.03)


def test_annealing_reaches_a_distant_patch():
    xy = np.vstack([lattice(9), lattice(9) + 500])
    assert sorted(tuner.spread_points(xy, [0, 1]).points) == [40, 121]


def test_wrong_places_are_refused():
    with pytest.raises(tuner.InputError, match="rows of xy"):
        tuner.spread_points(lattice(3), [9])
    with pytest.raises(tuner.InputError, match="too few"):
        tuner.variogram_range(lattice(20), np.ones(400))
