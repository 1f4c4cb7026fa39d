"""A trained model with all that it needs to predict, and its form on disk.

A model is a folder: model.json describes it and arrays.npz holds plain numbers. Nothing is
pickled, so loading one cannot run code.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError, Outage, outages
from tuner.data.samples import Components, column_names, feature_matrix, usable
from tuner.evaluation.vote import Member, Vote, member_arrays
from tuner.geo.features.context import RADIUS, Around, Smoothing
from tuner.geo.features.recipe import Recipe
from tuner.geo.maps.palette import make_palette
from tuner.geo.scene.layers import Layer
from tuner.geo.scene.profile import Profile
from tuner.models.calibration import Calibration, led_by
from tuner.models.family import FAMILIES, Classifier, get_family
from tuner.models.novelty import Novelty
from tuner.parallel.workers import map_rows
from tuner.preprocessing.builtin import PCA, STANDARDISE, SWITCHES, WINDOW
from tuner.preprocessing.step import STEPS, Preprocessing
from tuner.search.parameters import Setting

FORMAT = 3
UNUSABLE = -1
LONE = "lone"
RENAMED_IN_2 = {
    **{"mean": "standardise.mean", "scale": "standardise.scale"},
    **{"pca_centre": "pca.centre", "pca_axes": "pca.axes", "sigmoids": "calibration.sigmoids"},
    **{"references": "novelty.references", "unit": "novelty.unit"},
}


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_text("utf-8"))
    if content["format"] > newest:
        raise InputError(
            f"{path} has format {content['format']}, and this tuner reads up to {newest}. "
            "Upgrade tuner."
        )
    return content


def _upgrade(saved: dict[str, Any], arrays: dict[str, Array], pca: Components | None) -> None:
    """From format 1, which had fixed steps and no power."""
    arrays |= {new: arrays.pop(old) for old, new in RENAMED_IN_2.items() if old in arrays}
    mean = arrays["standardise.mean"]
    arrays["switches.kept"] = ~np.isin(np.arange(len(mean)), arrays.pop("dropped"))
    saved |= {"steps": [STANDARDISE, SWITCHES], "power": None, "typical": mean.tolist()}
    if pca:
        saved["steps"].insert(0, PCA)
        arrays["pca.kept"] = np.isin(np.arange(len(saved["features"])), pca.kept)
        arrays["pca.inputs"] = np.array(pca.inputs)


def on_usable_rows(
    function: Callable[[Floats], Array], x: Floats, blank: float, idle: Sequence[int] = ()
) -> Array:
    """`blank` for the rows that lack a value, outside the `idle` columns."""
    fine = usable(x)
    fine[:, list(idle)] = True
    if fine.all():
        return function(x)
    whole = fine.all(axis=1)
    values = function(x[whole])
    out = np.full((len(x), *values.shape[1:]), blank, values.dtype)
    out[whole] = values
    return out


@dataclass(frozen=True, eq=False)
class Model:
    family: str
    params: Setting
    features: list[str]  # the columns that the preprocessing takes
    named: bool  # whether a data frame's columns are matched by name
    classes: list[Any]
    preprocessing: Preprocessing
    classifier: Classifier
    calibration: Calibration | None = None  # without one, the classifier's probabilities stand
    novelty: Novelty | None = None  # which every saved model has
    scene: Profile | None = None  # if it was trained on one
    typical: Sequence[float] = ()  # each feature's mean
    smoothing: Smoothing = "none"  # of a vote's scores, in a map
    lone: "Model | None" = None  # answers for rows of a table, if this one needs their neighbours

    @property
    def for_rows(self) -> "Model":
        return self.lone or self

    @property
    def uses_means(self) -> bool:
        return any(
            WINDOW in one.transforms and not one.transforms[WINDOW].arrays()["kept"][0]
            for one in self._preprocessings
        )

    @property
    def _preprocessings(self) -> list[Preprocessing]:
        if isinstance(self.classifier, Vote):
            return [member.preprocessing for member in self.classifier.members]
        return [self.preprocessing]

    @property
    def steps(self) -> Preprocessing:
        """The preprocessing that goes with `params`: a vote's first member's."""
        return self._preprocessings[0]

    @cached_property
    def _idle(self) -> list[int]:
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
        idle = () if self._recipe else self.for_rows._idle
        return [name for place, name in enumerate(self._all_inputs) if place not in idle]

    def columns(self, inputs: Floats) -> Floats:
        """What the preprocessing takes, from `inputs` or from all the columns that training had."""
        if self._recipe and len(inputs):
            return self._recipe.of_lone_pixels(np.where(usable(inputs), inputs, np.nan))
        if inputs.shape[1] == len(self.features):
            return inputs
        x = np.zeros((len(inputs), len(self.features)))
        if len(inputs):
            x[:, np.delete(np.arange(x.shape[1]), self.for_rows._idle)] = inputs
        return x

    def _read(self, X: Any) -> Floats:
        by_name = self.named and column_names(X)
        return self.columns(
            feature_matrix(X, self.inputs if by_name else self._all_inputs, self.named)
        )

    def _rows(self, function: Callable[[Floats], Array], x: Floats, blank: float) -> Array:
        """`function` of the preprocessed rows, and `blank` for those that lack a value."""
        return on_usable_rows(lambda x: function(self.preprocessing(x)), x, blank, self._idle)

    def block_codes(self, x: Floats) -> Ints:
        """Each row's place in `classes`, or UNUSABLE if it lacks a value."""
        return self._rows(self.classifier.predict, x, UNUSABLE)

    def block_probabilities(self, x: Floats) -> Floats:
        chances: Callable[[Floats], Floats] = self.classifier.probabilities
        if self.calibration:
            chances = partial(self.calibration, self.classifier, classes=len(self.classes))
        return self._rows(chances, x, np.nan)

    def block_novelty(self, x: Floats) -> Array:
        novelty = self.novelty
        assert novelty
        return on_usable_rows(lambda x: novelty(self.steps(x)), x, np.nan, self._idle)

    def map_codes(self, around: Around) -> Ints:
        """As `block_codes`, for pixels with their neighbours."""
        if not self.margin:
            return around.each(self.block_codes)
        vote = self.classifier
        assert isinstance(vote, Vote)
        scores = partial(on_usable_rows, vote.scores, blank=np.nan, idle=self._idle)
        (smoothed,) = around.smoothed(scores, self.smoothing)
        return np.where(np.isnan(smoothed[:, 0]), UNUSABLE, smoothed.argmax(axis=1))

    def map_probabilities(self, around: Around) -> Floats:
        if not self.margin:
            return around.each(self.block_probabilities)
        (chances,) = around.smoothed(self.block_probabilities, self.smoothing)
        mapped = (codes := self.map_codes(around)) != UNUSABLE
        chances[mapped] = led_by(chances[mapped].astype(float), codes[mapped])
        return chances

    def on_threads(self, block: Callable[[Floats], Array], x: Floats, workers: int | None) -> Array:
        get_family(self.family).load()
        return map_rows(block, x, workers)

    def labels(self, codes: Ints) -> Array:
        if (codes == UNUSABLE).any():
            return np.array([*self.classes, None], object)[codes]
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None)[codes]

    def predict(self, X: Any, workers: int | None = None) -> Array:
        """Labels for an array or a data frame. A row that lacks a value gets None."""
        return self.labels(self.on_threads(self.for_rows.block_codes, self._read(X), workers))

    def probabilities(self, X: Any, workers: int | None = None) -> Floats:
        """(row, class), in the order of `classes`. A row that lacks a value gets NaN."""
        return self.on_threads(self.for_rows.block_probabilities, self._read(X), workers)

    def save(self, folder: Path) -> None:
        assert self.novelty
        folder.mkdir(parents=True, exist_ok=True)
        names = "family", "params", "features", "named", "classes", "typical"
        description = {"format": FORMAT} | {name: getattr(self, name) for name in names}
        description["steps"] = list(self.steps.transforms)
        if isinstance(self.classifier, Vote):
            description["members"] = [member.params for member in self.classifier.members]
            description["smoothing"] = self.smoothing
        arrays = {**self.classifier.arrays(), **self.preprocessing.arrays()}
        arrays |= {f"novelty.{key}": np.array(value) for key, value in vars(self.novelty).items()}
        if self.calibration:
            arrays["calibration.sigmoids"] = self.calibration.sigmoids
            description["power"] = self.calibration.power
        if any(np.asarray(values).dtype.hasobject for values in arrays.values()):
            raise InputError(f"The model {self.family!r} is broken: its arrays hold objects.")
        if self.scene:
            description["scene"] = json.loads(self.scene.model_dump_json())
        (folder / "model.json").write_text(json.dumps(description, indent=1), "utf-8")
        np.savez_compressed(folder / "arrays.npz", **arrays)  # type: ignore[arg-type]
        if self.lone:
            self.lone.save(folder / LONE)


