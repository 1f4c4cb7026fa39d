"""How a forest's accuracy changes with the training size."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import kruskal

import tuner
from experiments.verdicts import (
    SLIGHT,
    Estimate,
    Finding,
    alike,
    all_of,
    beats,
    mean_of,
    significant,
    within,
)

ENOUGH, MOST = 5000, 12_000  # pixels, in the paper
LEVEL = 0.01  # the paper's whole curve rises by only 2 points


def curvature(sizes: pd.Series, values: pd.Series) -> Estimate:
    """How far a fitted quadratic lies above its chord, halfway along.

    The variance is MacKinnon and White's HC3, since small samples vary more than large ones.
    """
    u = (2 * (sizes - sizes.min()) / np.ptp(sizes) - 1).to_numpy(float)
    terms = np.column_stack([np.ones(len(u)), u, -(u**2)])
    solver = np.linalg.pinv(terms)
    fitted = terms @ solver
    residuals = (values - fitted @ values).to_numpy() / (1 - np.diag(fitted))
    variance = np.square(solver[2] * residuals).sum()
    return Estimate(solver[2] @ values, variance, max(1, len(u) // 3 - 1))


def _gain(draws: pd.DataFrame, figure: str, start: float, end: float = math.inf) -> Estimate:
    """From the size nearest to `start` to the one nearest to `end`."""
    sizes = np.unique(draws["size"])
    last = sizes[np.abs(sizes - min(end, sizes[-1])).argmin()]
    first = sizes[np.abs(sizes[sizes < last] - start).argmin()]
    early, late = (mean_of(draws.loc[draws["size"] == size, figure]) for size in (first, last))
    return late - early


def _trend(claim: str, draws: pd.DataFrame, figure: str, ways: list[str]) -> Finding:
    chances = [tuner.jonckheere(draws["size"], draws[figure], way).p_value for way in ways]
    return Finding(claim, f"Jonckheere-Terpstra p = {chances[0]:.1g}", significant(*chances))


def findings(draws: pd.DataFrame, moved: pd.DataFrame) -> Iterator[Finding]:
    """`draws` has a row for each draw of each size, since a draw's folds are not independent.

    `moved` has the share of the map on which other draws differ from one of the largest size.
    """
    chance = kruskal(*(medians for _, medians in draws.groupby("size")["median"])).pvalue
    ours = f"Kruskal-Wallis p = {chance:.1g}"
    yield Finding("Accuracy differs among sizes", ours, significant(chance))
    yield _trend("It rises with the size", draws, "median", ["increasing", "decreasing"])
    yield _trend("Its IQR falls with the size", draws, "iqr", ["decreasing", "increasing"])

    bend, most = curvature(draws["size"], draws["median"]), draws["size"].max()
    ours = f"halfway along, the quadratic is {bend:+} above a straight line"
    yield Finding("It rises ever more slowly", ours, beats([bend, _gain(draws, "median", 0)], 0))
    # A straight line that rises slowly enough would pass the second rule alone.
    late = _gain(draws, "median", 0.75 * most)
    holds = all_of([beats([bend], 0), within([late], -LEVEL, LEVEL)])
    yield Finding("It levels off in the last quarter of the sizes", f"it gains {late:+}", holds)
    claim = f"{ENOUGH:,} pixels do as well as {MOST:,}"
    if {ENOUGH, MOST} <= set(draws["size"]):
        rest = _gain(draws, "median", ENOUGH, MOST)
        yield Finding(claim, f"the rest gain {rest:+}", within([rest], -math.inf, SLIGHT))
    else:
        yield Finding(claim, "the design lacks these sizes", None)

    users, producers = (_gain(draws, figure, 0) for figure in ("mean_ua", "mean_pa"))
    yield Finding("User's accuracy rises with the size", f"by {users:+}", beats([users]))
    yield Finding("Producer's accuracy does not", f"it rises by {producers:+}", alike([producers]))
    small, large = (
        mean_of(moved.loc[moved["size"] == size, "share"]) for size in np.unique(moved["size"])
    )
    yield Finding(
        "The smallest models' maps differ from the largest's",
        f"in {small}% of the pixels, while the largest differ among themselves in {large}%",
        beats([small - large]),
    )
