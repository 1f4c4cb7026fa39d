import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.calibration import _sigmoid_calibration

from tests.helpers import cli, frame, run, save
from tuner.models.calibration import Calibration
from tuner.models.coupling import led_by
from tuner.models.novelty import Novelty


@pytest.mark.parametrize("gap", [0.3, 2, 30])
def test_sigmoids_are_scikit_learns(gap):
    codes = np.repeat([0, 1], [300, 40])
    values = gap * (0.5 - codes) + np.random.default_rng(0).normal(size=340)
    slope, offset = _sigmoid_calibration(values, 1 - codes)
    found = Calibration.fit(values[:, None], codes).sigmoids.ravel()
    assert found == pytest.approx([-slope, -offset], abs=2e-3)


def test_coupling_recovers_consistent_probabilities():
    chances = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    i, j = np.triu_indices(5, 1)
    plain = Calibration(np.array([[1.0] * 10, [0.0] * 10]))
    assert plain.coupled(np.log(chances[:, i] / chances[:, j]), 5) == pytest.approx(chances)


@pytest.mark.parametrize(("classes", "spread"), [(2, 3), (3, 1), (9, 3), (9, 40), (40, 5)])
def test_coupling_solves_wu_lin_and_wengs_equations(classes, spread):
    rng, (i, j) = np.random.default_rng(0), np.triu_indices(classes, 1)
    decisions, sigmoids = rng.normal(0, spread, (21, len(i))), rng.uniform(0.5, 2, (2, len(i)))
    found = Calibration(sigmoids).coupled(decisions, classes)
    wins = expit(decisions * sigmoids[0] + sigmoids[1]).clip(1e-7, 1 - 1e-7)
    for chances, row in zip(found, wins, strict=True):
        r, ones = np.zeros((classes, classes)), np.ones((classes, 1))
        r[i, j], r[j, i] = row, 1 - row
        system = np.block([[np.diag((r**2).sum(axis=0)) - r * r.T, ones], [ones.T, 0]])
        expected = np.linalg.solve(system, np.eye(classes + 1)[-1])[:-1]
        assert chances == pytest.approx(expected, abs=1e-11)


def test_the_classes_above_a_vote_share_its_probability():
    chances = np.tile([0.5, 0.3, 0.15, 0.05], (3, 1))
    led = led_by(chances, np.array([0, 2, 3]))
    expected = [chances[0], [0.325, 0.3, 0.325, 0.05], [0.85 / 3, 0.85 / 3, 0.15, 0.85 / 3]]
    assert led == pytest.approx(np.array(expected), abs=1e-5)
    assert led.astype(np.float32).argmax(axis=1).tolist() == [0, 2, 3]


def test_novelty_is_the_nearest_distance_in_held_out_units():
    x, probe = np.split(np.random.default_rng(0).normal(size=(150, 5)), [101])
    halves = np.arange(50), np.arange(50, 101)
    novelty = Novelty.fit(x, np.arange(101) % 2, [halves, halves[::-1]], 0)
    across = cdist(x[:50], x[50:])
    unit = np.percentile(np.concatenate([across.min(axis=0), across.min(axis=1)]), 95)
    assert novelty(probe) == pytest.approx(cdist(probe, x).min(axis=1) / unit, rel=1e-5)


def test_a_table_gets_probabilities_and_blanks():
    table = frame()
    result = run(save(table), out="out")
    table.loc[3, ["red", "nir", "swir"]] = np.nan
    arguments = save(table, "new.csv"), "--out", "labels.csv", "--probabilities", "p.csv"
    assert cli("predict", "out", *arguments).exit_code == 0
    chances = pd.read_csv("p.csv")
    assert list(chances) == result.classes
    assert np.allclose(chances, result.predict_proba(table), equal_nan=True)
    assert chances.isna().any(axis=1).tolist() == [row == 3 for row in range(90)]
    assert (chances.dropna().idxmax(axis=1) == result.predict(table.dropna())).mean() > 0.9
