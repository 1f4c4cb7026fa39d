"""Labels and probabilities from one pass over the samples, for a map that is to have both.

The labels are the classifier's own. The probabilities are only as precise as a float32 raster
needs them, so a kernel model sums in float32 unless its weights are too large for that.
"""

from functools import reduce
from operator import iadd

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner.evaluation.vote import Vote
from tuner.models.calibration import Calibration, in_parts, winners
from tuner.models.family import Classifier
from tuner.models.svm.classifier import KernelClassifier, KernelModel
from tuner.models.svm.machine import Machine

# A bound on a decision's rounding error. The largest that is met with is a tenth of it.
TOLERANCE = 1e-3


def _voted(model: KernelModel, x: Floats, tolerance: float) -> tuple[Ints, Floats]:
    if isinstance(model.machine, Machine):
        return model.machine.voted(x, tolerance)
    return winners(decisions := model.machine.decide(x), model.machine.classes), decisions


def vote_chances(vote: Vote, calibration: Calibration, x: Floats) -> Floats:
    """(sample, class), whichever class the vote chooses."""
    classes, count = len(vote.offsets), len(vote.members)
    tolerance, found = TOLERANCE * count**0.5, []  # the members' errors partly cancel
    for part in in_parts(x, classes):
        each = (_voted(m.predictor, m.preprocessing(part), tolerance)[1] for m in vote.members)
        total = reduce(iadd, each)
        found.append(calibration.sharpened(total / count, classes, np.float32))
    return np.concatenate(found)


def voted_chances(
    classifier: Classifier, calibration: Calibration, x: Floats, classes: int
) -> tuple[Ints, Floats]:
    """The labels, and the probabilities before they give way to those."""
    if isinstance(classifier, Vote):
        return classifier.predict(x), vote_chances(classifier, calibration, x)
    if not isinstance(classifier, KernelClassifier):
        return classifier.predict(x), calibration.of(classifier.decide, x, classes)
    labels, chances = [], []
    for part in in_parts(x, classes):
        votes, decisions = _voted(classifier, part, TOLERANCE)
        labels.append(votes)
        chances.append(calibration.sharpened(decisions, classes, np.float32))
    return np.concatenate(labels), np.concatenate(chances)
