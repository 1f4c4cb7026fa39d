import pickle
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler

import tuner
from tests.helpers import blobs, statlog
from tuner.models.svm import block, training

problems = st.builds(
    blobs,
    sizes=st.lists(st.integers(1, 45), min_size=2, max_size=5),
    features=st.integers(1, 9),
    spread=st.sampled_from([0.3, 1.0, 3.0]),
    seed=st.integers(0, 10**6),
)
convex = st.fixed_dictionaries(
    {
        "kernel": st.sampled_from(["linear", "rbf", "poly"]),
        "C": st.sampled_from([0.05, 1.0, 8.0]),
        "gamma": st.sampled_from(["scale", "auto", 0.02]),
        "degree": st.integers(1, 3),
        "coef0": st.sampled_from([0.0, 1.0]),
        "class_weight": st.sampled_from([None, "balanced", {0: 3.0}]),
    }
)


def assert_optimal(model, x, y, weights=1.0):
    """A two-class model meets libsvm's stopping condition, worked out here from scratch."""
    sign, beta = np.where(y == model.classes_[1], 1, -1), np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    names = "gamma", "degree", "coef0"
    parameters = {name: getattr(model, name) for name in names}
    residual = (
        sign - pairwise_kernels(x, metric=model.kernel, filter_params=True, **parameters) @ beta
    )
    high = np.where(sign > 0, model.C * weights, 0)
    low = high - model.C * weights
    assert np.all((low <= beta) & (beta <= high))
    assert abs(beta.sum()) < 1e-8
    top, bottom = residual[beta < high].max(), residual[beta > low].min()
    assert top - bottom < 1.1e-3
    assert top - 1.1e-3 < model.intercept_[0] < bottom + 1.1e-3


@given(problems, convex)
def test_decision_values_are_libsvms(problem, setting):
    x, y = problem
    x = StandardScaler().fit_transform(x)
    shared = {**setting, "tol": 1e-5, "decision_function_shape": "ovo"}
    ours, theirs = tuner.SVC(**shared).fit(x, y), svm.SVC(**shared).fit(x, y)
    probe = np.random.default_rng(0).normal(size=(40, x.shape[1]))
    found, expected = (m.decision_function(probe).reshape(40, -1) for m in (ours, theirs))
    # Where no variable is free, any intercept in an interval is optimal, and rounding picks
    # libsvm's. The weights are always unique.
    sizes = np.bincount(y)
    bounds = (setting["C"] * theirs.class_weight_[y])[theirs.support_]
    shares = np.abs(theirs.dual_coef_) / bounds
    free, owner = (shares > 1e-4) & (shares < 1 - 1e-4), y[theirs.support_]
    for pair, (a, b) in enumerate(combinations(range(len(sizes)), 2)):
        if not (free[b - 1, owner == a].any() or free[a, owner == b].any()):
            found[:, pair] += theirs.intercept_[pair] - ours.intercept_[pair]
    assert found == pytest.approx(expected, abs=5e-3, rel=5e-3)


@given(
    st.integers(0, 10**6),
    st.sampled_from(["linear", "rbf", "poly", "sigmoid"]),
    st.sampled_from([0.1, 2.0, 30.0]),
    st.sampled_from([0.01, 0.2]),
)
def test_stopping_condition_holds_for_every_kernel(seed, kernel, c, gamma):
    x, y = blobs((70, 130), features=4, spread=2, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    coef0 = -1 if kernel == "sigmoid" else 1
    model = tuner.SVC(c, kernel, gamma, 2, coef0).fit(x, y, sample_weight=weights)
    assert_optimal(model, x, y, weights)


@pytest.mark.parametrize("gamma", [0.5, 8.0, 300.0])
def test_stopping_condition_holds_when_nearly_every_sample_is_a_support_vector(gamma):
    x, y = blobs((900, 2100), features=8, spread=2)
    model = tuner.SVC(4.0, gamma=gamma).fit(x, y)
    assert len(model.support_) > 2500
    assert_optimal(model, x, y)


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"C": 8, "gamma": 0.125},
        {"C": 2**15, "gamma": 2**-9},
        {"C": 2**-5, "gamma": 2**-15},
        {"C": 2, "gamma": 8, "class_weight": "balanced"},
        {"kernel": "linear", "C": 0.5},
        {"kernel": "poly", "C": 8, "coef0": 1},
        {"kernel": "sigmoid", "C": 32, "gamma": 0.002, "coef0": -1},
    ],
    ids=str,
)
def test_labels_on_landsat_are_libsvms(setting):
    (x, y), (probe, _) = statlog("train"), statlog("test")
    scaler = StandardScaler().fit(x)
    x, probe = scaler.transform(x), scaler.transform(probe)
    ours, theirs = tuner.SVC(**setting).fit(x, y), svm.SVC(**setting).fit(x, y)
    assert (ours.predict(probe) != theirs.predict(probe)).sum() <= 2
    assert ours.n_support_ == pytest.approx(theirs.n_support_, rel=0.02)


