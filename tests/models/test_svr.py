import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_distances, pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

import tuner
from tuner.models.svm import block, training
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.training import Problem, path_of


def wave(count=120, features=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, features))
    return x, np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=count)


def assert_optimal(model, x, y, weights=1.0):
    """It meets libsvm's stopping condition, worked out here from scratch."""
    beta, bound = np.zeros(len(y)), model.C * weights
    beta[model.support_] = model.dual_coef_[0]
    shape = {name: getattr(model, name) for name in ("gamma", "degree", "coef0")}
    values = pairwise_kernels(x, metric=model.kernel, filter_params=True, **shape)
    miss, inside = y - values @ beta, bound * (1 - 1e-9)
    top = (miss - np.where(beta < 0, -1, 1) * model.epsilon)[beta < inside].max(initial=-np.inf)
    bottom = (miss - np.where(beta > 0, 1, -1) * model.epsilon)[beta > -inside].min(initial=np.inf)
    # Both solvers keep kernel values in float32.
    slack = model.tol * 1.1 + 3e-7 * (np.abs(values) @ np.abs(beta)).max()
    assert model.fit_status_ == 0
    assert np.all(np.abs(beta) <= bound * (1 + 1e-9))
    assert abs(beta.sum()) < 1e-9 * len(y) * model.C
    assert top - slack < model.intercept_[0] < bottom + slack


@given(
    st.builds(wave, st.sampled_from([1, 2, 3, 17, 90]), st.integers(1, 6), st.integers(0, 10**6)),
    st.sampled_from(["linear", "rbf", "poly", "sigmoid"]),
    st.sampled_from([0.02, 1.0, 20.0]),
    st.sampled_from([0.0, 0.1, 0.5, 100.0]),
    st.sampled_from([1.0, 1e4]),
    st.booleans(),
)
def test_the_stopping_condition_holds(problem, kernel, c, epsilon, size, with_copies):
    x, y = (values.round() if with_copies else values for values in problem)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = tuner.SVR(c * size, kernel, 0.2, 2, 1.0, epsilon * size).fit(x, y * size, weights)
    assert_optimal(model, x, y * size, weights)


@pytest.mark.parametrize("size", [1.0, 1e4])
@pytest.mark.parametrize("epsilon", [0.0, 0.2])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
def test_predictions_are_libsvms(kernel, epsilon, size):
    (x, y), (probe, _) = wave(), wave(seed=1)
    x, y = np.vstack([x, x[:30]]), np.append(y, y[:30]) * size + 5 * size
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    shape = {"gamma": 0.02, "coef0": -1} if kernel == "sigmoid" else {"gamma": 0.3, "coef0": 1}
    setting = {"kernel": kernel, "C": 2 * size, "epsilon": epsilon * size, "tol": 1e-5 * size}
    ours, theirs = (m(**setting, **shape).fit(x, y, weights) for m in (tuner.SVR, svm.SVR))
    assert ours.predict(probe) == pytest.approx(theirs.predict(probe), abs=2e-3 * size)


@pytest.mark.parametrize(
    ("kernel", "distance"), [("exponential", "euclidean"), ("laplacian", "manhattan")]
)
def test_the_further_kernels_are_libsvms_on_their_values(kernel, distance):
    x, y = wave()
    values = np.exp(-0.4 * pairwise_distances(x, metric=distance))
    expected = svm.SVR(kernel="precomputed", tol=1e-5).fit(values, y).predict(values)
    found = tuner.SVR(kernel=kernel, gamma=0.4, tol=1e-5).fit(x, y).predict(x)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("case", ["wide tube", "constant", "one sample", "one weight"])
def test_without_support_vectors_it_predicts_libsvms_constant(kernel, case):
    x, y = wave(1 if case == "one sample" else 40)
    y = np.full(40, 7.5) if case == "constant" else y
    weights = np.eye(40)[3] if case == "one weight" else None
    setting = {"kernel": kernel, "epsilon": 50 if case == "wide tube" else 0.1}
    ours, theirs = (m(**setting).fit(x, y, weights) for m in (tuner.SVR, svm.SVR))
    assert ours.support_vectors_.shape == (0, 3)
    assert ours.predict(x) == pytest.approx(theirs.predict(x))


def test_attributes_follow_scikit_learn():
    x, y = wave()
    ours, theirs = (m(kernel="linear", tol=1e-7).fit(x, y) for m in (tuner.SVR, svm.SVR))
    for name in "support_", "n_support_", "dual_coef_", "intercept_", "coef_", "support_vectors_":
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-3), name


@pytest.mark.parametrize("largest", [block.LARGEST, block.USUAL + 32])
def test_more_free_variables_than_a_block_holds(monkeypatch, largest):
    monkeypatch.setattr(block, "LARGEST", largest)
    x, y = wave(3400, features=12)
    model = tuner.SVR(50.0, gamma=0.1, epsilon=0.01).fit(x, y)
    assert np.sum(np.abs(model.dual_coef_) < 50) > block.USUAL + 32
    assert_optimal(model, x, y)


def test_each_model_of_a_path_is_libsvms():
    x, y = wave()
    cs, epsilons = zip(*[(c, e) for c in (8, 0.5, 2) for e in (0.3, 0, 9, 0.1)], strict=True)
    path, places = path_of(cs, epsilons)
    problem = Problem.of_values(x, y, np.ones(len(y)))
    fitted = problem.fit_path(Kernel.named("rbf", 0.3, 3, 0), path, 1e-5)
    found = fitted.machine.decisions(x)[fitted.models[places], :, 0]
    for c, epsilon, values in zip(cs, epsilons, found, strict=True):
        expected = svm.SVR(gamma=0.3, C=c, epsilon=epsilon, tol=1e-5).fit(x, y).predict(x)
        assert values == pytest.approx(expected, abs=1e-3)


def test_a_capped_solve_spares_smaller_values_of_c_at_other_epsilons(monkeypatch):
    monkeypatch.setattr(training, "step_cap", lambda samples: 1000)
    x, y = wave()
    path, places = path_of([0.01, 1000] * 2, [0.2, 0.2, 0.1, 0.1])
    problem = Problem.of_values(x, y, np.ones(len(y)))
    fitted = problem.fit_path(Kernel.named("linear", 1, 1, 0), path)
    assert fitted.converged[places].tolist() == [True, False] * 2


@pytest.mark.parametrize(
    ("setting", "y", "complaint"),
    [
        ({"epsilon": -1}, [0, 1], "'epsilon' parameter of SVR"),
        ({}, ["low", "high"], "needs numbers"),
        ({}, [0, 1e30], "Scale it"),
    ],
)
def test_bad_input_is_named(setting, y, complaint):
    with pytest.raises(tuner.InputError, match=complaint):
        tuner.SVR(**setting).fit([[0], [1]], y)


@parametrize_with_checks([tuner.SVR()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
