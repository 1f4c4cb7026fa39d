import numpy as np
import pytest

import tuner

# The worked example of Olofsson et al. (2014). Rows are the map's classes.
PIXELS = [200_000, 150_000, 3_200_000, 6_450_000]
COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
AREAS = [(21_158, 6_158), (11_686, 3_756), (285_770, 15_510), (581_386, 16_282)]


def test_olofssons_example():
    mapped, reference = np.divmod(np.repeat(np.arange(16), COUNTS.ravel()), 4)
    found = tuner.assess_areas(reference, mapped, dict(enumerate(0.09 * np.array(PIXELS))))
    assert round(found.overall_accuracy.value, 4) == 0.9465
    assert [(round(a.value), round(a.margin)) for a in found.areas.values()] == AREAS
    users = np.diag(COUNTS) / COUNTS.sum(axis=1)
    margins = 1.96 * np.sqrt(users * (1 - users) / (COUNTS.sum(axis=1) - 1))
    assert [u.value for u in found.users_accuracy.values()] == pytest.approx(users)
    assert [u.margin for u in found.users_accuracy.values()] == pytest.approx(margins)


def test_intervals_cover_when_the_strata_are_not_the_maps_classes():
    rng = np.random.default_rng(0)
    strata, sizes = np.repeat([0, 1, 2], [500, 2500, 7000]), rng.uniform(0.5, 1.5, 10_000)
    reference = np.where(rng.random(10_000) < 0.7, strata, rng.integers(0, 3, 10_000))
    mapped = np.where(rng.random(10_000) < 0.7, reference, rng.integers(0, 3, 10_000))
    right, first = sizes * (mapped == reference), sizes * (reference == 1)
    truths = right.sum() / sizes.sum(), first.sum(), right[reference == 1].sum() / first.sum()
    hits = []
    for _ in range(400):
        own = np.concatenate([rng.choice(np.flatnonzero(strata == h), 300) for h in range(3)])
        areas = dict(enumerate(np.bincount(strata, sizes)))
        found = tuner.assess_areas(reference[own], mapped[own], areas, strata[own], sizes[own])
        estimates = found.overall_accuracy, found.areas[1], found.producers_accuracy[1]
        hits.append([abs(e.value - t) <= e.margin for e, t in zip(estimates, truths, strict=True)])
    assert np.mean(hits, axis=0) == pytest.approx([0.95] * 3, abs=0.03)


def test_no_interval_has_zero_width_and_no_stratum_is_overlooked():
    found = tuner.assess_areas(list("aab"), list("aab"), {"a": 1, "b": 1})
    assert min(e.margin for e in (found.overall_accuracy, *found.users_accuracy.values())) > 0.1
    with pytest.raises(tuner.InputError, match="'c'"):
        tuner.assess_areas(list("aab"), list("aab"), {"a": 1, "b": 1, "c": 1})


def test_cochrans_size():
    assert (tuner.cochran_size(), tuner.cochran_size(0.03, 0.99, 0.8)) == (385, 1180)
    with pytest.raises(tuner.InputError, match="between 0 and 1"):
        tuner.cochran_size(5)
