import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

from tuner import InputError
from tuner.tasks.splits import make_folds, outer_folds


def test_plain_folds_are_scikit_learns():
    codes = np.random.default_rng(0).integers(3, size=100)
    theirs = StratifiedKFold(5, shuffle=True, random_state=7).split(codes, codes)
    for fold, (_, test) in zip(make_folds(codes, np.arange(100), 5, 7), theirs, strict=True):
        assert np.array_equal(fold.test, test)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 14)), min_size=12, max_size=60),
    st.integers(2, 6),
    st.integers(0, 100),
)
def test_no_group_is_divided_and_every_fold_trains_on_every_class(samples, count, seed):
    codes, groups = np.array(samples).T
    codes = np.unique(codes, return_inverse=True)[1]
    assume(len(set(groups)) > 2 * len(set(codes)))
    folds = make_folds(codes, groups, count, seed)
    tested = np.concatenate([fold.test for fold in folds])
    assert len(set(tested)) == len(tested)
    for train, test in folds:
        assert len(test) > 0
        assert sorted([*train, *test]) == list(range(len(codes)))
        assert not set(groups[train]) & set(groups[test])
        assert set(codes[train]) == set(codes)


def test_grouped_folds_are_stratified_and_follow_the_seed():
    groups = np.repeat(np.arange(60), np.random.default_rng(0).integers(10, 30, 60))
    codes = groups % 3
    folds = make_folds(codes, groups, 5, 0)
    shares = [np.bincount(codes[fold.test]) / np.bincount(codes) for fold in folds]
    assert np.abs(np.array(shares) - 0.2).max() < 0.04
    assert set(folds[0].test) != set(make_folds(codes, groups, 5, 1)[0].test)


def test_a_class_with_one_group_always_trains():
    groups = np.repeat(np.arange(11), 5)
    codes = np.minimum(groups // 5, 2)
    tested = np.concatenate([fold.test for fold in make_folds(codes, groups, 5, 0)])
    assert sorted(tested) == list(range(50))


def test_nothing_to_validate_on():
    with pytest.raises(InputError, match="too little"):
        make_folds(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 1]), 5, 0)


@pytest.mark.parametrize(
    ("codes", "groups", "design"),
    [
        (np.arange(400) % 2, np.arange(400), "holdout"),
        (np.arange(396) % 2, np.arange(396), "nested"),  # 99 groups in the quarter
        (np.arange(4000) // 2000, np.arange(4000) // 100, "nested"),  # many samples, few groups
        (np.r_[np.arange(600) % 2, 2], np.arange(601), "holdout"),  # class 2 cannot be assessed
        (np.arange(5000) % 2, np.minimum(np.arange(5000), 900), "nested"),  # one huge group
    ],
)
def test_choice_of_design(codes, groups, design):
    assert outer_folds(codes, groups, 0)[0] == design
