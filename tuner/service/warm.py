"""Imported once by the process that jobs are forked from, which spares each several seconds."""

import tuner.service.child  # noqa: F401
from tuner.models.svm.training import prepare_engine
from tuner.tracking.runs import preload

preload()
prepare_engine()
