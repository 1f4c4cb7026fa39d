"""A trained model with all that it needs to predict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError
from tuner.data.categories import Categories
from tuner.data.frames import column_names, feature_matrix
from tuner.data.samples import usable
from tuner.evaluation.vote import Committee, Vote
from tuner.geo.features.context import RADIUS, Around, Smoothing
from tuner.geo.features.recipe import Recipe
from tuner.geo.maps.palette import make_palette
from tuner.geo.scene.layers import Layer
from tuner.geo.scene.profile import Profile
from tuner.models.calibration import Calibration
from tuner.models.chances import voted_chances
from tuner.models.coupling import led_by
from tuner.models.family import Classifier, Predictor, get_family
from tuner.models.intervals import Intervals
from tuner.models.novelty import Novelty
from tuner.parallel.workers import map_rows
from tuner.preprocessing.builtin import SWITCHES, WINDOW
from tuner.preprocessing.step import Preprocessing
from tuner.search.parameters import Setting

UNUSABLE = -1
NO_PROBABILITIES = "A regression has no probabilities. It has intervals instead."
# What becomes of a gap in a table's row: no answer, the feature's mean, or what training did.
Gaps = Literal["blank", "typical", "trained"]


def _on_rows(function: Callable[[Floats], Array], x: Floats, chosen: Mask, blank: float) -> Array:
    values = function(x[chosen])
    out = np.full((len(x), *values.shape[1:]), blank, values.dtype)
    out[chosen] = values
    return out


def on_usable_rows(
    function: Callable[[Floats], Array], x: Floats, blank: float, idle: Sequence[int] = ()
) -> Array:
    """`blank` for the rows that lack a value, outside the `idle` columns."""
    fine = usable(x)
    fine[:, list(idle)] = True
    return function(x) if fine.all() else _on_rows(function, x, np.asarray(fine.all(axis=1)), blank)


def _likeliest(scores: Array) -> Ints:
    return np.where(np.isnan(scores[:, 0]), UNUSABLE, scores.argmax(axis=1))


def _beside(first: Array, second: Array) -> Array:
    """The columns of both in float32, each in one piece as a raster's bands are."""
    return np.vstack([first.T, second.T], dtype=np.float32).T


