"""Fast, exact SVM hyperparameter search, with MLflow tracking and McNemar tests."""

import random
from importlib import import_module
from typing import Any

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `import tuner` is instant.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    state = random.getstate()
    import_module("rich.style")  # draws a number as it loads, which scikit-learn would have it do
    random.setstate(state)
    globals()[name] = _public(name)
    return globals()[name]
