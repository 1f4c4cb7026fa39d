"""An interval and a paired test for any metric, on whole groups of samples.

Groups are dealt into blocks. Where a metric is a mean loss, a block's difference is that of two
models' summed losses, and flipping its sign is an exact test. For any other metric, it is the
difference of the block's jackknife pseudo-values (Tukey 1958), which behave as such sums do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from tuner._common.arrays import Floats, Ints, Mask
from tuner.stats.accuracy import TAIL
from tuner.stats.labels import group_codes
from tuner.stats.mcnemar import McNemar, sign_flips

JACKKNIFE_BLOCKS, LOSS_BLOCKS = 50, 200  # more would add time, and hardly any power


def blocks_of(groups: Any, samples: int, most: int) -> Ints:
    """Each sample's block. Up to `most` groups are a block each."""
    codes = group_codes(groups, samples)
    return np.asarray(np.random.default_rng(0).permutation(codes.max() + 1)[codes] % most)


def pseudo_values(score: Callable[[Mask], float], blocks: Ints) -> Floats:
    """`score` is that of the chosen samples. NaN for a block without which there is none."""
    count = int(blocks.max()) + 1
    without = np.array([score(blocks != block) if count > 1 else np.nan for block in range(count)])
    return np.asarray(count * score(blocks >= 0) - (count - 1) * without)


def margin(pseudo: Floats, design_effect: float = 1.0) -> float | None:
    """Half the width of a 95% interval. None if there are too few blocks to tell."""
    if (count := len(known := pseudo[np.isfinite(pseudo)])) < 2:
        return None
    squares = np.square(known - known.mean())
    if not squares.any():
        return 0.0
    # Satterthwaite's degrees of freedom: fewer, if a few blocks make most of the variance.
    freedom = np.clip(squares.sum() ** 2 / np.square(squares).sum(), 1, count - 1)
    error = np.sqrt(design_effect * known.var(ddof=1) / count)
    return float(stdtrit(freedom, 1 - TAIL) * error)


def paired_test(differences: Floats, lead: float, ahead: Floats, method: str) -> McNemar:
    """From the blocks' `differences`. `lead` is a's in the metric, and `ahead` at each sample."""
    differences = differences[np.isfinite(differences)]
    differences = differences[np.abs(differences) > 1e-12 * np.abs(differences).max(initial=0)]
    statistic, p_value = 0.0, 1.0
    if len(differences):
        statistic = float(differences.sum() ** 2 / (differences**2).sum())
        p_value = sign_flips(differences)
    counts = int((ahead > 0).sum()), int((ahead < 0).sum())
    return McNemar(*counts, lead, len(differences), method, statistic, p_value)
