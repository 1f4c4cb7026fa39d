"""A search's rows in the layout that scikit-learn documents for `cv_results_`."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from tuner.search.parameters import Setting
from tuner.searchcv.validator import Row


def _parameter_column(settings: list[Setting], name: str) -> Any:
    """Masked where a candidate lacks the parameter. It is numeric only if all its values are."""
    values = {row: setting[name] for row, setting in enumerate(settings) if name in setting}
    numeric = all(
        isinstance(value, int | float | np.number | np.bool_) for value in values.values()
    )
    kind = np.array([*values.values()]).dtype if numeric else object
    column = np.ma.MaskedArray(np.empty(len(settings), kind), mask=True)
    for row, value in values.items():
        column[row] = value
    return column


def tabulate(settings: list[Setting], rows: list[Row], error_score: Any) -> dict[str, Any]:
    if not rows:
        raise ValueError("No fits were performed. Were there no candidates?")
    sound = next((row for row in rows if not row.error), rows[0])
    if sound.error:
        raise sound.error
    table: dict[str, Any] = {
        name: np.array([row.times.get(name, 0.0) for row in rows]) for name in sound.times
    }
    for name in dict.fromkeys(name for setting in settings for name in setting):
        table[f"param_{name}"] = _parameter_column(settings, name)
    table["params"] = settings
    for metric in (name.removeprefix("test_") for name in sound.scores if name.startswith("test_")):
        for name in filter(sound.scores.__contains__, (f"test_{metric}", f"train_{metric}")):
            failed = [error_score] * len(sound.scores[name])
            scores = np.array([row.scores.get(name, failed) for row in rows], float)
            table |= {f"split{fold}_{name}": column for fold, column in enumerate(scores.T)}
            means = scores.mean(axis=1)
            table |= {f"mean_{name}": means, f"std_{name}": scores.std(axis=1)}
            if name.startswith("test_"):
                order = np.where(np.isnan(means), np.inf, -means)
                table[f"rank_{name}"] = rankdata(order, "min").astype(np.int32)
    return table
