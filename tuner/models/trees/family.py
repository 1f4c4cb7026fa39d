"""scikit-learn's decision tree and random forest as model families."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.compiled import announced_compiling
from tuner._common.errors import unknown
from tuner.models.family import Family
from tuner.models.trees.forest import Forest, Nodes
from tuner.models.trees.growing import TreeTrainer
from tuner.models.weights import class_weight
from tuner.search import parameters
from tuner.search.parameters import Branch, Range, Setting, Values

SHARED = ("max_features", "min_samples_leaf", "max_depth", "criterion", "ccp_alpha", "class_weight")
LIMITS = {"n_estimators": 10_000, "min_samples_leaf": 10**6, "max_depth": 1000}
CRITERIA = ("gini", "entropy")


def _value(name: str, value: Any, features: int) -> Any:
    word = str(value).casefold()
    if name == "class_weight":
        return class_weight(value)
    if name == "criterion":
        if word not in CRITERIA:
            raise unknown(name, value, CRITERIA)
        return word
    if name == "ccp_alpha":
        return 0.0 if value == 0 else parameters.positive(name, value)
    if name == "max_features":
        named = {"sqrt": math.sqrt(features), "log2": math.log2(features), "none": features}
        return (
            max(1, int(named[word])) if word in named else parameters.whole(name, value, features)
        )
    if name == "max_depth" and word == "none":
        return None
    return parameters.whole(name, value, LIMITS[name])


def _counted(values: Values, features: int) -> Values:
    """Shares of the features, as scikit-learn takes them, as numbers of features."""
    given = (values.low, values.high) if isinstance(values, Range) else values
    shares = [v for v in given if isinstance(v, float) and 0 < v <= 1]
    counting = isinstance(values, Range) or any(isinstance(v, float) and v > 1 for v in given)
    if not shares or (counting and min(shares) == 1):
        return values
    counts = tuple(max(1, int(v * features)) if v in shares else v for v in given)
    return Range(counts[0], counts[1], values.log) if isinstance(values, Range) else counts


@cache
def _prepare() -> None:
    leaf = Nodes(*map(np.array, ([0], [0], [np.nan], [0], [0, 1], [0], [1.0])))
    with announced_compiling("the trees' predictor"):
        Forest.restore(leaf._asdict(), 1, 1).predict(np.zeros((1, 1)))


class _TreeFamily(Family):
    def load(self) -> None:
        super().load()
        _prepare()

    def check(self, name: str, value: Any, features: int) -> Any:
        return _value(name, value, features)

    def branches(self, given: Branch, features: int) -> list[Branch]:
        if "max_features" in given:
            given = {**given, "max_features": _counted(given["max_features"], features)}
        return super().branches(given, features)

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        pruning = setting.get("ccp_alpha", 0.0)
        return -setting["min_samples_leaf"], -pruning, setting.get("max_features", 0)

    def trainer(self, x: Floats, y: Ints, seed: int) -> TreeTrainer:
        return TreeTrainer(np.asfortranarray(x, np.float32), y, seed)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Forest:
        return Forest.restore(arrays, features, classes)


class ForestFamily(_TreeFamily):
    title = "random forest (scikit-learn)"
    parameters = ("n_estimators", *SHARED)

    def baseline(self, features: int) -> Setting:
        return {"n_estimators": 100, "max_features": math.isqrt(features), "min_samples_leaf": 1}

    def space(self, features: int) -> Branch:
        return {
            "n_estimators": (100,),
            "max_features": Range(1, min(features, 3 * math.isqrt(features)), log=True),
            "min_samples_leaf": Range(1, 8, log=True),
        }


class CartFamily(_TreeFamily):
    title = "classification tree (CART, scikit-learn)"
    parameters = SHARED

    def baseline(self, features: int) -> Setting:
        return {"criterion": "gini", "min_samples_leaf": 1, "ccp_alpha": 0.0}

    def space(self, features: int) -> Branch:
        return {
            "criterion": CRITERIA,
            "min_samples_leaf": Range(1, 32, log=True),
            "ccp_alpha": Range(1e-5, 0.03, log=True),
        }
