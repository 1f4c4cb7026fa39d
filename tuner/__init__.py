"""Fast, exact SVM hyperparameter search, with MLflow tracking and McNemar tests."""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner.errors import InputError as InputError
    from tuner.job.api import run as run
    from tuner.job.api import tune as tune
    from tuner.models.svm.estimator import SVC as SVC
    from tuner.result.folder import load as load
    from tuner.result.record import Result as Result
    from tuner.search.registry import register_strategy as register_strategy
    from tuner.searchcv.estimator import TunerSearchCV as TunerSearchCV
    from tuner.stats.accuracy import assess as assess
    from tuner.stats.mcnemar import mcnemar as mcnemar

# Each name is imported on first use, so that `import tuner` and `tuner --help` are instant.
_MODULES = {
    "InputError": "errors",
    "Result": "result.record",
    "SVC": "models.svm.estimator",
    "TunerSearchCV": "searchcv.estimator",
    "assess": "stats.accuracy",
    "load": "result.folder",
    "mcnemar": "stats.mcnemar",
    "register_strategy": "search.registry",
    "run": "job.api",
    "tune": "job.api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    state = random.getstate()  # rich, which scikit-learn imports, draws a number as it loads
    globals()[name] = getattr(import_module(f"tuner.{_MODULES[name]}"), name)
    random.setstate(state)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