def _restore(saved: dict[str, Any], arrays: dict[str, Array]) -> Model:
    features, classes, params = saved["features"], saved["classes"], saved["params"]
    scene = Profile.model_validate(saved["scene"]) if "scene" in saved else None
    if saved["format"] == 1:
        _upgrade(saved, arrays, scene.recipe.components if scene else None)
    k, calibration = len(classes), None

    def fitted(params: Setting, arrays: dict[str, Array]) -> tuple[Preprocessing, Any]:
        steps = Preprocessing.restore(saved["steps"], params, arrays, len(features))
        for_family = {name: values for name, values in arrays.items() if "." not in name}
        return steps, get_family(saved["family"]).restore(params, for_family, steps.width, k)

    if "members" in saved:
        members = [
            Member(setting, *fitted(setting, member_arrays(arrays, number)))
            for number, setting in enumerate(saved["members"])
        ]
        vote = Vote(members, arrays["offsets"].reshape(k), arrays["enough"].item())
        parts, width = (Preprocessing({}, len(features)), vote), members[0].preprocessing.width
    else:
        parts = fitted(params, arrays)
        width = parts[0].width
    if "power" in saved:
        sigmoids = arrays["calibration.sigmoids"].reshape(2, k * (k - 1) // 2)
        calibration = Calibration(sigmoids, saved["power"])
    references = arrays["novelty.references"].astype(float).reshape(-1, width)
    return Model(
        *(saved["family"], params, features, saved["named"], classes, *parts),
        calibration,
        Novelty(references, arrays["novelty.unit"].item()),
        scene,
        saved["typical"],
        TypeAdapter(Smoothing).validate_python(saved.get("smoothing", "none")),
    )


def load_model(path: str | Path) -> Model:
    """Open one model's folder, such as a result's models/grid."""
    folder = Path(path)
    try:  # an error that has a cause concerns this model alone
        with outages():
            saved = read_versioned(folder / "model.json", FORMAT)
            for name in {saved["family"], *saved.get("steps", ())} - {*FAMILIES, *STEPS}:
                raise InputError(
                    f"The model in {folder} needs the plug-in {name!r}. Install it."
                ) from LookupError(name)
            with np.load(folder / "arrays.npz", allow_pickle=False) as archive:
                model = _restore(saved, dict(archive))
            return replace(model, lone=load_model(folder / LONE)) if model.uses_means else model
    except (InputError, Outage):
        raise
    except Exception as error:  # a changed byte can raise nearly anything in zipfile and numpy
        raise InputError(
            f"The model in {folder} is damaged ({error}). Restore it, or run the job again."
        ) from error
