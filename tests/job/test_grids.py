import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

import tuner
from tests.helpers import blobs, frame, tune

X, Y = blobs((60, 50, 40), spread=1.5)
GRID = {"kernel": ["linear", "rbf"], "C": [0.1, 10], "gamma": [0.05, 1]}


@pytest.mark.parametrize("job", [{}, {"model": "lssvm", "folds": "loo", "metric": "kappa"}])
def test_trials_are_those_of_a_job(job):
    groups = np.arange(len(Y)) // 5
    result = tune(X, Y, test=(X + 1, Y), groups=groups, space=GRID, budget=None, kernel=None, **job)
    expected = [(t.params, t.score, t.fold_scores) for t in result.trials if t.strategy == "grid"]
    trials = tuner.cross_validate(X, Y, GRID, groups, **job)
    assert [(t.params, t.score, t.fold_scores) for t in trials] == expected


def test_unscaled_fits_are_libsvms():
    fits, probe = tuner.fit_grid(3 * X, Y, GRID, scale=False), 3 * blobs((200,) * 3, seed=1)[0]
    assert len(fits.settings) == 6
    for setting, labels in zip(fits.settings, fits.predict(probe).T, strict=True):
        assert (labels != SVC(**setting).fit(3 * X, Y).predict(probe)).sum() <= 1


def test_what_a_grid_leaves_out_is_untuned():
    table = frame()
    x, y = table.drop(columns="class"), table["class"]
    fits = tuner.fit_grid(x, y, {"n_estimators": 7}, model="random_forest", seed=3, scale=False)
    expected = RandomForestClassifier(7, random_state=3).fit(x, y).predict(x + 5)
    assert fits.predict((x + 5).iloc[:, ::-1])[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"C": {"low": 1, "high": 8}}, {}, "lists of values"),
        ({"c": [1]}, {}, "Did you mean 'C'"),
        ({}, {"budget": 3}, "Unknown option"),
        ({}, {"folds": "loo"}, "only lssvm"),
        ({}, {"model": "svm,cart"}, "one model"),
    ],
)
def test_a_wrong_grid_is_refused(grid, options, message):
    with pytest.raises(tuner.InputError, match=message):
        tuner.cross_validate(X, Y, grid, **options)
