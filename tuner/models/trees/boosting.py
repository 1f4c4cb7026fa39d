"""scikit-learn's histogram gradient boosting as a model family."""

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from tuner._common.arrays import Array, Floats, is_quantity
from tuner._common.errors import InputError
from tuner.models.family import Family
from tuner.models.outside.fitted import Fitted, as_predictor, on_one_thread, restored
from tuner.parallel.workers import current_worker
from tuner.search import parameters
from tuner.search.parameters import Branch, Range, Setting

WHOLE = {"max_iter": (10_000, 1), "max_leaf_nodes": (10**5, 2), "min_samples_leaf": (10**6, 1)}
# A fit on fewer values is mostly Python. Threads that pass the GIL to and fro at each of its small
# steps are slower than one thread, so they take turns.
FEW_VALUES = 15_000
_turn = threading.Lock()


class BoostingFamily(Family):
    title = "histogram gradient boosting model (scikit-learn)"

    def baseline(self, features: int) -> Setting:
        shape = {"max_leaf_nodes": 31, "min_samples_leaf": 20, "max_features": 1.0}
        return {"max_iter": 100, "learning_rate": 0.1, **shape, "l2_regularization": 0.0}

    def space(self, features: int) -> Branch:
        return {
            "max_iter": (100,),
            "learning_rate": Range(0.03, 0.3, log=True),
            "max_leaf_nodes": Range(4, 64, log=True),
            "min_samples_leaf": Range(2, 40, log=True),
            "max_features": Range(0.2, 1.0),
            "l2_regularization": (1.0,),
        }

    def check(self, name: str, value: Any, features: int) -> Any:
        if name in WHOLE:
            return parameters.whole(name, value, *WHOLE[name])
        if name == "l2_regularization" and value == 0:
            return 0.0
        if parameters.positive(name, value) > 1 and name == "max_features":
            raise InputError(
                f"space.{name}: boosting takes a share of the features, not {value:g}."
            )
        return float(value)

    def complexity(self, setting: Setting) -> tuple[float, ...]:
        return (setting["max_leaf_nodes"],)

    def fit(self, setting: Setting, x: Floats, y: Array, seed: int) -> Fitted:
        from sklearn import ensemble

        kind = f"HistGradientBoosting{'Regressor' if is_quantity(y) else 'Classifier'}"
        # Stopping early would hold out single samples, which divides groups and rare classes.
        estimator = getattr(ensemble, kind)(**setting, early_stopping=False, random_state=seed)
        with _turn if x.size < FEW_VALUES else nullcontext(), on_one_thread(estimator):
            current_worker().check()  # time may have run out while it waited
            estimator.fit(x, y)
        return as_predictor(estimator, None, 0 if is_quantity(y) else int(y.max()) + 1)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Fitted:
        return restored(arrays, classes)

    def regression(self) -> Family:
        return self
