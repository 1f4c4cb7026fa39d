"""Sparse samples, kernels of the user's, and probabilities."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

import tuner
from tests.helpers import blobs
from tuner.models.svm.forms import SparseMachine
from tuner.models.svm.kernels import NAMES


def wide(count=150, seed=0):
    """With copies, an empty row, and negative values."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    shown = rng.random((count, 300)) < np.where(np.arange(300) % 3 == y[:, None], 0.1, 0.03)
    x = shown * rng.normal(0.5, 0.5, shown.shape)
    x[:9], x[20] = x[9:18], 0
    return x, y


def outputs(model, x):
    return getattr(model, "decision_function", model.predict)(x)


@pytest.mark.parametrize("kind", [tuner.SVC, tuner.SVR])
@pytest.mark.parametrize("kernel", NAMES)
def test_sparse_samples_give_the_dense_model(kind, kernel):
    (x, y), (probe, _) = wide(), wide(300, seed=1)
    x[:, 200:220], weights = 0, np.arange(len(y)) % 4
    setting = {"kernel": kernel, "tol": 1e-6} | ({"gamma": 0.02} if kernel == "sigmoid" else {})
    dense = kind(**setting).fit(x, y, weights)
    model = kind(**setting).fit(sparse.csc_array(x), y, weights)
    assert isinstance(model._machine, SparseMachine)
    assert np.array_equal(model.support_vectors_.toarray(), x[model.support_])
    for given in probe, sparse.coo_matrix(probe):
        assert outputs(model, given) == pytest.approx(outputs(dense, probe), abs=1e-4)
        assert model.predict(given) == pytest.approx(dense.predict(probe), abs=1e-4)
    if kernel == "linear":
        assert model.coef_.toarray() == pytest.approx(dense.coef_, abs=1e-4)


def test_repeated_and_unsorted_entries_are_summed_in_a_copy():
    x, y = wide()
    rows = sparse.csr_array(x)
    twice = sparse.hstack([rows / 2, rows / 2], "csr")
    odd = sparse.csr_array((twice.data, twice.indices % 300, twice.indptr), x.shape)
    found, expected = (tuner.SVC().fit(given, y).decision_function(given) for given in (odd, rows))
    assert np.array_equal(found, expected)
    assert odd.nnz == 2 * rows.nnz


def test_memory_does_not_depend_on_the_width():
    x, y = wide()
    rows = sparse.csr_array(x)
    vast = sparse.csr_array((rows.data, rows.indices * 10**6, rows.indptr), (len(y), 3 * 10**8))
    expected = tuner.SVC(gamma=0.1, tol=1e-6).fit(rows, y).decision_function(rows)
    tracemalloc.start()
    found = tuner.SVC(gamma=0.1, tol=1e-6).fit(vast, y).decision_function(vast)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(expected, abs=1e-4)
    assert peak < 10**7


def test_sparse_rows_that_do_not_fit_the_memory_change_nothing():
    x, y = wide(1200)
    roomy, tight = (tuner.SVC(memory=m).fit(sparse.csr_array(x), y) for m in ("1GB", "1MB"))
    assert np.array_equal(roomy.dual_coef_.toarray(), tight.dual_coef_.toarray())


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_samples_without_values(kernel):
    model = tuner.SVR(kernel=kernel, epsilon=2).fit(sparse.csr_array((4, 100)), [0, 1, 2, 3])
    assert model.predict(sparse.csr_array(np.eye(2, 100))).tolist() == [1.5, 1.5]


@pytest.mark.parametrize(("ours", "theirs"), [(tuner.SVC, svm.SVC), (tuner.SVR, svm.SVR)])
def test_precomputed_and_callable_kernels_are_libsvms(ours, theirs):
    (x, y), (probe, _) = wide(), wide(300, seed=1)
    weights = np.arange(len(y)) % 4
    expected = outputs(theirs(gamma=1 / 300, C=50, tol=1e-6).fit(x, y, weights), probe)
    called = ours(50, rbf_kernel, tol=1e-6).fit(x, y, weights)
    given = ours(50, "precomputed", tol=1e-6).fit(rbf_kernel(x), y, weights)
    assert outputs(pickle.loads(pickle.dumps(called)), probe) == pytest.approx(expected, abs=1e-3)
    assert outputs(given, rbf_kernel(probe, x)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("kernel", "x", "complaint"),
    [
        ("precomputed", np.ones((2, 3)), "must be square"),
        ("precomputed", np.eye(2) * 1e200, "overflow"),
        (lambda a, b: np.full((2, 2), np.nan), np.eye(2), "NaN"),
        ("rbf", sparse.csr_array(np.eye(2, 100)) * np.inf, "infinity"),
    ],
)
def test_bad_kernel_values_are_refused(kernel, x, complaint):
    with pytest.raises(ValueError, match=complaint):
        tuner.SVC(kernel=kernel).fit(x, [0, 1])


@pytest.mark.parametrize("sizes", [(200, 80), (150, 100, 60, 90)])
def test_probabilities_are_as_good_as_scikit_learns(sizes):
    (x, y), (probe, truth) = (blobs(sizes, spread=2, seed=seed) for seed in (0, 1))
    model = tuner.SVC(probability=True).fit(x, y)
    peer = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(x, y)
    ours, theirs = (log_loss(truth, m.predict_proba(probe)) for m in (model, peer))
    assert ours < theirs + 0.02
    assert np.array_equal(model.predict(probe), tuner.SVC().fit(x, y).predict(probe))


def test_probabilities_are_out_of_fold():
    x, _ = blobs((200,), features=5)
    y = np.arange(200) % 2  # which the model learns by heart, copies and all
    model = tuner.SVC(100, gamma=5, probability=True).fit(np.tile(x, (2, 1)), np.tile(y, 2))
    probe = np.random.default_rng(0).normal(size=(200, 5)) + x.mean(axis=0)
    assert model.score(x, y) == 1
    assert np.abs(model.predict_proba(probe) - 0.5).mean() < 0.05
    assert np.abs(model.probA_) < 2


def test_probabilities_follow_the_seed_in_every_form():
    x, y = wide()
    y[0] = 3  # a class of one sample

    def chances(given, kernel="linear", seed=0):
        model = tuner.SVC(kernel=kernel, tol=1e-6, probability=True, random_state=seed)
        return model.fit(given, y).predict_proba(given)

    assert chances(x @ x.T, "precomputed") == pytest.approx(chances(x), abs=1e-4)
    assert chances(x, seed=1) != pytest.approx(chances(x), abs=1e-4)
    assert np.mean(chances(sparse.csr_array(x)).argmax(axis=1) == y) > 0.95


def test_a_pickle_from_before_the_newer_parameters_still_predicts():
    x, y = blobs()
    model = tuner.SVC().fit(x, y)
    expected = model.predict(x)
    for name in "probability", "break_ties", "max_iter", "_sparse", "_wide", "_calibrations":
        delattr(model, name)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(x), expected)
