"""Regression, other forms of input, probabilities, random draws and the timeout."""

import pickle
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import svm
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import tuner
from tests.helpers import blobs, skip_below
from tuner import TunerSearchCV
from tuner.models.svm import platt
from tuner.searchcv import validator

X, Y = blobs((70, 50, 35), features=5, spread=2)
VALUES = np.sin(X[:, 0]) + X[:, 1] / 3
WIDE = sparse.hstack([sparse.csr_array(X), sparse.eye_array(len(Y))], "csr")
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(Y))
CS = {"C": [0.5, 4, 32]}
TUBES = CS | {"epsilon": [0, 0.1, 0.4, 20], "gamma": ["scale", 0.02]}
SVC, SVR = svm.SVC(tol=1e-6), svm.SVR(tol=1e-6)


def vector_count(estimator, x, y):
    return estimator.score(x, y) - len(estimator.support_) / 1e6


CASES = {
    "regression": (SVR, TUBES, X, VALUES, {"return_train_score": True}),
    "our regression": (tuner.SVR(tol=1e-6), TUBES, X, VALUES, {}),
    "whole targets": (SVR, CS | {"kernel": ["linear", "rbf"]}, X, np.arange(len(Y)) % 7, {}),
    "constant folds": (SVR, CS, X, Y, {}),
    "pipeline": (
        make_pipeline(StandardScaler(), SVR),
        {"svr__C": [1, 5], "svr__epsilon": [0.1, 0.2]},
        X,
        VALUES,
        {"scoring": ["r2", "neg_mean_absolute_error"], "refit": "r2"},
    ),
    "sparse": (make_pipeline(MaxAbsScaler(), SVC), {"svc__gamma": [0.1, 1]}, WIDE, Y, {}),
    "sparse kernels": (SVC, CS | {"kernel": ["linear", "rbf", "poly"]}, WIDE, Y, {}),
    "sparse regression": (SVR, TUBES, WIDE, VALUES, {}),
    "functions": (SVC, CS | {"kernel": [rbf_kernel, laplacian_kernel, "rbf"]}, X, Y, {}),
    "precomputed": (
        clone(SVR).set_params(kernel="precomputed"),
        CS,
        rbf_kernel(X),
        VALUES,
        {"scoring": vector_count, "return_train_score": True},
    ),
    "ties": (SVC, {"break_ties": [True, False], "gamma": [0.1, 5]}, X, Y, {}),
    "infinite C": (SVC, {"C": [0.01, np.inf], "gamma": [1]}, X, Y, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_engine_gives_what_grid_search_gives(name):
    estimator, grid, x, y, options = CASES[name]
    ours, theirs = (s(estimator, grid, **options).fit(x, y) for s in (TunerSearchCV, GridSearchCV))
    assert ours.n_plain_fits_ == 0
    for column in (column for column in theirs.cv_results_ if column.startswith("split")):
        assert ours.cv_results_[column] == pytest.approx(theirs.cv_results_[column], abs=2e-4)
    assert ours.best_params_ == theirs.best_params_
    assert type(ours.best_estimator_) is type(estimator)
    for search in ours, pickle.loads(pickle.dumps(ours)):
        assert search.predict(x) == pytest.approx(theirs.predict(x), abs=1e-3)


def test_regression_takes_sample_weights():
    ours, theirs = (
        kind(SVR, CS).fit(X, VALUES, sample_weight=WEIGHTS)
        for kind in (TunerSearchCV, GridSearchCV)
    )
    assert (ours.best_score_, ours.n_plain_fits_) == (pytest.approx(theirs.best_score_, 1e-4), 0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", [tuner.SVC, svm.SVC])
def test_it_calibrates_only_when_probabilities_are_asked_for(kind, monkeypatch):
    calls, calibrate = [], platt._calibrate
    monkeypatch.setattr(platt, "_calibrate", lambda *given: calls.append(1) or calibrate(*given))
    found = TunerSearchCV(kind(probability=True), CS).fit(X, Y)
    assert (found.score(X, Y) > 0.7, found.n_plain_fits_, calls) == (True, 0, [])
    expected = tuner.SVC(probability=True, **found.best_params_).fit(X, Y).predict_proba(X)
    assert found.predict_proba(X) == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(found)).predict_proba(X) == pytest.approx(expected)
    assert len(calls) == 2


def likelihood(estimator, x, y):
    return estimator.predict_log_proba(x)[np.arange(len(y)), y].mean()


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", likelihood])
def test_a_path_is_calibrated_as_each_of_its_models_alone(scoring):
    estimator, grid = tuner.SVC(probability=True, tol=1e-6), CS | {"random_state": [1, 2]}
    found = TunerSearchCV(estimator, grid, scoring=scoring).fit(X, Y)
    expected = [
        cross_val_score(clone(estimator).set_params(**setting), X, Y, scoring=scoring).mean()
        for setting in found.cv_results_["params"]
    ]
    assert found.n_plain_fits_ == 0
    assert found.cv_results_["mean_test_score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("draws", [{}, {"n_iter": 4}])
@pytest.mark.parametrize("cs", [stats.loguniform(0.1, 10), list(range(1, 30))])
def test_it_replaces_randomized_search(cs, draws):
    options = {"param_distributions": {"C": cs}, "random_state": 1, **draws}
    ours, theirs = (
        clone(kind(SVC, **options)).fit(X, Y) for kind in (TunerSearchCV, RandomizedSearchCV)
    )
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert (ours.best_params_, ours.n_plain_fits_) == (theirs.best_params_, 0)
    assert ours.get_params().keys() >= theirs.get_params().keys()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "either param_grid or"),
        ({"param_grid": CS, "param_distributions": CS}, "either param_grid or"),
        ({"param_grid": CS, "budget": 2, "n_iter": 2}, "either budget or"),
        ({"param_grid": CS, "n_iter": 0}, "n_iter"),
        ({"param_grid": CS, "timeout": "soon"}, "not a time"),
        ({"param_grid": CS, "timeout": 0}, "timeout"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(tuner.InputError, match=complaint):
        TunerSearchCV(SVC, **options).fit(X, Y)


@pytest.mark.parametrize(
    ("estimator", "space", "strategy"),
    [
        (Ridge(), {"alpha": stats.loguniform(0.1, 10)}, None),
        (SVR, {"gamma": stats.loguniform(0.01, 1)}, None),
        (SVR, {"gamma": stats.loguniform(0.01, 1)}, "ga"),
    ],
)
def test_a_timeout_keeps_the_finished_candidates(estimator, space, strategy, monkeypatch, caplog):
    options = {"strategy": strategy, "budget": 60, "random_state": 0}
    whole = TunerSearchCV(estimator, space, **options).fit(X, VALUES).cv_results_
    minutes = count(0, 60)  # one passes whenever the search looks at the clock
    monkeypatch.setattr(validator, "time", SimpleNamespace(monotonic=lambda: next(minutes)))
    found = TunerSearchCV(estimator, space, timeout="3m", **options).fit(X, VALUES)
    done = len(found.cv_results_["params"])
    assert 1 <= done < 60
    assert found.cv_results_["params"] == whole["params"][:done]
    assert found.cv_results_["mean_test_score"] == pytest.approx(whole["mean_test_score"][:done])
    assert found.score(X, VALUES) > 0
    assert f"timeout ended the search after {done} " in caplog.text


def test_a_timeout_that_is_not_reached_changes_nothing(caplog):
    timed, whole = (TunerSearchCV(SVR, TUBES, timeout=t).fit(X, VALUES) for t in ("1h", None))
    assert np.array_equal(*(search.cv_results_["mean_test_score"] for search in (timed, whole)))
    assert not caplog.text


def test_callbacks_refuse_a_strategy():
    skip_below("scikit-learn", "1.9", "has no callbacks")
    from sklearn.callback import ProgressBar

    with pytest.raises(tuner.InputError, match="Callbacks"):
        clone(TunerSearchCV(SVC, CS, "ga").set_callbacks(ProgressBar())).fit(X, Y)