@dataclass(frozen=True, eq=False)
class Model:
    family: str
    params: Setting
    features: list[str]  # the columns that the preprocessing takes
    named: bool  # whether a data frame's columns are matched by name
    classes: list[Any]  # none for a quantity
    preprocessing: Preprocessing
    predictor: Predictor
    calibration: Calibration | None = None  # without one, the classifier's probabilities stand
    novelty: Novelty | None = None  # which only a deployed model lacks
    scene: Profile | None = None  # if it was trained on one
    typical: Sequence[float] = ()  # each feature's mean
    smoothing: Smoothing = "none"  # of a vote's scores, in a map
    lone: "Model | None" = None  # answers for rows of a table, if this one needs their neighbours
    categories: Categories = field(default_factory=dict)
    intervals: Intervals | None = None  # of a quantity
    gaps: Gaps = "blank"
    filling: bool = False  # whether `gaps` applies. A scene's pixel with a gap stays nodata

    @cached_property
    def for_rows(self) -> "Model":
        return self.lone or (self if self.gaps == "blank" else replace(self, filling=True))

    @property
    def classifier(self) -> Classifier:
        if not isinstance(self.predictor, Classifier):
            raise InputError(NO_PROBABILITIES)
        return self.predictor

    @property
    def uses_means(self) -> bool:
        return any(
            WINDOW in one.transforms and not one.transforms[WINDOW].arrays()["kept"][0]
            for one in self._preprocessings
        )

    @property
    def _preprocessings(self) -> list[Preprocessing]:
        if isinstance(self.predictor, Committee):
            return [member.preprocessing for member in self.predictor.members]
        return [self.preprocessing]

    @property
    def steps(self) -> Preprocessing:
        """The preprocessing that goes with `params`: a vote's first member's."""
        return self._preprocessings[0]

    @cached_property
    def idle(self) -> list[int]:
        """The places of the features that no answer depends on."""
        return sorted(set.intersection(*(set(one.idle) for one in self._preprocessings)))

    @property
    def margin(self) -> int:
        """The pixels around one, whose scores go into its label."""
        return 0 if self.smoothing == "none" else RADIUS

    @property
    def switched_off(self) -> list[int]:
        """The places of the features that the search turned off, after any components."""
        if SWITCHES not in self.steps.transforms:
            return []
        kept = [one.transforms[SWITCHES].arrays()["kept"] for one in self._preprocessings]
        return [int(place) for place in np.flatnonzero(~np.any(kept, axis=0))]

    @cached_property
    def profile(self) -> Profile:
        """What it expects of a scene. If it was trained on a table, a band for each column."""
        return self.scene or Profile(
            layers=[Layer(name, (band,)) for band, name in enumerate(self.features)],
            named=self.named,
            palette=make_palette(self.classes),
            typical=list(self.typical),
        )

    @property
    def _recipe(self) -> Recipe | None:
        """What makes a row of bands into columns, if a pixel's neighbours are not needed."""
        return self.scene.recipe if self.scene and not self.scene.recipe.steps_margin else None

    @property
    def _all_inputs(self) -> list[str]:
        return self.scene.bands if self.scene and self._recipe else self.features

    @property
    def inputs(self) -> list[str]:
        """The columns that a table must have."""
        idle = () if self._recipe else self.for_rows.idle
        return [name for place, name in enumerate(self._all_inputs) if place not in idle]

    @property
    def example(self) -> dict[str, Any]:
        """A typical row of `inputs`, which is no training sample's."""
        means = dict(zip(self.features, self.typical, strict=True))
        if self.scene and self._recipe:
            layers = zip(self.scene.layers, self.scene.typical, strict=True)
            by_band = (mean for layer, mean in layers for _ in layer.times or [None])
            means = dict(zip(self.scene.bands, by_band, strict=True))
        commonest = {name: values[0] for name, values in self.categories.items()}
        return {name: commonest.get(name, means[name]) for name in self.inputs}

    def columns(self, inputs: Floats) -> Floats:
        """What the preprocessing takes, from `inputs` or from all the columns that training had."""
        if self._recipe and len(inputs):
            return self._recipe.of_lone_pixels(np.where(usable(inputs), inputs, np.nan))
        if inputs.shape[1] == len(self.features):
            return inputs
        x = np.zeros((len(inputs), len(self.features)))
        if len(inputs):
            x[:, np.delete(np.arange(x.shape[1]), self.for_rows.idle)] = inputs
        return x

    def _read(self, X: Any) -> Floats:
        by_name = self.named and column_names(X)
        names = self.inputs if by_name else self._all_inputs
        return self.columns(feature_matrix(X, names, self.named, self.categories))

    def _rows(self, function: Callable[[Floats], Array], x: Floats, blank: float) -> Array:
        """`function` of the preprocessed rows, and `blank` for those that get no answer."""

        def answers(rows: Floats) -> Array:
            return function(self.preprocessing(rows))

        if not self.filling or (fine := usable(x)).all():
            return on_usable_rows(answers, x, blank, self.idle)
        some = np.asarray(np.delete(fine, self.idle, axis=1).any(axis=1))
        filled = np.where(fine, x, np.array(self.typical) if self.gaps == "typical" else np.nan)
        return _on_rows(answers, filled, some, blank)

    def block_answers(self, x: Floats) -> Array:
        """Each row's place in `classes` or UNUSABLE; or its quantity or NaN."""
        if self.calibration and self.calibration.leads:
            return _likeliest(self.block_probabilities(x))
        return self._rows(self.predictor.predict, x, UNUSABLE if self.classes else np.nan)

    def block_probabilities(self, x: Floats) -> Floats:
        chances: Callable[[Floats], Floats] = self.classifier.probabilities
        if self.calibration:
            chances = partial(self.calibration, self.classifier, classes=len(self.classes))
        return self._rows(chances, x, np.nan)

    def block_novelty(self, x: Floats) -> Array:
        novelty = self.novelty
        assert novelty
        return on_usable_rows(lambda x: novelty(self.steps(x)), x, np.nan, self.idle)

    def map_answers(self, around: Around) -> Array:
        """As `block_answers`, for pixels with their neighbours."""
        if not self.margin:
            return around.each(self.block_answers)
        vote = self.predictor
        assert isinstance(vote, Vote)
        scores = partial(on_usable_rows, vote.scores, blank=np.nan, idle=self.idle)
        (smoothed,) = around.smoothed(scores, self.smoothing)
        return _likeliest(smoothed)

    def _with_chances(self, x: Floats) -> Array:
        """(preprocessed row, its code and then its probabilities)"""
        classifier, calibration = self.classifier, self.calibration
        if not calibration:
            return _beside(classifier.predict(x), classifier.probabilities(x))
        if calibration.leads:  # the labels would show any rounding
            chances = calibration(classifier, x, len(self.classes))
            return _beside(chances.argmax(axis=1), chances)
        if isinstance(classifier, Vote):
            codes, chances = classifier.predict(x), classifier.chances(x, calibration)
        else:
            codes, chances = voted_chances(classifier, calibration, x, len(self.classes))
        return _beside(codes, led_by(chances, codes) if calibration.follows else chances)

    def _scores_and_chances(self, x: Floats) -> Array:
        vote, calibration = self.predictor, self.calibration
        assert isinstance(vote, Vote)
        assert calibration
        scores, chances = vote.scores(x), vote.chances(x, calibration)
        codes = scores.argmax(axis=1)
        return _beside(scores, led_by(chances, codes) if calibration.follows else chances)

    def map_with_probabilities(self, around: Around) -> Array:
        """(pixel, what `map_answers` gives and then each class's probability), in float32."""
        if not self.margin:
            found = around.each(partial(self._rows, self._with_chances, blank=np.nan))
            np.nan_to_num(found[:, 0], copy=False, nan=UNUSABLE)
            return found
        both = partial(on_usable_rows, self._scores_and_chances, blank=np.nan, idle=self.idle)
        scores, chances = np.hsplit(around.smoothed(both, self.smoothing)[0], 2)
        return _beside(codes := _likeliest(scores), led_by(chances, codes.clip(0)))

    def on_threads(self, block: Callable[[Floats], Array], x: Floats, workers: int | None) -> Array:
        get_family(self.family).load()
        return map_rows(block, x, workers)

    def labels(self, codes: Ints) -> Array:
        if (codes == UNUSABLE).any():
            return np.array([*self.classes, None], object)[codes]
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None)[codes]

    def predict(self, X: Any, workers: int | None = None) -> Array:
        """Labels or quantities for an array or a data frame. A row without any gets None or NaN."""
        answers = self.on_threads(self.for_rows.block_answers, self._read(X), workers)
        return self.labels(answers) if self.classes else answers

    def probabilities(self, X: Any, workers: int | None = None) -> Floats:
        """(row, class), in the order of `classes`. A row that gets no label has NaN."""
        return self.on_threads(self.for_rows.block_probabilities, self._read(X), workers)

    def check_extras(self, probabilities: bool, coverage: float | None) -> None:
        """Before any work, that it can give what is asked for beside its predictions."""
        if probabilities and not self.classes:
            raise InputError(NO_PROBABILITIES)
        if coverage is not None:
            self.bounds(np.zeros(1), coverage)

    def bounds(self, predicted: Floats, coverage: float) -> Floats:
        """(row, low and high) around this model's own predictions."""
        if not self.intervals:
            raise InputError("Intervals are for a regression. Classes have probabilities instead.")
        return self.intervals(predicted, coverage)

    def interval(self, X: Any, coverage: float = 0.9, workers: int | None = None) -> Floats:
        """(row, low and high): a conformal interval, which holds that share of the quantities."""
        return self.for_rows.bounds(self.predict(X, workers), coverage)
