"""What a job needs to know of the kind of thing that it predicts."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.plugins import Registry
from tuner.data.samples import Samples
from tuner.stats.accuracy import Assessment
from tuner.stats.mcnemar import Comparison
from tuner.tasks.splits import Design, Fold


class Task(Protocol):
    metrics: Mapping[str, Callable[[Array], float]]  # of a tally; higher is better

    def targets(self, samples: Samples) -> tuple[list[Any], Ints]:
        """The classes, and the `y` that models train on. Refuses labels that do not suit."""

    def folds(self, y: Ints, groups: Ints, count: int, seed: int) -> list[Fold]:
        """At most `count` folds, none of which divides a group."""

    def outer_folds(self, y: Ints, groups: Ints, seed: int) -> tuple[Design, list[Fold]]:
        """How a job without a test set is assessed."""

    def tally(self, y: Ints, weights: Floats | None, rows: Ints, predicted: Ints) -> Array:
        """What the predictions for some `rows` come to. The tallies of folds add up."""

    def assess(
        self, reference: Any, predicted: Any, groups: Any, weights: Any, design: Design
    ) -> Assessment:
        """One model's figures on samples that no search saw."""

    def compare(
        self, reference: Any, models: Mapping[str, Any], groups: Any, weights: Any, metric: str
    ) -> list[Comparison]:
        """A paired test of each two models' predictions."""


TASKS: Registry[Task] = Registry("tuner.tasks", "task")
