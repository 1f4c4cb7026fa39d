from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from tuner.search.parameters import Setting
from tuner.search.space import Space
from tuner.search.trial import Trial


class Random:
    """Independent draws, uniform on each parameter's scale."""

    def __init__(
        self,
        space: Space,
        *,
        budget: int,
        seed: int,
        batch: Annotated[
            int, Field(ge=1, le=10_000, description="The settings that are tried together.")
        ] = 16,
    ) -> None:
        self._space, self._batch = space, batch
        self._rng = np.random.default_rng(seed)

    def ask(self) -> list[Setting]:
        points = self._rng.random((self._batch, len(self._space.dimensions)))
        return [self._space.decode(point) for point in points]

    def tell(self, trials: Sequence[Trial]) -> None:
        pass
