"""Dropping a trial whose scores so far are behind, by the rule that jobs race by.

Trials start in waves. Each is held only against those of earlier waves, which have all ended. So
its fate depends on neither the workers, nor the order in which trials end, nor a stop.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.search.heats import bar
from tuner.search.trial import Trial

GOING_ON, FIRST_WAVE = 1 / 2, 4


def wave_of(number: int) -> int:
    """The first number of its wave: 0, 4, 8, 12, 16, 24, 32, 48 and so on."""
    return number - number % max(FIRST_WAVE, 2 ** number.bit_length() // 4)


def bars_of(rivals: Sequence[Trial]) -> list[float]:
    """For each heat, what a further trial must reach. Higher is better."""
    field = [trial.heats for trial in rivals]
    return [bar(field, heat, GOING_ON, 1) for heat in range(max(map(len, field), default=0))]


@dataclass
class Lane:
    """One trial's way through the heats, which are its steps 1, 2, 4, 8 and so on."""

    bars: Sequence[float]
    sign: int
    steps: int = 0
    heats: tuple[float, ...] = ()  # with the objective's sign
    dropped: bool = False

    def goes_on(self, score: float) -> bool:
        """A score that is not finite ends the trial too, as a failed one."""
        if self.dropped or not math.isfinite(score):
            return False
        self.steps += 1
        if self.steps == 2 ** (heat := len(self.heats)):
            self.heats += (score,)
            self.dropped = heat < len(self.bars) and self.sign * score < self.bars[heat]
        return not self.dropped
