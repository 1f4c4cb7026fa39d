"""A user's estimator as a family: as it is given, but for the parameters that are searched."""

import ast
import pkgutil
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from tuner._common.arrays import Array, Floats, in_turns, is_quantity, plain
from tuner._common.errors import InputError, outage_of
from tuner.data.samples import Samples, typical_row
from tuner.models.calibration import Calibration, HeldOut
from tuner.models.family import Family
from tuner.models.outside.fitted import Fitted, Frame, as_predictor, on_one_thread, restored
from tuner.models.outside.storing import dumped, loaded
from tuner.search.choices import Choices, label
from tuner.search.parameters import Branch, Range, Setting, Values, WholeRange

TRIED = 200  # samples on which an estimator shows what it takes


def _checked_class(kind: Any, name: str) -> Any:
    if not (isinstance(kind, type) and all(hasattr(kind, m) for m in ("fit", "get_params"))):
        raise InputError(f"model: {name} is not an estimator with scikit-learn's interface.")
    return kind


def import_path(estimator: Any) -> str:
    """Without the private module in which its class may be defined."""
    kind = _checked_class(
        estimator if isinstance(estimator, type) else type(estimator), repr(estimator)[:100]
    )
    return f"{re.sub(r'[.]_.*', '', kind.__module__)}.{kind.__name__}"


def imported(path: str, options: Mapping[str, Any]) -> Any:
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"model: {path} cannot be imported ({error}). Check the name.") from error
    try:
        return _checked_class(kind, path)(**options)
    except TypeError as error:
        raise InputError(f"model: {error}.") from error


def predicts_quantity(estimator: Any) -> bool | None:
    """None if it does not say."""
    with suppress(AttributeError):  # it has no tags
        return True if is_regressor(estimator) else False if is_classifier(estimator) else None
    return None


class OutsideFamily(Family):
    """Without an estimator, it only restores saved models."""

    def __init__(self, estimator: Any = None, classes: Sequence[Any] = ()) -> None:
        self.estimator, self._classes = estimator, list(classes)
        self.frame: Frame | None = None
        self._searched: list[str] = []
        self._choices: dict[str, Choices] = defaultdict(Choices)
        self._tried: tuple[Floats, Array] | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return () if self.estimator is None else tuple(self.estimator.get_params())

    def _fails(self, setting: Setting) -> bool:
        assert self._tried
        try:
            with warnings.catch_warnings(action="ignore"):
                self.fit(setting, *self._tried, seed=0).predict(self._tried[0])
        except Exception as error:
            if outage_of(error):
                raise
            return True
        return False

    def meet(self, samples: Samples, y: Array, may_be_frame: bool) -> None:
        """Settle whether it takes the table as it is: with names, categories and gaps."""
        self.title = label(self.estimator)
        gaps = np.isnan(samples.x)
        codes = np.zeros(len(y), np.int64) if is_quantity(y) else y
        rows = np.union1d(in_turns(codes, 0)[: max(TRIED, 5 * len(self._classes))], gaps.argmax(0))
        self._tried, nested = (samples.x[rows], y[rows]), "__" in "".join(self.parameters)
        if may_be_frame and (samples.categories or gaps.any() or (nested and samples.named)):
            self.frame = Frame(samples.features, samples.categories, samples.dtypes)
            if not self._fails({}):
                return
        frame, self.frame = self.frame, None
        self._tried = np.where(gaps[rows], typical_row(samples.x), samples.x[rows]), y[rows]
        if frame and self._fails({}):  # then its errors should be about the user's own table
            self.frame, self._tried = frame, (samples.x[rows], y[rows])

    def check_storable(self) -> None:
        try:
            loaded(dumped(self.estimator))
        except Exception as error:
            raise InputError(
                f"The estimator cannot be stored without pickle ({error}). Use named functions "
                "and classes in it, or run without `out` and with tracking=False."
            ) from error

    def _written(self, name: str, value: Any) -> Any:
        """A list becomes a tuple, so that job.yaml gives the same text again."""
        return self._choices[name].add(tuple(value) if type(value) is list else plain(value))

    def _meant(self, name: str, value: Any) -> Any:
        meant = self._choices[name].objects.get(value, value)
        if isinstance(meant, str) and meant.startswith(("(", "{")):
            with suppress(ValueError, SyntaxError):  # as job.yaml has it
                return ast.literal_eval(meant)
        return meant

    def _values(self, name: str, values: Values) -> Values:
        if not isinstance(values, Range):
            return tuple(dict.fromkeys(self._written(name, value) for value in values))
        low, high = values.low, values.high
        if not (low % 1 or high % 1) and self._fails({name: low + 0.5}):
            return WholeRange(int(low), int(high), values.log)
        return values

    def branches(self, given: Branch, features: int) -> list[Branch]:
        if not given:
            raise InputError(
                f"{type(self.estimator).__name__} needs a space with some of its parameters, such "
                f"as {{{self.parameters[0] if self.parameters else 'name'}: [...]}}."
            )
        self._searched += given
        return [{name: self._values(name, values) for name, values in given.items()}]

    def baseline(self, features: int) -> Setting:
        given = self.estimator.get_params()
        return {name: self._written(name, given[name]) for name in self._searched}

    def fit(self, setting: Setting, x: Floats, y: Array, seed: int) -> Fitted:
        values = {name: self._meant(name, value) for name, value in setting.items()}
        estimator = clone(self.estimator).set_params(**clone(values, safe=False))
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: seed})
            elif name.endswith("class_weight") and isinstance(value, dict):  # it trains on codes
                codes = {code: value.get(label, 1) for code, label in enumerate(self._classes)}
                estimator.set_params(**{name: codes})
        with on_one_thread(estimator):
            estimator.fit(self.frame(x) if self.frame else x.copy(), y)
        return as_predictor(estimator, self.frame, 0 if is_quantity(y) else int(y.max()) + 1)

    def calibrate(self, held: HeldOut) -> Calibration | None:
        return None if hasattr(self.estimator, "predict_proba") else super().calibrate(held)

    def restore(
        self, setting: Setting, arrays: Mapping[str, Array], features: int, classes: int
    ) -> Fitted:
        return restored(arrays, classes)
