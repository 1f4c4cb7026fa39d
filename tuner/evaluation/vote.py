"""Several kernel models that answer as one.

For a quantity, the answer is their mean. For classes, a member scores each class by its narrowest
lead over another class, and the scores are summed. Members are asked in turn, best first, and only
about the samples that are still in doubt. So a vote takes two or three times as long as one model,
however many it has.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Array, Floats, Ints
from tuner.models.calibration import Calibration
from tuner.models.chances import mean_chances
from tuner.models.family import Classifier, Predictor
from tuner.models.svm.classifier import KernelModel
from tuner.preprocessing.step import Preprocessing
from tuner.search.parameters import Setting

SHARPNESS = 2.0  # of the softmax that makes scores of leads


class Member(NamedTuple):
    params: Setting
    preprocessing: Preprocessing
    predictor: KernelModel


def member_arrays(arrays: Mapping[str, Array], number: int) -> dict[str, Array]:
    prefix = f"member{number}-"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@dataclass(frozen=True)
class Committee(Predictor):
    """It takes samples as they are, since each member has its own preprocessing."""

    members: Sequence[Member]

    @property
    def vectors(self) -> int:
        return sum(member.predictor.vectors for member in self.members)

    def decide(self, x: Floats) -> Floats:
        """The mean of all the members' decisions."""
        decisions = (one.predictor.machine.decide(one.preprocessing(x)) for one in self.members)
        return np.asarray(sum(decisions) / len(self.members))

    def predict(self, x: Floats) -> Array:
        return self.decide(x)[:, 0]

    def arrays(self) -> dict[str, Array]:
        return {
            f"member{number}-{key}": values
            for number, (_, preprocessing, predictor) in enumerate(self.members)
            for key, values in (predictor.arrays() | preprocessing.arrays()).items()
        }


@dataclass(frozen=True)
class Vote(Committee, Classifier):
    offsets: Floats  # added to the log of each class's score
    enough: float  # the lead, in members' whole votes, at which a sample is settled

    def _opinion(self, member: Member, x: Floats) -> Floats:
        logs = SHARPNESS * member.predictor.machine.leads(member.preprocessing(x))
        logs += self.offsets[:, None]
        scores = np.exp(logs - logs.max(axis=0))
        return np.asarray(scores / scores.sum(axis=0))

    def scores(self, x: Floats) -> Floats:
        """(sample, class), each row summing to 1."""
        totals, doubtful = self._opinion(self.members[0], x), np.arange(len(x))
        latest = totals
        for asked, member in enumerate(self.members[1:], start=1):
            first = second = np.zeros(len(doubtful))
            for row in latest:
                first, second = np.maximum(first, row), np.maximum(second, np.minimum(first, row))
            unsettled = asked * (first - second) < self.enough * (first + second)
            if not len(doubtful := doubtful[unsettled]):
                break
            totals[:, doubtful] = latest = latest[:, unsettled] + self._opinion(member, x[doubtful])
        return np.asarray(totals / totals.sum(axis=0)).T

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.scores(x).argmax(axis=1))

    def chances(self, x: Floats, calibration: Calibration) -> Floats:
        """(sample, class) in float32, from all the members, whichever class the vote chooses."""
        members = [(one.predictor, one.preprocessing(x)) for one in self.members]
        return mean_chances(members, calibration, len(self.offsets))

    def arrays(self) -> dict[str, Array]:
        return {"offsets": self.offsets, "enough": np.array(self.enough)} | super().arrays()
