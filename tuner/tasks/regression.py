"""Quantities: folds that each span the labels' range, and errors in their units."""

from typing import Any

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError
from tuner.data.quantities import strata
from tuner.data.samples import Samples
from tuner.stats.errors import Errors, assess_errors
from tuner.tasks.splits import Design, design_effect
from tuner.tasks.task import Task

FEWEST_SAMPLES, FEWEST_GROUPS = 10, 3  # the latter to assess, to validate and to train
FEWEST_STRATIFIED = 50


class Regression(Task):
    metric, continuous = "rmse", True

    def targets(self, samples: Samples) -> tuple[list[Any], Floats]:
        y, groups = samples.labels.astype(np.float64), int(samples.group_codes().max()) + 1
        if np.ptp(y) == 0:
            raise InputError(f"{samples.source}: every label is {y[0]:g}. Choose another label.")
        if len(y) < FEWEST_SAMPLES or groups < FEWEST_GROUPS:
            raise InputError(
                f"{samples.source} has {len(y):,} samples in {groups:,} groups. A regression needs "
                f"at least {FEWEST_SAMPLES} in {FEWEST_GROUPS}."
            )
        return [], y

    def strata(self, y: Floats, groups: Ints) -> Ints:
        # A group that filled a stratum would always train, and so never be assessed.
        if len(y) < FEWEST_STRATIFIED or len(np.unique(groups)) < len(y):
            return np.zeros(len(y), np.int64)
        codes = strata([y])[0]
        return codes if np.bincount(codes).min() >= FEWEST_SAMPLES else 0 * codes

    def assess(
        self, reference: Any, predicted: Any, groups: Any, weights: Any, design: Design
    ) -> Errors:
        return assess_errors(reference, predicted, groups, weights, design_effect(design))
