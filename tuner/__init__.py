"""Fast, exact SVM hyperparameter search, with MLflow tracking and McNemar tests."""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner._common.errors import InputError as InputError
    from tuner._common.errors import Outage as Outage
    from tuner.apply.compare_maps import compare_maps as compare_maps
    from tuner.apply.features import extract as extract
    from tuner.apply.features import write_features as write_features
    from tuner.apply.mapping import predict_map as predict_map
    from tuner.apply.reports import write_report as write_report
    from tuner.apply.tables import read_labelled as read_labelled
    from tuner.geo.maps.blocks import block_majority as block_majority
    from tuner.geo.maps.sampling import sample_map as sample_map
    from tuner.job.api import run as run
    from tuner.job.api import tune as tune
    from tuner.job.grids import cross_validate as cross_validate
    from tuner.job.grids import fit_grid as fit_grid
    from tuner.job.resuming import resume as resume
    from tuner.models.svm.estimator import SVC as SVC
    from tuner.records.job import Result as Result
    from tuner.result.folder import load as load
    from tuner.result.folder import load_model as load_model
    from tuner.search.registry import register_strategy as register_strategy
    from tuner.searchcv.estimator import TunerSearchCV as TunerSearchCV
    from tuner.stats.accuracy import assess as assess
    from tuner.stats.areas import assess_areas as assess_areas
    from tuner.stats.areas import cochran_size as cochran_size
    from tuner.stats.mcnemar import mcnemar as mcnemar
    from tuner.stats.spatial import spread_points as spread_points
    from tuner.stats.spatial import variogram_range as variogram_range
    from tuner.stats.spread import z_test as z_test
    from tuner.stats.trends import jonckheere as jonckheere
    from tuner.stats.trends import polynomial_trend as polynomial_trend
    from tuner.tracking.studies import log_study as log_study

# Each name is imported on first use, so that `import tuner` and `tuner --help` are instant.
_MODULES = {
    "InputError": "_common.errors",
    "Outage": "_common.errors",
    "Result": "records.job",
    "SVC": "models.svm.estimator",
    "TunerSearchCV": "searchcv.estimator",
    "assess": "stats.accuracy",
    "assess_areas": "stats.areas",
    "block_majority": "geo.maps.blocks",
    "cochran_size": "stats.areas",
    "compare_maps": "apply.compare_maps",
    "cross_validate": "job.grids",
    "extract": "apply.features",
    "fit_grid": "job.grids",
    "jonckheere": "stats.trends",
    "load": "result.folder",
    "load_model": "result.folder",
    "log_study": "tracking.studies",
    "mcnemar": "stats.mcnemar",
    "polynomial_trend": "stats.trends",
    "predict_map": "apply.mapping",
    "read_labelled": "apply.tables",
    "register_strategy": "search.registry",
    "resume": "job.resuming",
    "run": "job.api",
    "sample_map": "geo.maps.sampling",
    "spread_points": "stats.spatial",
    "tune": "job.api",
    "variogram_range": "stats.spatial",
    "write_features": "apply.features",
    "write_report": "apply.reports",
    "z_test": "stats.spread",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    state = random.getstate()
    import_module("rich.style")  # draws a number as it loads, which scikit-learn would have it do
    random.setstate(state)
    globals()[name] = getattr(import_module(f"tuner.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
