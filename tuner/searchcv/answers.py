"""What a scorer is given: models whose outputs are worked out for a whole path at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.svm.estimator import SVC
from tuner.models.svm.machine import Machine
from tuner.models.svm.regressor import SVR


@dataclass
class Outputs:
    """Of all the models of a path, for one set of samples. Each is computed when first read."""

    machine: Machine
    x: Any

    @cached_property
    def codes(self) -> Ints:
        return self.machine.predict(self.x)

    @cached_property
    def decisions(self) -> Floats:
        return self.machine.decisions(self.x)


class Answered:
    """Answers for the samples of its `outputs`, whichever it is asked about."""

    outputs: Outputs
    number: int  # among the models there

    def _decide(self, X: Any) -> Floats:
        return np.array(self.outputs.decisions[self.number])  # a scorer may write to it


class AnsweredSVC(Answered, SVC):
    def _labels(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.outputs.codes[self.number]])


class AnsweredSVR(Answered, SVR):
    pass


USUAL_METRICS = {AnsweredSVC: "accuracy", AnsweredSVR: "r2"}


def usual_score(model: Any, truth: Any) -> float:
    """Accuracy or R², in a hundredth of a scorer's time."""
    predicted, truth = model.predict(None), np.ravel(truth)
    if isinstance(model, SVC):
        return float(np.mean(predicted == truth))
    truth = truth.astype(np.float64)
    if not np.ptp(truth) > 0:  # scikit-learn has rules for these
        return float(model.score(None, truth))
    return float(1 - np.mean((truth - predicted) ** 2) / truth.var())
