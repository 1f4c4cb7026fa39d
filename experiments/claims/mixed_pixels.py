"""Where mixed pixels in training raise an SVM's accuracy, and where they lower it."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from experiments.verdicts import SLIGHT, Estimate, Finding, all_of, beats, mean_of, within

FEWEST_MIXED, PLATEAU = 50, (300, 40)  # pixels of a class; and a size with its share


def _gains(maps: pd.DataFrame, by: list[str], sign: int = 1) -> list[Estimate]:
    """Against pure pixels alone. A repeat gives one value, since its cells share that baseline."""
    means = maps.groupby([*by, "repeat"])["gain"].mean().unstack("repeat")
    return [mean_of(sign * row) for _, row in means.iterrows()]


def _each_setting(claim: str, maps: pd.DataFrame, sign: int) -> Finding:
    if maps.empty:
        return Finding(claim, "the design lacks those cells", None)
    gains = _gains(maps, ["kernel", "C"], sign)
    least, most = (pick(gain.value * sign for gain in gains) for pick in (min, max))
    shown = sum(beats([gain]) is True for gain in gains)
    ours = f"they do for {shown} of {len(gains)} settings; "
    ours += f"the change is {100 * least:+.1f} to {100 * most:+.1f}"
    return Finding(claim, ours.replace("-", "−"), beats(gains))


def _plateau(low: pd.DataFrame) -> Finding:
    claim = "That gain levels off at 300 samples a class with 40% mixed"
    beyond = low[(low["size"] >= PLATEAU[0]) & (low["share"] >= PLATEAU[1])]
    cells: Any = beyond.pivot_table(["accuracy", "gain"], "repeat", ["size", "share"])
    if beyond.empty or PLATEAU not in cells["gain"] or cells["gain"].shape[1] < 2:
        return Finding(claim, "the design lacks those cells", None)
    gain, accuracy = mean_of(cells["gain"][PLATEAU]), cells["accuracy"]
    further = [mean_of(accuracy[cell] - accuracy[PLATEAU]) for cell in accuracy if cell != PLATEAU]
    best = max(further, key=lambda estimate: estimate.value)
    ours = f"the gain there is {gain:+}, and the best larger design adds {best:+}"
    return Finding(claim, ours, all_of([beats([gain]), within(further, -math.inf, SLIGHT)]))


def findings(maps: pd.DataFrame) -> Iterator[Finding]:
    """`maps` has the accuracy of each kernel and C for each size, share and repeat."""
    keys = ["kernel", "C", "size", "repeat"]
    pure = maps[maps["share"] == 0].set_index(keys)["accuracy"].rename("pure")
    mixed = maps[maps["share"] > 0].join(pure, keys)
    mixed = mixed.assign(gain=mixed["accuracy"] - mixed["pure"])
    high = mixed[(mixed["C"] > 1) & ~mixed["kernel"].str.startswith("poly")]
    claim = "With C over 1, mixed pixels lower the accuracy, but for a polynomial kernel"
    yield _each_setting(claim, high, -1)
    low = mixed[mixed["C"] < 1]
    enough = low[low["size"] * low["share"] >= FEWEST_MIXED * 100]
    yield _each_setting("With C under 1, 50 or more mixed pixels a class raise it", enough, 1)
    yield _plateau(low)
