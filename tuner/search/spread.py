"""An order of work of which any beginning covers the space evenly, for a search that may be cut."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from tuner.search.parameters import Setting

POINTS_PER_SETTING = 4


def _ranks(values: list[Any]) -> list[int]:
    """Numbers rank by size, and before all else."""
    levels = sorted(
        set(values), key=lambda v: (0, v) if isinstance(v, int | float) else (1, repr(v))
    )
    rank_of = {level: rank for rank, level in enumerate(levels)}
    return [rank_of[value] for value in values]


def _by_sobol(settings: list[Setting]) -> list[int]:
    """The settings' places, as Sobol's sequence meets them on their grid, from its centre on."""
    from scipy.stats import qmc

    axes = [_ranks([setting[name] for setting in settings]) for name in settings[0]]
    axes = [ranks for ranks in axes if any(ranks)]
    if not axes:
        return list(range(len(settings)))
    place_of = {cell: place for place, cell in enumerate(zip(*axes, strict=True))}
    power = (POINTS_PER_SETTING * len(settings)).bit_length()
    points = qmc.Sobol(len(axes), scramble=False).random_base2(power)[1:]
    cells = (points * [max(ranks) + 1 for ranks in axes]).astype(int).tolist()
    met = [place_of[cell] for cell in map(tuple, cells) if cell in place_of]
    # Settings that form no full grid are mostly missed, and follow in a shuffled order.
    return list(dict.fromkeys(met + np.random.default_rng(0).permutation(len(settings)).tolist()))


def spread_order(settings: Sequence[Setting]) -> list[int]:
    """The settings' places. The kernels take turns, and each fills its ranges ever more finely."""
    branches: dict[Hashable, list[int]] = defaultdict(list)
    for place, setting in enumerate(settings):
        branches[setting.get("kernel"), frozenset(setting)].append(place)
    orders = (
        [places[number] for number in _by_sobol([settings[place] for place in places])]
        for places in branches.values()
    )
    return [place for turn in zip_longest(*orders) for place in turn if place is not None]
