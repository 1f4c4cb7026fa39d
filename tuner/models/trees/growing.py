"""The trees that scikit-learn's tree and forest would grow, on our threads."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.family import Trainer
from tuner.models.trees.forest import Forest
from tuner.models.weights import class_weights
from tuner.parallel.workers import Workers, current_worker
from tuner.search.parameters import Setting

LARGEST_SEED = 2**31 - 1
OF_THE_FOREST = ("n_estimators", "class_weight")


@dataclass(frozen=True)
class TreeTrainer(Trainer):
    x: Array  # float32, by column
    codes: Ints
    seed: int

    def _grow(self, setting: Setting, weights: Floats | None, random: Any) -> Any:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier

        current_worker().check()
        options = {name: setting[name] for name in setting if name not in OF_THE_FOREST}
        width = self.x.shape[1]  # some features may be switched off
        options["max_features"] = min(setting.get("max_features") or width, width)
        tree = DecisionTreeClassifier(**options, random_state=random)
        # Checking the same input for every tree would take as long as growing it.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return tree.fit(self.x, self.codes, weights, check_input=False).tree_

    def _bagged(self, setting: Setting, weights: Floats | None, seeds: Ints) -> list[Any]:
        random, count, trees = np.random.RandomState(0), len(self.codes), []
        chances = None if weights is None else weights / weights.sum()
        for seed in seeds:  # seeding a generator is far quicker than making one
            random.seed(seed)
            copies = np.bincount(random.choice(count, count, p=chances), minlength=count)
            random.seed(seed)
            trees.append(self._grow(setting, copies.astype(np.float64), random))
        return trees

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Forest, bool]:
        """A forest if the setting has `n_estimators`, and else one tree on all the samples."""
        random, weighting = np.random.RandomState(self.seed), setting.get("class_weight")
        weights = class_weights(weighting, self.codes)[self.codes] if weighting else None
        if "n_estimators" in setting:
            seeds = random.randint(LARGEST_SEED, size=int(setting["n_estimators"]))
            grow = partial(self._bagged, setting, weights)
            parts = (
                workers.map(grow, np.array_split(seeds, workers.count))
                if workers
                else [grow(seeds)]
            )
            trees = [tree for part in parts for tree in part]
        else:
            trees = [self._grow(setting, weights, random)]
        return Forest.of(trees, int(self.codes.max()) + 1), True
