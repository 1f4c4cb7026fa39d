"""A saved model as an MLflow pyfunc. MLflow imports this module by name to load one."""

import inspect
import json
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import mlflow.pyfunc

from tuner._common.plugins import installed


def save_pyfunc(model_folder: Path, path: Path) -> None:
    saved = json.loads((model_folder / "model.json").read_bytes())
    parts = {("tuner.steps", step) for step in saved.get("steps", ())}
    parts.add(("tuner.models", saved["family"]))
    plugins = (p.dist.name for p in installed() if p.dist and (p.group, p.name) in parts)
    # Named requirements spare MLflow seven seconds of inferring them.
    requirements = {"pip": [f"{name}=={version(name)}" for name in sorted({"svm-tuner", *plugins})]}
    # Else newer versions would upload the pyproject.toml and uv.lock of the user's working folder.
    knows_uv = "uv_project_path" in inspect.signature(mlflow.pyfunc.save_model).parameters
    project: dict[str, Any] = {"uv_project_path": model_folder} if knows_uv else {}
    mlflow.pyfunc.save_model(
        path,
        loader_module=__name__,
        data_path=str(model_folder),
        conda_env={"dependencies": [f"python={python_version()}", "pip", requirements]},
        **project,
    )


def _load_pyfunc(path: str) -> Any:
    from tuner.result.stored import load_model  # which saving need not wait for

    return load_model(path)
