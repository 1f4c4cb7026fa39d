"""scikit-learn's decision tree and random forest as model families, grown on our threads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, is_quantity
from tuner._common.compiled import announced_compiling
from tuner._common.errors import unknown
from tuner.models.family import Family, Trainer
from tuner.models.trees.forest import Forest, MeanOfTrees, Nodes, Trees
from tuner.models.weights import class_weight, class_weights
from tuner.parallel.workers import Workers, current_worker
from tuner.search import parameters
from tuner.search.parameters import Branch, Range, Setting, Values

FAR_OFF = 10**4  # standard deviations from zero
LARGEST_SEED = 2**31 - 1
OF_THE_FOREST = ("n_estimators", "class_weight")
SHAPING = ("max_features", "min_samples_leaf", "max_depth")
SHARED = (*SHAPING, "criterion", "ccp_alpha", "class_weight")
LIMITS = {"n_estimators": 10_000, "min_samples_leaf": 10**6, "max_depth": 1000}
CRITERIA = ("gini", "entropy")


@dataclass(frozen=True)
class TreeTrainer(Trainer):
    x: Array  # float32, by column
    y: Array  # class codes, or quantities
    seed: int
    unit: float = 1.0  # a quantity is y × unit + origin
    origin: float = 0.0

    def _grow(self, setting: Setting, weights: Floats | None, random: Any) -> Any:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        current_worker().check()
        options = {name: setting[name] for name in setting if name not in OF_THE_FOREST}
        width = self.x.shape[1]  # some features may be switched off
        options["max_features"] = min(setting.get("max_features") or width, width)
        kind = DecisionTreeRegressor if is_quantity(self.y) else DecisionTreeClassifier
        tree = kind(**options, random_state=random)
        # Checking the same input for every tree would take as long as growing it.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return tree.fit(self.x, self.y, weights, check_input=False).tree_

    def _bagged(self, setting: Setting, weights: Floats | None, seeds: Ints) -> list[Any]:
        random, count, trees = np.random.RandomState(0), len(self.y), []
        chances = None if weights is None else weights / weights.sum()
        for seed in seeds:  # seeding a generator is far quicker than making one
            random.seed(seed)
            copies = np.bincount(random.choice(count, count, p=chances), minlength=count)
            random.seed(seed)
            trees.append(self._grow(setting, copies.astype(np.float64), random))
        return trees

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Trees, bool]:
        """A forest if the setting has `n_estimators`, and else one tree on all the samples."""
        random, weighting = np.random.RandomState(self.seed), setting.get("class_weight")
        weights = class_weights(weighting, self.y)[self.y] if weighting else None
        if "n_estimators" in setting:
            seeds = random.randint(LARGEST_SEED, size=int(setting["n_estimators"]))
            grow = partial(self._bagged, setting, weights)
            if workers:
                trees = list(chain(*workers.map(grow, np.array_split(seeds, workers.count))))
            else:
                trees = grow(seeds)
        else:
            trees = [self._grow(setting, weights, random)]
        return (
            MeanOfTrees.of(trees, 1, self.unit, self.origin)
            if is_quantity(self.y)
            else Forest.of(trees, self.y.max() + 1)
        ), True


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
            if word in named:
                return max(1, int(named[word]))
            return parameters.whole(name, value, features)
        if name == "max_depth" and word == "none":
            return None
        return parameters.whole(name, value, LIMITS[name])

    def branches(self, given: Branch, features: int) -> list[Branch]:
        if "max_features" in given:
            given = {**given, "max_features": _counted(given["max_features"], features)}
        return super().branches(given, features)

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        pruning = setting.get("ccp_alpha", 0.0)
        return -setting["min_samples_leaf"], -pruning, setting.get("max_features", 0)

    def trainer(self, x: Floats, y: Array, seed: int) -> TreeTrainer:
        columns = np.asfortranarray(x, np.float32)
        if not (is_quantity(y) and y.std() > 0):
            return TreeTrainer(columns, y, seed)
        # Rounding would hide a tiny spread from scikit-learn. A power of two changes no tree.
        unit = 2.0 ** round(math.log2(y.std()))
        origin = y.mean() if abs(y.mean()) > FAR_OFF * unit else 0.0
        return TreeTrainer(columns, (y - origin) / unit, seed, unit, origin)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Trees:
        return (Forest if classes else MeanOfTrees).restore(arrays, features, classes or 1)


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

    def regression(self) -> Family:
        return RegressionForestFamily()


class RegressionForestFamily(_TreeFamily):
    title = ForestFamily.title
    parameters = ("n_estimators", *SHAPING)

    def baseline(self, features: int) -> Setting:
        return {"n_estimators": 100, "max_features": features, "min_samples_leaf": 1}

    def space(self, features: int) -> Branch:
        return {
            "n_estimators": (100,),
            "max_features": Range(max(1, features // 8), features, log=True),
            "min_samples_leaf": Range(1, 16, log=True),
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

    def regression(self) -> Family:
        return RegressionTreeFamily()


class RegressionTreeFamily(_TreeFamily):
    title = "regression tree (CART, scikit-learn)"
    parameters = SHAPING

    def baseline(self, features: int) -> Setting:
        return {"min_samples_leaf": 1}

    def space(self, features: int) -> Branch:
        return {"min_samples_leaf": Range(1, 64, log=True)}
