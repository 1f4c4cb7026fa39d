"""The strata of a probability sample of a map, from which areas are estimated."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError, listed
from tuner.apply.map_layers import ClassLayer
from tuner.data.labels import as_text
from tuner.data.numbers import NumberReader
from tuner.geo.labels.pixels import Labels, Pixels
from tuner.geo.labels.shapes import ShapeLabels
from tuner.geo.maps.sampling import AREA, DESIGN, STRATUM, TOTAL, UNCERTAIN
from tuner.stats.areas import AreaAssessment, assess_areas

NEGLIGIBLE = 0.01  # of the area, which may be in strata without a point

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Strata:
    """Those of a probability sample."""

    members: Array  # each point's
    areas: dict[str, float]
    sizes: Floats  # of each point's pixel

    def assess(self, reference: Array, predicted: Array) -> AreaAssessment:
        truth, guess = reference.astype(str), predicted.astype(str)
        return assess_areas(truth, guess, self.areas, self.members, self.sizes)

    @property
    def weights(self) -> Floats:
        """The area that each point stands for."""
        members = pd.Series(self.members)
        return (members.map(self.areas) / members.map(members.value_counts())).to_numpy(float)


def _recorded(labels: ShapeLabels, pixels: Pixels) -> tuple[Array, pd.Series, float] | None:
    """The strata, their areas and the whole area, if the points still carry them."""
    table = labels.vectors.table
    names = [name for name in map(table.find, (STRATUM, AREA, TOTAL)) if name]
    if len(names) < 3:
        return None
    members = as_text(table.columns[names[0]])
    areas, totals = NumberReader(table, names[1:]).matrix(names[1:]).T
    if (unplaced := ((members == "") | ~(areas > 0))[pixels.units]).any():
        raise InputError(
            f"{labels.path}: point {table.lines[pixels.units[unplaced][0]]} has no {STRATUM} or "
            f"{AREA}. A point that was added by hand is no part of the sample, so remove it."
        )
    return members[pixels.units], pd.Series(areas).groupby(members).first(), np.nanmax(totals)


def is_uncertain(labels: Labels) -> bool:
    """Whether any of them was chosen because the map is in doubt there."""
    if not isinstance(labels, ShapeLabels):
        return False
    table = labels.vectors.table
    return bool((name := table.find(DESIGN)) and (as_text(table.columns[name]) == UNCERTAIN).any())


def declared_strata(
    labels: Labels, pixels: Pixels, first: ClassLayer, declared: bool
) -> Strata | None:
    """Those that `sample_map` recorded with the points, or if `declared` the first map's codes."""
    points = labels if isinstance(labels, ShapeLabels) and labels.noun == "point" else None
    if declared and not points:
        raise InputError(
            f"{labels.path} holds {labels.noun}s, which are no probability sample, so they cannot "
            "give areas. Draw points with `tuner sample`, and label those."
        )
    source = first.source
    if is_uncertain(labels) and (declared or (points and points.vectors.table.find(STRATUM))):
        raise InputError(
            f"{labels.path} has points of the design {UNCERTAIN}, which were chosen where the "
            "map is in doubt. They are no probability sample: train on them, and assess on others."
        )
    if found := points and _recorded(points, pixels):
        members, areas, total = found
    elif declared:
        codes = np.array(list(map(str, source.codes)), object)
        members = codes[source.at(pixels.positions)]
        areas = pd.Series(source.areas(), codes)[first.classes != ""]
        total = areas.sum()
    else:
        return None
    sampled = areas[areas.index.isin(members)]
    if (lacking := 1 - sampled.sum() / total) > 1e-6:
        names = listed(areas.index.difference(sampled.index)) or "some strata"
        finding = f"{labels.path.name} has no usable point in {names}, {lacking:.2%} of the area"
        if lacking > NEGLIGIBLE:
            raise InputError(f"{finding}. Areas need points in every stratum.")
        logger.warning(f"{finding}, which the estimates leave out.")
    sizes = source.grid.areas(pixels.positions)
    return Strata(members, dict(sampled), sizes)
