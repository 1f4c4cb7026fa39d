"""A saved model as an MLflow pyfunc. MLflow imports this module by name to load one."""

from importlib.metadata import version
from pathlib import Path
from platform import python_version

import mlflow.pyfunc

from tuner.result.model import Model


def save_pyfunc(model_folder: Path, path: Path) -> None:
    # Named requirements spare MLflow seven seconds of inferring them.
    requirements = {"pip": [f"svm-tuner=={version('svm-tuner')}"]}
    mlflow.pyfunc.save_model(
        path,
        loader_module=__name__,
        data_path=str(model_folder),
        conda_env={"dependencies": [f"python={python_version()}", "pip", requirements]},
        # Else it would upload the pyproject.toml and uv.lock of the user's working folder.
        uv_project_path=model_folder,
    )


def _load_pyfunc(path: str) -> Model:
    return Model.load(Path(path))