@pytest.mark.parametrize("sizes", [(40, 50), (40, 50, 30, 20)])
def test_attributes_follow_scikit_learn(sizes):
    x, y = blobs(sizes, spread=2)
    ours, theirs = (m(kernel="linear", tol=1e-6).fit(x, y) for m in (tuner.SVC, svm.SVC))
    for name in "support_", "n_support_", "dual_coef_", "intercept_", "coef_", "support_vectors_":
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=2e-3), name
    assert ours.decision_function(x) == pytest.approx(theirs.decision_function(x), abs=2e-3)
    assert np.array_equal(pickle.loads(pickle.dumps(ours)).predict(x), theirs.predict(x))


@pytest.mark.parametrize(("c", "gamma"), [(1, 0.1), (2**15, 2**-12), (4, 50)])
def test_labels_are_the_votes_of_the_exact_decision_values(c, gamma):
    x, y = blobs((60,) * 5, spread=3)
    model = tuner.SVC(c, gamma=gamma, decision_function_shape="ovo").fit(x, y)
    probe = np.random.default_rng(0).normal(scale=4, size=(20_000, 3))
    first, second = np.triu_indices(5, 1)
    winners = np.where(model.decision_function(probe) > 0, first, second)
    votes = (winners[..., None] == np.arange(5)).sum(axis=1)
    assert np.array_equal(model.predict(probe), votes.argmax(axis=1))


def test_data_far_from_the_origin():
    x, y = blobs()
    assert np.array_equal(tuner.SVC(gamma=0.5).fit(x + 1e7, y).predict(x + 1e7),
                          svm.SVC(gamma=0.5).fit(x, y).predict(x))  # fmt: skip


@pytest.mark.parametrize("gamma", [0.1, 3.0])
def test_memory_and_threads_change_nothing(gamma):
    x, y = blobs((900, 700, 500), features=6, spread=2)
    roomy = tuner.SVC(4.0, gamma=gamma, n_jobs=1).fit(x, y)
    tight = tuner.SVC(4.0, gamma=gamma, n_jobs=3, memory="1MB").fit(x, y)
    assert np.array_equal(roomy.dual_coef_, tight.dual_coef_)
    assert np.array_equal(roomy.intercept_, tight.intercept_)


def test_a_kernel_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="overflow"):
        tuner.SVC(kernel="poly", degree=7, gamma=4000).fit(*load_iris(return_X_y=True))


def test_a_hopeless_problem_ends_with_a_warning():
    x, y = blobs((20, 20), features=2, spread=5)
    with pytest.warns(ConvergenceWarning):
        model = tuner.SVC(kernel="linear", C=1e6).fit(x * 1e4, y)
    assert model.fit_status_ == 1


@pytest.mark.parametrize(
    "setting", [{"C": 0}, {"kernel": "rfb"}, {"gamma": -1}, {"degree": 1.5}, {"memory": "lots"}]
)
def test_bad_parameters_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        tuner.SVC(**setting).fit(*blobs())


def test_copies_and_row_order_change_nothing():
    x, y = blobs((200, 150, 90), features=2)
    x, order = x.round(), np.random.default_rng(0).permutation(len(y))
    ours, theirs = tuner.SVC(gamma=0.5).fit(x, y), svm.SVC(gamma=0.5).fit(x, y)
    assert ours.decision_function(x) == pytest.approx(theirs.decision_function(x), abs=2e-3)
    assert np.array_equal(ours.support_vectors_, x[ours.support_])
    assert np.abs(ours.dual_coef_).max() == pytest.approx(1)
    shuffled = tuner.SVC(gamma=0.5).fit(x[order], y[order])
    assert np.array_equal(shuffled.decision_function(x), ours.decision_function(x))


def test_a_pair_that_needs_a_large_block_changes_no_other(monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    x, y = rng.normal(size=(4500, 12)), np.repeat([0, 1, 2, 3], [2200, 2200, 50, 50])
    made = training.workspace
    monkeypatch.setattr(training, "workspace", lambda *args: sizes.append(args[-1]) or made(*args))
    model = tuner.SVC(C=1000.0, gamma=0.15, decision_function_shape="ovo")
    ours = model.fit(x, y).decision_function(x[::20])
    assert sizes.count(block.LARGEST) == 1
    theirs = svm.SVC(C=1000.0, gamma=0.15, decision_function_shape="ovo").fit(x, y)
    assert ours == pytest.approx(theirs.decision_function(x[::20]), abs=0.01)
    monkeypatch.setattr(block, "LARGEST", block.USUAL + 32)
    assert np.array_equal(model.fit(x, y).decision_function(x[::20])[:, 1:], ours[:, 1:])
