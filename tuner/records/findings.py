"""What comparing maps, or columns of labels, finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from tuner.geo.maps.palette import ARROW
from tuner.stats.accuracy import Assessment, assess
from tuner.stats.areas import AreaAssessment
from tuner.stats.mcnemar import Comparison, compare_all

OF_THE_SAMPLES = (
    "Accuracy is that of these samples. It is a map's only if they are a probability sample of "
    "it, as the points of `tuner sample` are."
)
OF_A_PROBABILITY_SAMPLE = (
    "The area-adjusted figures are the map's. The others count each point once, so they are the "
    "sample's alone."
)
OF_THE_LABELS = (
    "Accuracy is that of the labelled pixels, and not the map's: labels that were chosen by hand "
    "are usually easier than the rest of the ground. For the map's, draw points with `tuner "
    "sample`, label them, and give them as --labels."
)
OF_DOUBTFUL_POINTS = (
    "These points were chosen where the map is most in doubt, so their accuracy is far below the "
    "map's. For the map's, draw points with another design of `tuner sample`."
)
OF_A_CENSUS = (
    "The reference covers {:.0%} of the map, and all of it was counted. So accuracy is the map's "
    "agreement with that reference, and has no sampling interval."
)


@dataclass(frozen=True)
class Agreement:
    """Of two maps, over all the pixels that both classify."""

    a: str
    b: str
    pixels: int
    share: float
    kappa: float
    classes: list[str]
    matrix: list[list[int]]
    areas: list[list[float]]  # the matrix in the unit of area
    matrix_rows: str = "a"
    matrix_columns: str = "b"

    def transition(self, row: int, column: int) -> str:
        return self.classes[row] + ARROW + self.classes[column]


@dataclass(frozen=True)
class MappedAreas:
    """What a map shows of each class, errors and all."""

    pixels: dict[str, int]  # of the whole map, on its own grid
    areas: dict[str, float]
    within_first: dict[str, float]  # on the grid of the first map, where they are compared
    vanished: list[str]  # classes of its legend, the reference or another map, of which it has none


class Findings(BaseModel):
    n: int = 0
    estimates: str = ""  # what the accuracy figures are estimates of
    weighted: bool = False  # whether the comparisons are
    tested_metric: str = "accuracy"  # by the comparisons
    models: dict[str, Assessment] = {}
    comparisons: list[Comparison] = []
    adjusted: dict[str, AreaAssessment] = {}  # only from a probability sample
    area_unit: str | None = None
    agreements: list[Agreement] = []
    maps: dict[str, MappedAreas] = {}
    changes: AreaAssessment | None = None  # as changed and unchanged, from a probability sample

    @classmethod
    def of(
        cls,
        reference: Any,
        models: Mapping[str, Any],
        groups: Any,
        method: str,
        interval: str,
        weights: Any = None,
        metric: str = "accuracy",
        design_effect: float = 1.0,
    ) -> Self:
        return cls(
            n=len(reference),
            estimates=OF_THE_SAMPLES,
            weighted=weights is not None,
            tested_metric=metric,
            models={
                name: assess(
                    reference, labels, groups, interval, weights, design_effect=design_effect
                ).with_text_labels()
                for name, labels in models.items()
            },
            comparisons=compare_all(reference, models, groups, method, weights, metric),
        )
