"""The exponential and Laplacian kernels, against others' solvers on a precomputed kernel."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.preprocessing import StandardScaler

import tuner
from tests.helpers import blobs, statlog, tune
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.training import Problem, path_of
from tuner.parallel.workers import Workers

GRAMS = {
    "exponential": lambda a, b, gamma: np.exp(-gamma * cdist(a, b)),
    "laplacian": laplacian_kernel,
}
pytestmark = pytest.mark.parametrize("kernel", GRAMS)


def landsat():
    (x, y), new = statlog("train"), statlog("test")[0]
    scale = StandardScaler().fit(x).transform
    return scale(x[::5]), np.unique(y, return_inverse=True)[1][::5], scale(new)


def libsvm(kernel, x, y, new, c, gamma):
    model = svm.SVC(C=c, kernel="precomputed", decision_function_shape="ovo", tol=1e-5)
    model.fit(GRAMS[kernel](x, x, gamma), y)
    values = GRAMS[kernel](new, x, gamma)
    return model.predict(values), model.decision_function(values)


@pytest.mark.parametrize(("c", "gamma"), [(0.5, 0.1), (30, 0.02), (1e5, 1e-4), (4, 1.0)])
def test_decisions_are_libsvms(kernel, c, gamma):
    x, y, new = landsat()
    new = np.vstack([new, x])  # at a distance of zero, the root magnifies rounding
    labels, decisions = libsvm(kernel, x, y, new, c, gamma)
    ours = tuner.SVC(c, kernel, gamma, tol=1e-5, decision_function_shape="ovo").fit(x, y)
    assert ours.decision_function(new) == pytest.approx(decisions, abs=0.03)
    assert np.mean(ours.predict(new) == labels) > 0.998


def test_a_path_is_libsvms_whatever_the_thread_solved_before(kernel):
    x, y, new = landsat()
    problem, path = Problem(x, y, np.ones(len(y))), path_of([0.5, 4, 32])[0]
    with Workers(1) as thread:
        for name in "linear", "rbf", *GRAMS, kernel:
            fitted = thread.submit(problem.fit_path, Kernel.named(name, 0.05, 1, 0), path).result()
    for c, ours in zip(path[:, 0], fitted.machine.predict(new)[fitted.models], strict=True):
        assert np.mean(ours == libsvm(kernel, x, y, new, c, 0.05)[0]) > 0.998


def test_distances_in_double_precision_are_not_taken_for_products(kernel):
    x, y, _ = landsat()
    problem, delicate = Problem(x, y, np.ones(len(y))), path_of([1e4])[0]
    radial = Kernel.named(kernel, 1e-3, 1, 0)
    with Workers(1) as thread:
        thread.submit(problem.fit_path, Kernel.named("linear", 1, 1, 0), path_of([1])[0]).result()
        after = thread.submit(problem.fit_path, radial, delicate).result()
    alone = problem.fit_path(radial, delicate)
    assert np.array_equal(after.machine.coefficients, alone.machine.coefficients)


def test_quick_labels_are_those_of_double_precision(kernel):
    x, y = blobs((80, 80), features=2, spread=3)
    model = tuner.SVC(100, kernel, 3.0).fit(x + 1e4, y)
    new = 1e4 + np.random.default_rng(0).normal(0, 3, (200_000, 2))
    assert np.array_equal(model.predict(new), model.decision_function(new) > 0)


def test_gamma_scale_does_not_depend_on_the_units(kernel):
    x, y = blobs()
    small, large = (tuner.SVC(kernel=kernel).fit(f * x, y) for f in (1, 1000))
    assert large.decision_function(1000 * x) == pytest.approx(small.decision_function(x), abs=0.01)


def test_the_lssvm_solves_its_system(kernel):
    x, y = blobs((30, 40))
    space = {"C": 5, "gamma": 0.3}
    model = tune(x, y, model="lssvm", kernel=kernel, space=space, preprocessing=[]).model("grid")
    system = np.pad(GRAMS[kernel](x, x, 0.3) + np.eye(len(y)) / 5, (0, 1), constant_values=1)
    system[-1, -1] = 0
    *alpha, b = np.linalg.solve(system, [*(1 - 2 * y), 0])
    expected = GRAMS[kernel](x + 1, x, 0.3) @ alpha + b
    assert model.classifier.decide(x + 1)[:, 0] == pytest.approx(expected, abs=1e-8)


def test_the_rvm_is_sparse_and_accurate(kernel):
    (x, y), test = blobs((100, 100, 100)), blobs((300, 300, 300), seed=1)
    result = tune(x, y, test=test, model="rvm", kernel=kernel)
    expected = svm.SVC().fit(x, y)
    assert result.models["grid"].params["kernel"] == kernel
    assert result.models["grid"].test.overall_accuracy > expected.score(*test) - 0.03
    assert result.models["grid"].vectors < len(expected.support_) / 2
