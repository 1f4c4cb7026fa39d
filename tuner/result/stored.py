"""A model's form on disk.

It is a folder: model.json describes the model and arrays.npz holds plain numbers. Nothing is
pickled, so loading one cannot run code.
"""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from tuner._common.arrays import Array
from tuner._common.errors import InputError, Outage, outages
from tuner.data.samples import Components
from tuner.evaluation.vote import Committee, Member, Vote, member_arrays
from tuner.geo.features.context import Smoothing
from tuner.geo.scene.profile import Profile
from tuner.models.calibration import Calibration
from tuner.models.family import FAMILIES, get_family, is_import_path
from tuner.models.intervals import PERCENTS, Intervals
from tuner.models.novelty import Novelty
from tuner.preprocessing.builtin import PCA, STANDARDISE, SWITCHES
from tuner.preprocessing.step import STEPS, Preprocessing
from tuner.records.files import MODELS, RESULT
from tuner.result.model import Gaps, Model
from tuner.search.parameters import Setting

Folder = Path | zipfile.Path
FORMAT = 4
LONE = "lone"
RENAMED_IN_2 = {
    **{"mean": "standardise.mean", "scale": "standardise.scale"},
    **{"pca_centre": "pca.centre", "pca_axes": "pca.axes", "sigmoids": "calibration.sigmoids"},
    **{"references": "novelty.references", "unit": "novelty.unit"},
}


def read_versioned(path: Folder, newest: int) -> dict[str, Any]:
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


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = (
        "family",
        "params",
        "features",
        "named",
        "classes",
        "typical",
        "categories",
        "gaps",
        "example",
    )
    description = {"format": FORMAT} | {name: getattr(model, name) for name in names}
    description["steps"] = list(model.steps.transforms)
    if isinstance(model.predictor, Committee):
        description["members"] = [member.params for member in model.predictor.members]
        description["smoothing"] = model.smoothing
    arrays = {**model.predictor.arrays(), **model.preprocessing.arrays()}
    for name, part in ("novelty", model.novelty), ("intervals", model.intervals):
        arrays |= {f"{name}.{k}": np.array(v) for k, v in vars(part).items()} if part else {}
    if model.calibration:
        arrays["calibration.sigmoids"] = model.calibration.sigmoids
        description |= {"power": model.calibration.power, "leads": model.calibration.leads}
    if any(np.asarray(values).dtype.hasobject for values in arrays.values()):
        raise InputError(f"The model {model.family!r} is broken: its arrays hold objects.")
    if model.scene:
        description["scene"] = json.loads(model.scene.model_dump_json())
    (folder / "model.json").write_text(json.dumps(description, indent=1), "utf-8")
    np.savez_compressed(folder / "arrays.npz", **arrays)  # type: ignore[arg-type]
    if model.lone:
        save_model(model.lone, folder / LONE)


def _restore(saved: dict[str, Any], arrays: dict[str, Array]) -> Model:
    features, classes, params = saved["features"], saved["classes"], saved["params"]
    scene = Profile.model_validate(saved["scene"]) if "scene" in saved else None
    if saved["format"] == 1:
        _upgrade(saved, arrays, scene.recipe.components if scene else None)
    k, calibration, novelty, intervals = len(classes), None, None, None

    def fitted(params: Setting, arrays: dict[str, Array]) -> tuple[Preprocessing, Any]:
        steps = Preprocessing.restore(saved["steps"], params, arrays, len(features))
        for_family = {name: values for name, values in arrays.items() if "." not in name}
        return steps, get_family(saved["family"]).restore(params, for_family, steps.width, k)

    if "members" in saved:
        members = [
            Member(setting, *fitted(setting, member_arrays(arrays, number)))
            for number, setting in enumerate(saved["members"])
        ]
        vote = Committee(members)
        if classes:
            vote = Vote(members, arrays["offsets"].reshape(k), arrays["enough"].item())
        parts, width = (Preprocessing({}, len(features)), vote), members[0].preprocessing.width
    else:
        parts = fitted(params, arrays)
        width = parts[0].width
    if "power" in saved:
        sigmoids = arrays["calibration.sigmoids"].reshape(2, k * (k - 1) // 2)
        calibration = Calibration(sigmoids, saved["power"], saved.get("leads", False))
    if "novelty.unit" in arrays:
        references = arrays["novelty.references"].astype(float).reshape(-1, width)
        novelty = Novelty(references, arrays["novelty.unit"].item())
    if not classes:
        edges = arrays["intervals.edges"]
        intervals = Intervals(
            edges, arrays["intervals.widths"].reshape(len(edges) + 1, len(PERCENTS))
        )
    return Model(
        *(saved["family"], params, features, saved["named"], classes, *parts),
        calibration,
        novelty,
        scene,
        saved["typical"],
        TypeAdapter(Smoothing).validate_python(saved.get("smoothing", "none")),
        categories=saved.get("categories", {}),
        intervals=intervals,
        gaps=TypeAdapter(Gaps).validate_python(saved.get("gaps", "blank")),
    )


def _read(folder: Folder) -> Model:
    saved = read_versioned(folder / "model.json", FORMAT)
    for name in {saved["family"], *saved.get("steps", ())} - {*FAMILIES, *STEPS}:
        if not is_import_path(name):
            raise InputError(
                f"The model in {folder} needs the plug-in {name!r}. Install it."
            ) from LookupError(name)
    with (folder / "arrays.npz").open("rb") as file, np.load(file, allow_pickle=False) as archive:
        model = _restore(saved, dict(archive))
    return replace(model, lone=_read(folder / LONE)) if model.uses_means else model


def _best_of(folder: Folder) -> Model:
    if (folder / RESULT).is_file():
        folder = folder / MODELS / json.loads((folder / RESULT).read_bytes())["best"]
    return _read(folder)


def load_model(path: str | Path) -> Model:
    """Open one saved model, without the rest of its result.

    Args:
        path: A model's folder, such as `result/models/grid`, or a zip of one from the service. A
            whole result folder gives its best model.

    Returns:
        A model with the methods `predict(X)`, `probabilities(X)` and `interval(X, coverage)`.
    """
    folder = Path(path)
    try:  # an error that has a cause concerns this model alone
        with outages():
            if not folder.is_file():
                return _best_of(folder)
            with zipfile.ZipFile(folder) as archive:
                return _best_of(zipfile.Path(archive))
    except (InputError, Outage):
        raise
    except Exception as error:  # a changed byte can raise nearly anything in zipfile and numpy
        raise InputError(
            f"The model in {folder} is damaged ({error}). Restore it, or run the job again."
        ) from error
