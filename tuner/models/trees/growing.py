"""The trees that scikit-learn's estimators would grow, from its builder directly.

The estimators check their input again for each tree, under the GIL, which on a few thousand
samples takes as long as growing it.
"""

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

UNBOUNDED = 2**31 - 1


@dataclass(frozen=True)
class TreeTrainer(Trainer):
    x: Array  # float32, by column
    codes: Ints
    seed: int

    def _grow(self, setting: Setting, weights: Floats | None, random: Any) -> Any:
        from sklearn.tree import _classes as parts

        current_worker().check()
        width, classes = self.x.shape[1], np.array([self.codes.max() + 1], np.intp)
        leaf, depth = setting["min_samples_leaf"], setting.get("max_depth") or UNBOUNDED
        criterion = parts.CRITERIA_CLF[setting.get("criterion", "gini")](1, classes)
        features = min(setting.get("max_features") or width, width)  # some may be switched off
        splitter = parts.DENSE_SPLITTERS["best"](criterion, features, leaf, 0.0, random, None)
        tree = parts.Tree(width, classes, 1)
        builder = parts.DepthFirstTreeBuilder(splitter, 2 * leaf, leaf, 0.0, depth, 0.0)
        builder.build(tree, self.x, self.codes[:, None].astype(float), weights, None)
        if not setting.get("ccp_alpha"):
            return tree
        pruned = parts.Tree(width, classes, 1)
        parts._build_pruned_tree_ccp(pruned, tree, setting["ccp_alpha"])
        return pruned

    def _bagged(self, setting: Setting, weights: Floats | None, seeds: Ints) -> list[Any]:
        from sklearn.ensemble._forest import _generate_sample_indices

        random, count, trees = np.random.RandomState(0), len(self.codes), []
        for seed in seeds:  # seeding a generator is far quicker than making one
            random.seed(seed)
            drawn = _generate_sample_indices(random, count, count, weights)
            random.seed(seed)
            copies = np.bincount(drawn, minlength=count).astype(np.float64)
            trees.append(self._grow(setting, copies, random))
        return trees

    def fit(self, setting: Setting, workers: Workers | None) -> tuple[Forest, bool]:
        """A forest if the setting has `n_estimators`, and else one tree on all the samples."""
        random, weighting = np.random.RandomState(self.seed), setting.get("class_weight")
        weights = class_weights(weighting, self.codes)[self.codes] if weighting else None
        if "n_estimators" in setting:
            seeds = random.randint(UNBOUNDED, size=int(setting["n_estimators"]))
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
