import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import numpy as np
from pydantic import Field

from tuner._common.environment import environment
from tuner.search.parameters import Setting
from tuner.search.randomness import latin_hypercube, rebound
from tuner.search.space import Space
from tuner.search.trial import Trial

FAILED = 1e300  # pyswarms needs a finite cost

_configuring = threading.Lock()


@contextmanager
def _without_its_logging() -> Iterator[None]:
    """On import and in each constructor, pyswarms writes report.log and takes the root logger."""
    with _configuring, tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "logging.yaml")).write_text("version: 1\nincremental: true\n")
        with environment("LOG_CFG", str(config)):
            yield


class Swarm:
    """pyswarms' particle swarm, in which every particle knows the best position so far."""

    def __init__(
        self,
        space: Space,
        *,
        budget: int,
        seed: int,
        particles: Annotated[
            int, Field(ge=2, le=10_000, description="The settings in the swarm.")
        ] = 8,
        w: Annotated[
            float, Field(ge=0, le=1, description="The share of its speed that a particle keeps.")
        ] = 0.6,
        c1: Annotated[
            float, Field(ge=0, le=4, description="The pull towards a particle's own best setting.")
        ] = 1.5,
        c2: Annotated[
            float, Field(ge=0, le=4, description="The pull towards the swarm's best setting.")
        ] = 1.5,
        speed: Annotated[
            float, Field(gt=0, le=1, description="The longest move, as a share of a range.")
        ] = 0.5,
    ) -> None:
        self._space, self._clamp = space, (-speed, speed)
        with _without_its_logging():
            from pyswarms import backend

            self._backend, self._topology = backend, backend.topology.Star()
            self._walls = backend.BoundaryHandler("reflective")
            self._limit = backend.VelocityHandler("unmodified")
        rng = np.random.default_rng([seed, 1])
        self._accelerate = rebound(backend.compute_velocity, np=SimpleNamespace(random=rng))
        position = latin_hypercube(particles, len(space.dimensions), seed)
        self._swarm = backend.Swarm(
            position=position,
            velocity=rng.uniform(-speed / 2, speed / 2, position.shape),
            options={"w": w, "c1": c1, "c2": c2},
            pbest_cost=np.full(particles, np.inf),
        )
        self._bounds = np.zeros(position.shape[1]), np.ones(position.shape[1])

    def ask(self) -> list[Setting]:
        return [self._space.decode(position) for position in self._swarm.position]

    def tell(self, trials: Sequence[Trial]) -> None:
        swarm = self._swarm
        swarm.current_cost = np.array([FAILED if t.score is None else -t.score for t in trials])
        swarm.pbest_pos, swarm.pbest_cost = self._backend.compute_pbest(swarm)
        swarm.best_pos, swarm.best_cost = self._topology.compute_gbest(swarm)
        swarm.velocity = self._accelerate(swarm, self._clamp, self._limit, self._bounds)
        swarm.position = self._topology.compute_position(swarm, self._bounds, self._walls)
