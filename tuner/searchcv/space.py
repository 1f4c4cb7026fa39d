"""scikit-learn's parameter grids and distributions as a search space."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterSampler

from tuner._common.arrays import plain
from tuner.search.parameters import Range, Setting, Values
from tuner.search.space import Space

TAIL = 1e-3  # of a distribution without bounds, which is left out
DRAWS = 1000  # that stand for a distribution that can only be sampled


@dataclass(frozen=True)
class _Quantiles(Range):
    """A range whose values are spread as a scipy distribution's."""

    distribution: Any = None

    def at(self, share: float) -> float:
        value = min(max(float(self.distribution.ppf(min(max(share, 0), 1))), self.low), self.high)
        return int(value) if hasattr(self.distribution, "pmf") else value

    def share(self, value: float) -> float:
        return float(self.distribution.cdf(value))


@dataclass(frozen=True, eq=False)
class _Boxed:
    """A value that may not be hashable or comparable, such as a dict or an estimator."""

    value: Any

    def __deepcopy__(self, memo: object) -> "_Boxed":
        return self  # it is known by its identity

    def __repr__(self) -> str:
        return repr(self.value)


def _box(value: Any) -> Any:
    value = plain(value)
    return value if isinstance(value, str | int | float | None) else _Boxed(value)


def unboxed(setting: Setting) -> Setting:
    return {name: v.value if isinstance(v, _Boxed) else v for name, v in setting.items()}


def _values(written: Any, seed: int) -> Values:
    if hasattr(written, "ppf"):
        low, high = written.support()
        if np.isinf(low) or np.isinf(high):
            low, high = written.ppf([TAIL, 1 - TAIL])
        return _Quantiles(float(low), float(high), bool(low > 0), written)
    if hasattr(written, "rvs"):
        rng = np.random.RandomState(seed)
        written = [written.rvs(random_state=rng) for _ in range(DRAWS)]
    return tuple(dict.fromkeys(map(_box, written)))


def _grids(param_grid: Any) -> list[Mapping[str, Any]]:
    return [param_grid] if isinstance(param_grid, Mapping) else list(param_grid)


def as_grids(settings: list[Setting]) -> list[dict[str, list[Any]]]:
    """A `param_grid` of just these settings."""
    return [{name: [value] for name, value in setting.items()} for setting in settings]


def has_distribution(param_grid: Any) -> bool:
    grids = [grid for grid in _grids(param_grid) if isinstance(grid, Mapping)]
    return any(hasattr(values, "rvs") for grid in grids for values in grid.values())


def to_space(param_grid: Any, seed: int) -> Space:
    ParameterSampler(param_grid, 1)  # for its checks and messages
    branches = [
        {name: _values(grid[name], seed) for name in sorted(grid)} for grid in _grids(param_grid)
    ]
    for name in (name for branch in branches for name, held in branch.items() if held == ()):
        raise ValueError(f"Parameter grid for parameter {name!r} need to be a non-empty sequence.")
    return Space(branches, "grid")
