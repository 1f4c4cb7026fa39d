from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import tuner
from tests.helpers import blobs, tune
from tuner.models.lssvm import LONG_PATH, LssvmTrainer
from tuner.parallel.workers import Workers

X, Y = blobs((25, 20, 15, 10), spread=1.5)
GROUPS = {
    "single": np.arange(70),
    "pure": np.arange(70) // 5,
    "mixed": np.random.default_rng(0).integers(0, 20, 70),
}


def textbook(x, y, c, gamma, new):
    """Decisions and votes from the bordered system of Suykens and Vandewalle."""
    decisions, votes = [], np.zeros((len(new), y.max() + 1))
    for a, b in combinations(range(y.max() + 1), 2):
        own, signs = x[(y == a) | (y == b)], np.where(y[(y == a) | (y == b)] == a, 1.0, -1.0)
        system = np.ones((len(own) + 1, len(own) + 1))
        system[0, 0], system[1:, 1:] = 0, rbf_kernel(own, gamma=gamma) + np.eye(len(own)) / c
        bias, *alpha = np.linalg.solve(system, [0, *signs])
        decisions.append(rbf_kernel(new, own, gamma) @ alpha + bias)
        votes[np.arange(len(new)), np.where(decisions[-1] > 0, a, b)] += 1
    return np.transpose(decisions), votes.argmax(axis=1)


def path(count, gamma=0.4):
    return [{"kernel": "rbf", "C": c, "gamma": gamma} for c in np.geomspace(0.1, 2000, count)]


def refitted(x, y, setting, groups):
    found = np.empty(len(y), int)
    for out in (groups == group for group in set(groups)):
        found[out] = textbook(x[~out], y[~out], setting["C"], setting["gamma"], x[out])[1]
    return found


def test_decisions_are_the_textbooks():
    new = blobs((50,) * 4, seed=1)[0]
    with Workers(2) as workers:
        classifier, _ = LssvmTrainer(X, Y).fit({"kernel": "rbf", "C": 8.0, "gamma": 0.4}, workers)
    assert classifier.decide(new) == pytest.approx(textbook(X, Y, 8, 0.4, new)[0], abs=1e-4)


@pytest.mark.parametrize("count", [3, LONG_PATH])
def test_a_path_predicts_as_each_of_its_settings_does(count):
    new = blobs((50,) * 4, spread=2, seed=1)[0]
    found = LssvmTrainer(X, Y).fit_path(path(count))(new)
    assert np.array_equal(found, [textbook(X, Y, s["C"], 0.4, new)[1] for s in path(count)])


@pytest.mark.parametrize("kind", GROUPS)
def test_leaving_out_equals_brute_force(kind):
    order = np.random.default_rng(1).permutation(70)
    x, y, groups = X[order], Y[order], GROUPS[kind][order]
    found = LssvmTrainer(x, y).leave_out(path(4), groups)
    assert np.array_equal(found, [refitted(x, y, setting, groups) for setting in path(4)])
    assert 0.3 < np.mean(found == y) < 0.9


def test_a_job_scores_by_leave_one_out():
    result = tune(X, Y, test=(X, Y), model="lssvm", folds="loo")
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    for trial in result.trials:
        right = refitted(scaled, Y, trial.params, GROUPS["single"]) == Y
        assert trial.score == pytest.approx(right.mean())


def test_what_it_cannot_do_is_refused_before_the_first_trial():
    with pytest.raises(tuner.InputError, match="only lssvm has leave-one-out"):
        tune(X, Y, model="lssvm,svm", folds="loo")
    with pytest.raises(tuner.InputError, match=r"lssvm needs .* GB"):
        tune(*blobs((9000, 9000)), model="lssvm")
    with pytest.raises(tuner.InputError, match="lssvm has none of the kernels"):
        tune(X, Y, model="lssvm", kernel="linear")
