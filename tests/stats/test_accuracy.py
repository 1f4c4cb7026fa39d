import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import tuner
from tuner.stats.accuracy import percentage_deviation


def from_matrix(text, **options):
    """Assess the labels behind a matrix whose rows are the map and whose columns the reference."""
    matrix = np.array([row.split() for row in text.split("/")], int)
    mapped, reference = np.divmod(np.repeat(np.arange(matrix.size), matrix.ravel()), len(matrix))
    found = tuner.assess(reference, mapped, **options)
    assert found.error_matrix == matrix.tolist()
    return found


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [  # Tables 3, 5 and 6 of the LS-SVM agreement study, recomputed.
        (
            "88 3 4 0 11 8 0 / 3 49 2 9 2 3 0 / 2 4 28 19 0 0 0 / 2 6 7 33 0 0 0 / "
            "9 1 0 1 17 3 1 / 2 2 0 0 0 14 0 / 3 0 0 0 2 0 24",
            (0.6989, 0.6305, (0.65, 0.748), (0.807, 0.772)),
        ),
        (
            "74 8 2 3 8 7 2 / 3 29 5 12 1 1 0 / 3 3 26 11 0 2 0 / 0 9 6 35 3 1 0 / "
            "23 3 2 0 19 1 0 / 6 13 0 1 0 16 0 / 0 0 0 0 1 0 23",
            (0.6133, 0.531, (0.562, 0.665), (0.679, 0.712)),
        ),
        (
            "95 15 7 2 14 13 5 / 9 34 3 12 3 5 0 / 1 5 22 19 1 2 1 / 1 7 4 27 4 0 0 / "
            "2 3 5 2 10 0 1 / 1 1 0 0 0 8 0 / 0 0 0 0 0 0 18",
            (0.5912, 0.4852, (0.539, 0.643), (0.872, 0.629)),
        ),
        (
            "69 5 1 1 4 5 1 / 2 21 3 7 0 1 0 / 1 1 18 7 0 1 0 / 0 6 3 22 2 0 0 / "
            "1 0 2 0 7 0 0 / 0 0 0 0 0 7 0 / 0 0 0 0 0 0 17",
            (0.7488, 0.6803, (0.689, 0.809), (0.945, 0.802)),
        ),
        (
            "29 0 1 0 8 4 0 / 0 26 0 5 0 2 0 / 1 2 10 9 0 0 0 / 0 2 3 11 0 0 0 / "
            "3 1 0 0 10 1 0 / 2 1 0 0 0 7 0 / 1 0 0 0 1 0 7",
            (0.6803, 0.6128, (0.601, 0.759), (0.806, 0.69)),
        ),
    ],
)
def test_published_matrices(matrix, expected):
    found = from_matrix(matrix, interval="normal")
    accuracy, kappa, interval, first_class = expected
    assert (round(found.overall_accuracy, 4), round(found.kappa, 4)) == (accuracy, kappa)
    assert tuple(round(end, 3) for end in found.interval) == interval
    assert (round(found.producers_accuracy[0], 3), round(found.users_accuracy[0], 3)) == first_class


def test_matrices_of_the_sampling_design_study():
    forest = from_matrix(
        "74 6 3 0 0 1 5 7 5 / 15 65 36 5 3 11 52 7 12 / 1 8 60 1 4 1 0 1 0 / "
        "0 6 0 79 10 9 0 0 0 / 0 0 0 3 59 0 2 0 0 / 2 14 1 12 21 77 19 7 0 / "
        "0 1 0 0 3 1 22 0 0 / 2 0 0 0 0 0 0 77 2 / 6 0 0 0 0 0 0 1 81",
    )
    rvm = from_matrix(
        "46 4 1 0 0 1 0 1 4 / 4 33 1 1 2 3 7 0 1 / 0 5 68 2 0 11 13 0 2 / "
        "1 6 0 52 3 19 16 2 0 / 2 9 3 11 59 10 18 1 0 / 0 9 0 5 4 30 13 0 0 / "
        "3 5 0 2 8 3 7 3 0 / 5 1 0 1 0 1 1 65 3 / 15 4 1 1 0 1 0 3 66",
    )
    assert (round(forest.overall_accuracy, 4), round(forest.kappa, 4)) == (0.66, 0.6175)
    assert round(rvm.overall_accuracy, 4) == 0.6246


def test_percentage_deviation_is_relative():
    assert round(percentage_deviation(81.77, 74.55), 2) == 9.68
    assert percentage_deviation(0.5, 0.0) is None


def test_producers_and_users_accuracy_are_not_swapped():
    found = tuner.assess(["A", "A", "B"], ["A", "B", "B"])
    assert found.producers_accuracy == {"A": 0.5, "B": 1}
    assert found.users_accuracy == {"A": 1, "B": 0.5}


def test_a_class_that_is_only_predicted_counts_as_errors_but_not_in_averages():
    found = tuner.assess(["A", "A", "B", "B"], ["A", "C", "B", "B"])
    assert (found.overall_accuracy, found.balanced_accuracy) == (0.75, 0.75)
    assert (found.f1["C"], found.users_accuracy["C"]) == (None, 0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=60))
def test_agrees_with_scikit_learn_and_statsmodels(pairs):
    truth, guess = np.array([(0, 0), (1, 2), (2, 2), (3, 1), *pairs]).T
    found = tuner.assess(truth, guess)
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(truth, guess))
    assert found.f1_macro == pytest.approx(metrics.f1_score(truth, guess, average="macro"))
    assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
    wilson = proportion_confint((truth == guess).sum(), len(truth), method="wilson")
    assert found.interval == pytest.approx(wilson)


@pytest.mark.parametrize("guess", ["A", "B"])
@pytest.mark.parametrize(
    "options", [{}, {"interval": "normal"}, {"groups": [0, 0, 1, 1]}, {"groups": [0] * 4}]
)
def test_an_interval_never_has_zero_width(guess, options):
    found = tuner.assess(["A"] * 4, [guess] * 4, **options)
    assert 0 <= found.interval[0] <= found.overall_accuracy <= found.interval[1] <= 1
    assert found.interval[1] - found.interval[0] > 0.1


def coverage(draw, truth):
    rng, intervals = np.random.default_rng(0), []
    for _ in range(600):
        right, groups = draw(rng)
        intervals.append(tuner.assess(np.ones(len(right), bool), right, groups).interval)
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize(("n", "truth"), [(30, 0.9), (200, 0.7)])
def test_wilson_coverage(n, truth):
    assert 0.93 <= coverage(lambda rng: (rng.random(n) < truth, None), truth) <= 0.985


@pytest.mark.parametrize("count", [10, 40])
def test_coverage_with_groups(count):
    def draw(rng):
        groups = np.repeat(np.arange(count), rng.integers(10, 80, count))
        return rng.random(len(groups)) < rng.beta(2.4, 0.6, count)[groups], groups

    assert 0.91 <= coverage(draw, 0.8) <= 0.99
    assert coverage(lambda rng: (draw(rng)[0], None), 0.8) < 0.6
