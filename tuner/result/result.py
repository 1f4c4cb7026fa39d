"""A job's record together with its models."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, SkipValidation

from tuner._common.arrays import Array
from tuner._common.errors import unknown
from tuner.records.job import BASELINE, JobRecord
from tuner.result.model import Model


class Result(JobRecord):
    fitted: SkipValidation[Mapping[str, Model]] = Field(exclude=True)

    def model(self, use: str | None = None) -> Model:
        """The best model, or the one that `use` names, or the best of the family that it names."""
        if use == f"{self.models[BASELINE].family}.{BASELINE}":
            use = BASELINE
        if use is None or use in self.fitted:
            return self.fitted[use or self.best_name]
        if use not in self.leaders:
            raise unknown("model", use, self.fitted)
        return self.fitted[self.leaders[use]]

    def predict(self, X: Any, use: str | None = None) -> Array:
        """Labels or quantities for an array or a data frame."""
        return self.model(use).predict(X)

    def predict_proba(self, X: Any, use: str | None = None) -> Array:
        """(row, class): calibrated probabilities, in the order of `classes`."""
        return self.model(use).probabilities(X)

    def predict_interval(self, X: Any, coverage: float = 0.9, use: str | None = None) -> Array:
        """(row, low and high): a conformal interval, which holds that share of the quantities."""
        return self.model(use).interval(X, coverage)

    def _repr_html_(self) -> str:
        from tuner.report.page import notebook_html  # which predicting need not wait for

        return notebook_html(self)
