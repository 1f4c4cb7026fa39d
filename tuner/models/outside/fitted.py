"""Fitted estimators as tuner's predictors."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.data.categories import Categories, decoded
from tuner.models.family import Classifier, Predictor
from tuner.models.outside.storing import dumped, loaded


@cache
def _libraries(kind: str) -> Any:
    """Looked for once for each kind of estimator, since each may load its own."""
    return ThreadpoolController()


@contextmanager
def on_one_thread(estimator: Any) -> Iterator[None]:
    """Our workers fill the cores, and OpenMP's threads would spin while they wait for one."""
    with _libraries(type(estimator).__module__).limit(limits=1, user_api="openmp"):
        yield


def _holds(dtype: str, values: Any) -> bool:
    whole = dtype.lower().startswith(("int", "uint", "bool"))
    gaps_fit = values.notna().all() or dtype[0].isupper() or dtype == "boolean"
    return bool(whole and gaps_fit and not (values % 1).any())


@dataclass(frozen=True)
class Frame:
    """How samples become the data frame that they were."""

    features: list[str]
    categories: Categories
    dtypes: Mapping[str, str]

    def __call__(self, x: Floats) -> Any:
        table = decoded(x, self.features, self.categories)
        # Text may have been read as numbers, and NumPy's integers and booleans hold no gaps.
        kept = (
            name
            for name, kind in self.dtypes.items()
            if name in self.categories or _holds(kind, table[name])
        )
        return table.astype({name: self.dtypes[name] for name in kept})


@dataclass(frozen=True)
class Fitted(Predictor):
    estimator: Any
    frame: Frame | None
    classes: int  # 0 for regression

    def _ask(self, method: str, x: Floats) -> Array:
        if not len(x):  # which scikit-learn refuses
            return np.empty((0, self.classes) if method == "predict_proba" else 0)
        try:
            with on_one_thread(self.estimator):
                found = getattr(self.estimator, method)(self.frame(x) if self.frame else x)
        except ValueError as error:
            raise InputError(f"The estimator refuses these rows: {error}") from error
        return np.asarray(found)

    def predict(self, x: Floats) -> Array:
        return self._ask("predict", x).reshape(len(x)).astype(np.int64 if self.classes else float)

    def arrays(self) -> dict[str, Array]:
        frame = json.dumps(self.frame and asdict(self.frame)).encode()
        parts = {"estimator": dumped(self.estimator), "frame": frame}
        return {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}


class FittedClassifier(Fitted, Classifier):
    def probabilities(self, x: Floats) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return self._ask("predict_proba", x).astype(np.float64)
        codes: Ints = self.predict(x)
        return np.eye(self.classes)[codes]

    def decide(self, x: Floats) -> Floats:
        estimator = self.estimator
        if hasattr(estimator, "predict_proba") or not hasattr(estimator, "decision_function"):
            return super().decide(x)
        scores, (first, second) = (
            self._ask("decision_function", x),
            np.triu_indices(self.classes, 1),
        )
        if scores.ndim == 1:
            return -scores.reshape(len(x), 1).repeat(len(first), axis=1)
        by_pair = getattr(estimator, "decision_function_shape", None) == "ovo"
        return scores if by_pair else np.asarray(scores[:, first] - scores[:, second])


def as_predictor(estimator: Any, frame: Frame | None, classes: int) -> Fitted:
    return (FittedClassifier if classes else Fitted)(estimator, frame, classes)


def restored(arrays: Mapping[str, Array], classes: int) -> Fitted:
    frame = json.loads(arrays["frame"].tobytes())
    return as_predictor(loaded(arrays["estimator"].tobytes()), frame and Frame(**frame), classes)
