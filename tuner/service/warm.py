"""Imported once by the process that jobs are forked from, which spares each several seconds."""

from importlib import import_module

import tuner.service.mirror
import tuner.service.preview  # noqa: F401
from tuner.models.svm.training import prepare_engine
from tuner.tracking.database import preload

# What a job would import only once it needs it.
for name in "sklearn.model_selection", "sklearn.ensemble", "shapely":
    import_module(name)
for name in "grid", "ga", "pso", "optuna":
    import_module(f"tuner.search.strategies.{name}")
preload()
prepare_engine()
