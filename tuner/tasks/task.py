"""What a job needs to know of the kind of thing that it predicts."""

from typing import Any, ClassVar

from tuner._common.arrays import Array, Ints
from tuner._common.plugins import Registry
from tuner.data.samples import Samples
from tuner.stats.accuracy import Assessment
from tuner.stats.errors import Errors
from tuner.tasks import splits

CLASSIFICATION, REGRESSION = "classification", "regression"


class Task:
    metric: ClassVar[str]  # by default
    continuous: ClassVar[bool]  # whether its labels are a quantity

    def targets(self, samples: Samples) -> tuple[list[Any], Array]:
        """The classes, if any, and the `y` that models train on. Refuses unsuitable labels."""
        raise NotImplementedError

    def strata(self, y: Array, groups: Ints) -> Ints:
        """The codes of which every fold should have its share."""
        raise NotImplementedError

    def assess(
        self, reference: Any, predicted: Any, groups: Any, weights: Any, design: splits.Design
    ) -> Assessment | Errors:
        """One model's figures on samples that no search saw."""
        raise NotImplementedError

    def folds(self, y: Array, groups: Ints, count: int, seed: int) -> list[splits.Fold]:
        """At most `count` folds, none of which divides a group."""
        return splits.make_folds(self.strata(y, groups), groups, count, seed)

    def outer_folds(
        self, y: Array, groups: Ints, seed: int
    ) -> tuple[splits.Design, list[splits.Fold]]:
        """How a job without a test set is assessed."""
        return splits.outer_folds(self.strata(y, groups), groups, seed)


TASKS: Registry[Task] = Registry("tuner.tasks", "task")
