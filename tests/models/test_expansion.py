import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from tests.helpers import blobs
from tuner.models.svm.expansion import Expansion
from tuner.models.svm.kernels import Kernel
from tuner.models.svm.predictor import UNSURE, vote
from tuner.models.svm.training import Problem, path_of

KERNELS = [("rbf", 0.004, 3, 0), ("sigmoid", 0.01, 3, -1), ("poly", 0.3, 2, 0), ("poly", 0.2, 3, 1)]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_the_bound_holds_near_and_far(kernel):
    vectors, x = blobs()[0], blobs(seed=1)[0] * np.geomspace(0.1, 50, 90)[:, None]
    expansion = Expansion(Kernel.named(*kernel), vectors)
    (terms, weights), u = expansion.weights(), x - expansion.centre
    columns = [*u.T, np.exp(-terms.damping * (u**2).sum(axis=1))]
    for earlier, feature in terms.factors:
        columns.append(columns[earlier] * columns[feature])
    options = dict(zip(("metric", "gamma", "degree", "coef0"), kernel, strict=True))
    errors = np.abs(weights @ columns - pairwise_kernels(vectors, x, filter_params=True, **options))
    bounds = expansion.errors() @ [np.ones(len(u)), np.linalg.norm(u, axis=1) ** terms.order]
    assert (errors <= bounds).all()
    assert np.median(bounds[:, :30]) < 1e-5


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_labels_are_those_of_the_sum_over_the_support_vectors(kernel):
    x, y = blobs((500,) * 3, spread=2)
    path = path_of([0.01, 1, 100])[0]
    machine = Problem(x, y, np.ones(len(y))).fit_path(Kernel.named(*kernel), path).machine
    probe = blobs((7000,) * 3, spread=2, seed=1)[0]
    probe[::50] *= 100
    assert (vote(machine._polynomial, 3, probe) == UNSURE).mean() < 0.1
    assert np.array_equal(machine.predict(probe), vote(machine._double, 3, probe))


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1, 1e4, 1e9])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_trimmed_weights_change_no_label_in_any_unit_or_at_any_distance(kernel, unit):
    name, gamma, *rest = kernel
    x, y = blobs((300,) * 3, spread=2)
    problem = Problem(x * unit, y, np.ones(len(y)))
    scaled = Kernel.named(name, gamma / 50 / unit**2, *rest)
    machine = problem.fit_path(scaled, path_of([0.01, 1, 100])[0]).machine
    assert unit != 1 or machine._polynomial.coefficients.dtype == np.float32
    probe = blobs((3000,) * 3, spread=2, seed=1)[0] * unit
    probe[:900] *= np.geomspace(1, 1e45, 900)[:, None]
    assert np.array_equal(machine.predict(probe), vote(machine._double, 3, probe))


def test_models_that_are_multiples_predict_once():
    x, y = blobs((100,) * 3, spread=2)
    path = path_of([1e-5, 1e-4, 1e-3, 10])[0]
    machine = Problem(x, y, np.ones(len(y))).fit_path(Kernel.named(*KERNELS[0]), path).machine
    assert machine._distinct[1].tolist() == [0, 0, 0, 1]
    probe = blobs((3000,) * 3, spread=2, seed=1)[0]
    assert np.array_equal(machine.predict(probe), vote(machine._double, 3, probe))
