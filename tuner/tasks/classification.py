"""Classes: stratified folds and error matrices."""

from typing import Any

from tuner._common.arrays import Ints
from tuner.data.labels import check_classes
from tuner.data.samples import Samples
from tuner.stats.accuracy import Assessment, assess
from tuner.stats.labels import encode
from tuner.tasks.splits import Design, design_effect
from tuner.tasks.task import Task


class Classification(Task):
    metric, continuous = "accuracy", False

    def targets(self, samples: Samples) -> tuple[list[Any], Ints]:
        classes, (codes,) = encode(labels=samples.labels)
        check_classes(classes, len(samples), samples.source)
        return classes, codes

    def strata(self, y: Ints, groups: Ints) -> Ints:
        return y

    def assess(
        self, reference: Any, predicted: Any, groups: Any, weights: Any, design: Design
    ) -> Assessment:
        effect = design_effect(design)
        found = assess(reference, predicted, groups, weights=weights, design_effect=effect)
        return found.with_text_labels()
