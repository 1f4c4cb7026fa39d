import random
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

from deap import base, tools
from pydantic import Field

from tuner.search.parameters import Setting
from tuner.search.randomness import latin_hypercube, rebound
from tuner.search.space import Space
from tuner.search.trial import Trial

FAILED = -sys.float_info.max  # DEAP needs a finite fitness


class _Fitness(base.Fitness):  # type: ignore[misc]
    weights = (1.0,)


class _Individual(list[float]):
    """Genes are coordinates in the unit cube."""

    def __init__(self, genes: Iterable[float]) -> None:
        super().__init__(genes)
        self.fitness = _Fitness()


class Genetic:
    """DEAP's genetic algorithm: tournaments, simulated binary crossover, polynomial mutation."""

    def __init__(
        self,
        space: Space,
        *,
        budget: int,
        seed: int,
        population: Annotated[
            int, Field(ge=2, le=10_000, description="The settings in each generation.")
        ] = 12,
        crossover: Annotated[
            float, Field(ge=0, le=1, description="The chance that two parents mix.")
        ] = 0.9,
        mutation: Annotated[
            float, Field(ge=0, le=1, description="The chance that a parameter mutates.")
        ] = 0.3,
        tournament: Annotated[
            int, Field(ge=1, le=10_000, description="How many settings compete to be a parent.")
        ] = 3,
        elite: Annotated[
            int, Field(ge=0, description="How many of the best survive unchanged.")
        ] = 2,
        eta: Annotated[
            float, Field(gt=0, description="The higher, the nearer children stay to their parents.")
        ] = 5.0,
    ) -> None:
        self._space = space
        self._crossover, self._mutation, self._eta = crossover, mutation, eta
        self._tournament, self._elite = tournament, min(elite, population - 1)
        self._rng = rng = random.Random(seed)
        self._select = rebound(tools.selTournament, selRandom=rebound(tools.selRandom, random=rng))
        self._mate = rebound(tools.cxSimulatedBinaryBounded, random=rng)
        self._mutate = rebound(tools.mutPolynomialBounded, random=rng)
        points = latin_hypercube(population, len(space.dimensions), seed)
        self._population = [_Individual(point) for point in points.tolist()]

    def ask(self) -> list[Setting]:
        return [self._space.decode(individual) for individual in self._population]

    def tell(self, trials: Sequence[Trial]) -> None:
        for individual, trial in zip(self._population, trials, strict=True):
            individual.fitness.values = (FAILED if trial.score is None else trial.score,)
        count = len(self._population) - self._elite
        children = list(map(_Individual, self._select(self._population, count, self._tournament)))
        for first, second in zip(children[::2], children[1::2], strict=False):
            if self._rng.random() < self._crossover:
                self._mate(first, second, self._eta, 0.0, 1.0)
        for child in children:
            self._mutate(child, self._eta, 0.0, 1.0, self._mutation)
        self._population = tools.selBest(self._population, self._elite) + children
