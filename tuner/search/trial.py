"""The record of one setting's cross-validation."""

from dataclasses import dataclass
from typing import Literal

from tuner.search.parameters import Setting

State = Literal["complete", "unconverged", "failed", "pruned"]


@dataclass(frozen=True)
class Trial:
    params: Setting
    score: float | None = None  # None unless complete; higher is better
    fold_scores: tuple[float | None, ...] = ()
    seconds: float = 0.0  # of worker time
    state: State = "complete"
    error: str | None = None
    heats: tuple[float, ...] = ()  # its scores in the cheap rounds of a race, as far as it came
    estimate: float | None = None  # of a pruned trial's score, which strategies are told instead
