"""The searches that each stage of a job runs, and their names."""

from dataclasses import dataclass

from tuner.job.config.schema import Job
from tuner.records.job import search_key
from tuner.search.registry import BASELINE


@dataclass(frozen=True)
class Entrant:
    name: str  # of its finalist: `grid`, or `svm.grid` among several families
    family: str
    strategy: str  # BASELINE for the family's untuned setting
    repeat: int = 0  # added to the seed. Only the first gives a finalist

    @property
    def key(self) -> str:
        return search_key(self.name, self.repeat)


def entrants_of(job: Job) -> list[Entrant]:
    """The first is the first family's untuned model, which the others are held against."""
    entrants: list[Entrant] = []
    for family in job.families:
        prefix = f"{family}." if len(job.families) > 1 else ""
        entrants.append(Entrant(prefix + BASELINE if entrants else BASELINE, family, BASELINE))
        entrants += [
            Entrant(prefix + strategy, family, strategy, repeat)
            for strategy in job.strategies
            for repeat in range(job.repeats)
        ]
    return entrants
