"""The rule of a race, for jobs and objectives: who goes on, and what the others might have scored.

Higher scores are better here.
"""

import math
from collections.abc import Sequence

from tuner.search.trial import Trial


def bar(field: Sequence[tuple[float, ...]], heat: int, share: float, newcomers: int = 0) -> float:
    """The least score that is among the best `share` of those whose heats have come so far."""
    scores = sorted((heats[heat] for heats in field if len(heats) > heat), reverse=True)
    return scores[math.ceil(share * (len(scores) + newcomers)) - 1] if scores else -math.inf


def estimate(heats: tuple[float, ...], rivals: Sequence[Trial]) -> float | None:
    """The best score, less what it was behind that setting where it was dropped."""
    complete = (t for t in rivals if t.score is not None and len(t.heats) >= len(heats))
    if not (best := max(complete, key=lambda trial: trial.score or 0.0, default=None)):
        return None
    return (best.score or 0.0) - abs(best.heats[len(heats) - 1] - heats[-1])
