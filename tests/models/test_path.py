import numpy as np
import pytest
from sklearn import svm

from tests.helpers import blobs
from tuner.models.svm import training
from tuner.models.svm.family import SvmTrainer
from tuner.models.svm.kernels import Kernel


@pytest.mark.parametrize(
    "fixed",
    [
        {"kernel": "rbf", "gamma": 0.01},
        {"kernel": "rbf", "gamma": 2.0},
        {"kernel": "linear", "class_weight": "balanced"},
        {"kernel": "linear"},
        {"kernel": "poly", "gamma": 0.1, "degree": 2, "coef0": 1.0},
    ],
    ids=str,
)
def test_each_model_of_a_path_is_libsvms(fixed):
    (x, y), (probe, _) = blobs((150, 90, 40), spread=1.5), blobs((400,) * 3, spread=1.5, seed=1)
    settings = [{**fixed, "C": c} for c in (8.0, 0.02, 0.5, 32.0, 2.0)]
    paths = SvmTrainer(x, y).fit_path(settings)(probe)
    for setting, labels in zip(settings, paths, strict=True):
        assert (labels != svm.SVC(**setting).fit(x, y).predict(probe)).sum() <= 2
    assert (paths[0] != paths[1]).sum() > 10


def test_a_path_takes_fewer_steps_than_separate_solves():
    x, y = blobs((300, 300), features=6, spread=2)
    problem, kernel = training.Problem(x, y, np.ones(len(y))), Kernel.named("rbf", 0.2, 3, 0)
    path = training.path_of(2.0 ** np.arange(-3, 12, 2))[0]
    separate = sum(problem.fit_path(kernel, path[c : c + 1]).steps.sum() for c in range(len(path)))
    assert problem.fit_path(kernel, path).steps.sum() < 0.7 * separate


def test_a_capped_solve_ends_the_larger_values_of_c(monkeypatch):
    monkeypatch.setattr(training, "step_cap", lambda samples: 400)
    x, y = blobs((60, 60, 60), spread=3)
    settings = [{"kernel": "linear", "C": c} for c in (0.001, 100.0, 100.001)]
    small, capped, larger = SvmTrainer(x, y).fit_path(settings)(x)
    assert np.array_equal(small, svm.SVC(**settings[0]).fit(x, y).predict(x))
    assert capped is None
    assert larger is None


def test_an_intercept_that_is_not_unique_is_the_middle_of_its_interval():
    # Every variable is at its bound, but for rounding, which sends libsvm to either end.
    x, y = blobs((150, 40), spread=1.5)
    (labels,) = SvmTrainer(x, y).fit_path(
        [{"kernel": "rbf", "gamma": 0.1, "C": 0.001, "class_weight": "balanced"}]
    )(x)
    assert min((labels[y == 0] == 0).mean(), (labels[y == 1] == 1).mean()) > 0.5
