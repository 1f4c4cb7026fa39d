import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.multiclass import OneVsOneClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tests.helpers import statlog, tune
from tuner.models.rvm.family import RvmTrainer


def landsat():
    (x, y), (new, truth) = statlog("train"), statlog("test")
    scale, classes = StandardScaler().fit(x).transform, np.unique(y)
    return scale(x[::5]), classes.searchsorted(y[::5]), scale(new), classes.searchsorted(truth)


def moons():
    return *make_moons(400, noise=0.3, random_state=0), *make_moons(4000, noise=0.3, random_state=1)


@pytest.mark.parametrize(("data", "gamma"), [(landsat, 1 / 36), (moons, 1.0)])
def test_it_is_as_accurate_as_fastrvm_with_a_fraction_of_the_svms_vectors(data, gamma):
    theirs = pytest.importorskip("fastrvm").RVC(kernel="rbf", gamma=gamma, fit_intercept=True)
    x, y, new, truth = data()
    ours, converged = RvmTrainer(x, y).fit({"kernel": "rbf", "gamma": gamma}, None)
    expected = OneVsOneClassifier(theirs).fit(x, y).score(new, truth)
    assert converged
    assert np.mean(ours.predict(new) == truth) == pytest.approx(expected, abs=0.01)
    assert 4 * ours.vectors < len(SVC(gamma=gamma).fit(x, y).support_)


def test_its_posterior_is_near_the_true_one():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-3, 3, (2000, 1)), np.linspace(-2.5, 2.5, 21)[:, None]
    y = rng.random(2000) < 1 / (1 + np.exp(-2 * x[:, 0]))
    result = tune(x, y.astype(int), model="rvm")
    assert result.predict_proba(new)[:, 1] == pytest.approx(
        1 / (1 + np.exp(-2 * new[:, 0])), abs=0.06
    )


def test_samples_that_say_nothing_give_the_prior():
    result = tune(np.tile([[0.0], [1.0]], (200, 1)), np.repeat([0, 1, 1, 1], 100), model="rvm")
    assert result.predict_proba([[0.5]])[0] == pytest.approx([0.25, 0.75], abs=0.01)
