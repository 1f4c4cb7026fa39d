"""The parameter `class_weight`, which several families have."""

from typing import Any

import numpy as np

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import unknown


def class_weight(value: Any) -> str | None:
    if value not in (None, "none", "None", "balanced"):
        raise unknown("class_weight", value, ["none", "balanced"])
    return "balanced" if value == "balanced" else None


def class_weights(weighting: str | None, codes: Ints) -> Floats:
    sizes = np.bincount(codes)
    return len(codes) / (len(sizes) * sizes) if weighting == "balanced" else np.ones(len(sizes))
