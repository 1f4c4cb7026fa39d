"""A job's record together with its models."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, SkipValidation

from tuner._common.arrays import Array
from tuner._common.errors import unknown
from tuner.records.job import BASELINE, JobRecord
from tuner.result.model import Model


class Result(JobRecord):
    """What a job found, with its trained models. `run`, `tune` and `load` return one.

    It has an attribute for each field of `result.json`. These are the main ones.

    Attributes:
        verdict: A few sentences on whether the best model beat the untuned one.
        models: The finalists by name: `"default"`, each strategy's best, and any `"vote"`. Each has
            its `params`, its `cv_score`, and in `test` its accuracy or its errors.
        scores: Each finalist's `value` of the job's metric, on the assessed samples.
        comparisons: The test of each pair of finalists `a` and `b`, with its `p_value`.
        trials: Every setting that was tried, with its `strategy`, `params`, `score` and `state`.
        predictions: A data frame of each assessed sample's true and predicted labels.
        features: The names of the columns that the models take.
        classes: The names of the classes.
        notes: What the job left out, changed or warned of.
        methods: A paragraph on the method, for a paper.
        folder: The result folder, or None if the job had none.
    """

    fitted: SkipValidation[Mapping[str, Model]] = Field(exclude=True)

    def model(self, use: str | None = None) -> Model:
        """Return a trained model, by default the best.

        `use` names another finalist, such as `"ga"`, or a family to take its best model.
        """
        if use == f"{self.models[BASELINE].family}.{BASELINE}":
            use = BASELINE
        if use is None or use in self.fitted:
            return self.fitted[use or self.best_name]
        if use not in self.leaders:
            raise unknown("model", use, self.fitted)
        return self.fitted[self.leaders[use]]

    def predict(self, X: Any, use: str | None = None) -> Array:
        """Predict a label or a quantity for each row of the array or data frame `X`.

        A data frame's columns are matched by name. `use` chooses the model, as in `model`.
        """
        return self.model(use).predict(X)

    def predict_proba(self, X: Any, use: str | None = None) -> Array:
        """Give each row of `X` a calibrated probability for each of `classes`, in their order.

        `use` chooses the model, as in `model`.
        """
        return self.model(use).probabilities(X)

    def predict_interval(self, X: Any, coverage: float = 0.9, use: str | None = None) -> Array:
        """Give each row of `X` a low and a high bound on its quantity, by conformal prediction.

        The bounds hold the share `coverage` of the true values. `use` chooses the model.
        """
        return self.model(use).interval(X, coverage)

    def _repr_html_(self) -> str:
        from tuner.report.page import notebook_html  # which predicting need not wait for

        return notebook_html(self)
