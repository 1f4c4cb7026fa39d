"""A trained model with all that it needs to predict, and its form on disk.

A model is a folder: model.json describes it and arrays.npz holds plain numbers. Nothing is
pickled, so loading one cannot run code.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from tuner.arrays import Array, Floats, Ints
from tuner.data.samples import feature_matrix, usable
from tuner.errors import InputError
from tuner.models.family import Classifier
from tuner.models.parameters import Setting
from tuner.models.registry import get_family
from tuner.models.scaling import Scaler
from tuner.workers import map_rows

FORMAT = 1
UNUSABLE = -1


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_text("utf-8"))
    if content["format"] > newest:
        raise InputError(
            f"{path} has format {content['format']}, and this tuner reads up to {newest}. "
            "Upgrade tuner."
        )
    return content


@dataclass(frozen=True, eq=False)
class Model:
    family: str
    params: Setting
    features: list[str]
    named: bool  # whether a data frame's columns are matched by name
    classes: list[Any]
    scaler: Scaler
    classifier: Classifier

    def _block_codes(self, x: Floats) -> Ints:
        fine = usable(x)
        if fine.all():
            return self.classifier.predict(self.scaler(x))
        whole = fine.all(axis=1)
        codes = np.full(len(x), UNUSABLE)
        codes[whole] = self.classifier.predict(self.scaler(x[whole]))
        return codes

    def codes(self, x: Floats, workers: int | None = None) -> Ints:
        """Each row's place in `classes`, or UNUSABLE if it lacks a value."""
        get_family(self.family).load()
        return map_rows(self._block_codes, x, workers)

    def predict(self, X: Any, workers: int | None = None) -> Array:
        """Labels for an array or a data frame. A row that lacks a value gets None."""
        codes = self.codes(feature_matrix(X, self.features, self.named), workers)
        if (codes == UNUSABLE).any():
            return np.array([*self.classes, None], object)[codes]
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None)[codes]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        names = "family", "params", "features", "named", "classes"
        description = {"format": FORMAT} | {name: getattr(self, name) for name in names}
        (folder / "model.json").write_text(json.dumps(description, indent=1), "utf-8")
        arrays = {"mean": self.scaler.mean, "scale": self.scaler.scale, **self.classifier.arrays()}
        np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        try:
            saved = read_versioned(folder / "model.json", FORMAT)
            features, classes, params = saved["features"], saved["classes"], saved["params"]
            with np.load(folder / "arrays.npz", allow_pickle=False) as archive:
                arrays = {name: archive[name].astype(np.float64) for name in archive}
            scaler = Scaler(*(arrays[name].reshape(len(features)) for name in ("mean", "scale")))
            family = get_family(saved["family"])
            classifier = family.restore(params, arrays, len(features), len(classes))
            return cls(
                saved["family"], params, features, saved["named"], classes, scaler, classifier
            )
        except InputError:
            raise
        except (
            OSError,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(
                f"The model in {folder} is damaged ({error}). Restore it, or run the job again."
            ) from error
