"""Labels and probabilities from one pass over the samples, for a map that is to have both.

The labels are the classifier's own. The probabilities are only as precise as a float32 raster
needs them, so a kernel model sums in float32 unless its weights are too large for that.
"""

from collections.abc import Sequence
from functools import reduce
from operator import iadd

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner.models.calibration import Calibration, in_parts, winners
from tuner.models.family import Classifier
from tuner.models.svm.classifier import KernelClassifier, KernelModel
from tuner.models.svm.machine import Machine

# On the bound of a log odds' rounding error, of which a probability shows about a fiftieth.
TOLERANCE = 3e-3


def _tolerance(calibration: Calibration) -> float:
    """Of a decision. Steep sigmoids magnify its error."""
    return TOLERANCE / float(
        np.abs(calibration.sigmoids[0]).max(initial=1) * (calibration.power or 1)
    )


def _voted(model: KernelModel, x: Floats, tolerance: float) -> tuple[Ints, Floats]:
    if isinstance(model.machine, Machine):
        return model.machine.voted(x, tolerance)
    return winners(decisions := model.machine.decide(x), model.machine.classes), decisions


def mean_chances(
    members: Sequence[tuple[KernelModel, Floats]], calibration: Calibration, classes: int
) -> Floats:
    """(sample, class) from the mean decisions of several models, each with its own inputs."""
    tolerance, found = (
        _tolerance(calibration) * len(members) ** 0.5,
        [],
    )  # their errors partly cancel
    for parts in zip(*(in_parts(x, classes) for _, x in members), strict=True):
        each = (
            _voted(model, x, tolerance)[1] for (model, _), x in zip(members, parts, strict=True)
        )
        total = reduce(iadd, each)
        total /= len(members)
        found.append(calibration.sharpened(total, classes, np.float32))
    return np.concatenate(found)


def voted_chances(
    classifier: Classifier, calibration: Calibration, x: Floats, classes: int
) -> tuple[Ints, Floats]:
    """The labels, and the probabilities before they give way to those."""
    if not isinstance(classifier, KernelClassifier):
        return classifier.predict(x), calibration.of(classifier.decide, x, classes)
    labels, chances = [], []
    for part in in_parts(x, classes):
        votes, decisions = _voted(classifier, part, _tolerance(calibration))
        labels.append(votes)
        chances.append(calibration.sharpened(decisions, classes, np.float32))
    return np.concatenate(labels), np.concatenate(chances)
