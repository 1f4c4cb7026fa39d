"""A model as an MLflow pyfunc that can be deployed. MLflow imports this module to load one."""

import inspect
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from importlib.metadata import packages_distributions, version
from pathlib import Path
from platform import python_version
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from tuner._common.plugins import installed
from tuner.models.outside.storing import foreign_types, loaded, packages_in, trust
from tuner.tracking.database import quietly
from tuner.tracking.wheel import wheel_name, write_wheel

WHEELS, ESTIMATOR = "wheels", "estimator.skops"
PINNED = ("mlflow", "numba", "numpy", "scikit-learn", "scipy", "skops")  # which decide its answers
PROBABILITIES, COVERAGE = (
    ParamSpec("probabilities", "boolean", False),
    ParamSpec("coverage", "double", 0.0),
)


def _signature(names: Iterable[str], named: bool, classes: list[Any]) -> ModelSignature:
    # As "double", MLflow would refuse the whole numbers that most bands are.
    inputs: list[Any] = [ColSpec(AnyType(), name if named else None) for name in names]
    kinds = {str: "string", int: "long", bool: "boolean"}
    output = ColSpec(kinds.get(type(classes[0]), "double") if classes else "double")
    params = ParamSchema([PROBABILITIES if classes else COVERAGE])
    return ModelSignature(Schema(inputs), Schema([output]), params)


def _stored_estimator(data: Path) -> bytes:
    """Empty for a model of tuner's own."""
    if (data / ESTIMATOR).exists():
        return (data / ESTIMATOR).read_bytes()
    with np.load(data / "arrays.npz") as arrays:
        return bytes(arrays["estimator"].tobytes()) if "estimator" in arrays else b""


def _save(data: Path, path: Path, packages: Iterable[str], **described: Any) -> None:
    content = _stored_estimator(data)
    modules = packages_in(content) - {*PINNED, "sklearn", "tuner"} if content else set()
    owners = packages_distributions() if modules else {}
    names = {*PINNED, *packages, *(name for one in modules for name in owners.get(one, ()))}
    # Named requirements spare MLflow seven seconds of inferring them.
    pinned = [f"{name}=={version(name)}" for name in sorted(names - {"svm-tuner"})]
    requirements = {"pip": [f"{WHEELS}/{wheel_name()}", *pinned]}
    # Else newer versions would upload the pyproject.toml and uv.lock of the user's working folder.
    if "uv_project_path" in inspect.signature(mlflow.pyfunc.save_model).parameters:
        described["uv_project_path"] = data
    with quietly():
        mlflow.pyfunc.save_model(
            path,
            loader_module=__name__,
            data_path=str(data),
            conda_env={"dependencies": [f"python={python_version()}", "pip", requirements]},
            **described,
        )
    write_wheel(path / WHEELS)


def save_pyfunc(model_folder: Path, path: Path) -> None:
    """Without the training samples that only the check for novelty needs."""
    saved = json.loads((model_folder / "model.json").read_bytes())
    parts = {("tuner.steps", step) for step in saved.get("steps", ())}
    parts.add(("tuner.models", saved["family"]))
    plugins = (p.dist.name for p in installed() if p.dist and (p.group, p.name) in parts)
    described: dict[str, Any] = {}
    if example := saved.get("example"):
        named, table = saved["named"], pd.DataFrame([example])
        described["signature"] = _signature(example, named, saved["classes"])
        described["input_example"] = table if named else table.set_axis(range(len(example)), axis=1)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(shutil.copytree(model_folder, Path(scratch, model_folder.name)))
        for file in data.rglob("arrays.npz"):
            with np.load(file) as arrays:
                kept = {k: arrays[k] for k in arrays if not k.startswith("novelty.")}
            np.savez_compressed(file, **kept)
        _save(data, path, plugins, **described)


def save_estimator(content: bytes, names: list[str], classes: list[Any], path: Path) -> None:
    """A fitted estimator in skops' format, with the names of its columns if it has any."""
    described = {"signature": _signature(names, True, classes)} if names else {}
    with tempfile.TemporaryDirectory() as scratch:
        (data := Path(scratch, "best")).mkdir()
        (data / ESTIMATOR).write_bytes(content)
        _save(data, path, (), **described)


class _Deployed:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        model, params = self.model, params or {}
        if params.get(PROBABILITIES.name):
            return pd.DataFrame(model.probabilities(data), columns=list(map(str, model.classes)))
        predicted = model.predict(data)
        if not (coverage := params.get(COVERAGE.name)):
            return predicted
        low, high = model.for_rows.bounds(predicted, coverage).T
        return pd.DataFrame({"predicted": predicted, "low": low, "high": high})


class _DeployedEstimator(_Deployed):
    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        if not (params or {}).get(PROBABILITIES.name):
            return self.model.predict(data)
        return pd.DataFrame(
            self.model.predict_proba(data), columns=[*map(str, self.model.classes_)]
        )


def _load_pyfunc(path: str) -> _Deployed:
    from tuner.models.family import get_family  # which saving need not wait for
    from tuner.result.stored import load_model

    if content := _stored_estimator(data := Path(path)):
        trust(foreign_types(content))  # whoever loads an MLflow model runs its code anyway
    if (data / ESTIMATOR).exists():
        return _DeployedEstimator(loaded(content))
    model = load_model(data)
    get_family(model.family).load()  # or a server's first request would wait for the compiler
    return _Deployed(model)
