"""Classes: stratified folds, error matrices and McNemar's test."""

from collections.abc import Mapping
from typing import Any

from tuner._common.arrays import Array, Floats, Ints
from tuner.data.labels import check_classes
from tuner.data.samples import Samples
from tuner.stats.accuracy import METRICS, Assessment, assess, error_matrix
from tuner.stats.labels import encode
from tuner.stats.mcnemar import Comparison, compare_all
from tuner.tasks import splits


class Classification:
    metrics = METRICS
    folds = staticmethod(splits.make_folds)
    outer_folds = staticmethod(splits.outer_folds)

    def targets(self, samples: Samples) -> tuple[list[Any], Ints]:
        classes, (codes,) = encode(labels=samples.labels)
        check_classes(classes, len(samples), samples.source)
        return classes, codes

    def tally(self, y: Ints, weights: Floats | None, rows: Ints, predicted: Ints) -> Array:
        shares = None if weights is None else weights[rows]
        return error_matrix(y[rows], predicted, int(y.max()) + 1, shares)

    def assess(
        self, reference: Any, predicted: Any, groups: Any, weights: Any, design: splits.Design
    ) -> Assessment:
        effect = splits.design_effect(design)
        found = assess(reference, predicted, groups, weights=weights, design_effect=effect)
        return found.with_text_labels()

    def compare(
        self, reference: Any, models: Mapping[str, Any], groups: Any, weights: Any, metric: str
    ) -> list[Comparison]:
        return compare_all(reference, models, groups, weights=weights, metric=metric)
