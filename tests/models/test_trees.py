import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from tests.helpers import blobs, skip_below
from tuner.models.family import get_family
from tuner.models.trees.forest import Forest
from tuner.parallel.workers import Workers

X, Y = blobs((80, 40, 20, 10), features=6, spread=2)
NEW = blobs((700,) * 4, features=6, spread=3, seed=1)[0]


@pytest.mark.parametrize(
    ("name", "theirs", "setting"),
    [
        ("cart", DecisionTreeClassifier, {}),
        ("cart", DecisionTreeClassifier, {"criterion": "entropy", "ccp_alpha": 0.02}),
        ("cart", DecisionTreeClassifier, {"min_samples_leaf": 200}),
        ("cart", DecisionTreeClassifier, {"class_weight": "balanced", "max_depth": 3}),
        ("random_forest", RandomForestClassifier, {"n_estimators": 30, "min_samples_leaf": 3}),
        ("random_forest", RandomForestClassifier, {"class_weight": "balanced", "ccp_alpha": 0.01}),
    ],
)
def test_shares_are_scikit_learns(name, theirs, setting):
    if name == "random_forest" and "class_weight" in setting:
        skip_below("scikit-learn", "1.9", "weights the trees, and not their draws")
    setting = get_family(name).baseline(6) | setting
    with Workers(2) as workers:
        ours = get_family(name).trainer(X, Y, seed=7).fit(setting, workers)[0]
    expected = theirs(**setting, random_state=7).fit(X, Y)
    assert ours.probabilities(NEW) == pytest.approx(expected.predict_proba(NEW))
    assert np.array_equal(ours.predict(NEW), expected.predict(NEW))


@pytest.mark.parametrize(
    ("name", "value"),
    [("rights", 0), ("rights", 10**6), ("features", 6), ("classes", 4), ("starts", 10**6)],
)
def test_damaged_trees_are_refused_before_compiled_code_walks_them(name, value):
    family = get_family("cart")
    arrays = family.trainer(X, Y, 0).fit(family.baseline(6), None)[0].arrays()
    Forest.restore(arrays, 6, 4)
    arrays[name][0] = value
    with pytest.raises(ValueError, match="do not fit together"):
        Forest.restore(arrays, 6, 4)
