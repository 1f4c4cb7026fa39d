"""The largest input that tuner takes. docs/limits.md lists these."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

from tuner._common.errors import InputError

MOST_CLASSES = 255
MOST_FEATURES = 10_000
MOST_SAMPLES = 2_000_000  # that train
# Of a scene's labelled pixels, without max_samples: the most, their values, and the fewest.
MOST_PIXELS, MOST_PIXEL_VALUES, FEWEST_PIXELS = 500_000, 15_000_000, 20_000
MOST_COLUMNS = 20_000
LARGEST_TABLE, LARGEST_WORKBOOK = 2 * 10**9, 200 * 10**6  # bytes
MOST_PRODUCT_FILES, LARGEST_METADATA = 50_000, 64 * 10**6  # of a scene; and bytes
MOST_BANDS, MOST_VARIABLES = 20_000, 500  # of a scene, counting each date; and of a NetCDF file
LARGEST_DATES = 10**6  # bytes
MOST_VERTICES = 1_000_000  # of an area of interest
MOST_FORMULAS, LONGEST_FORMULA = 200, 1000  # and characters in each
MOST_PARAMETERS, MOST_BRANCHES = 1000, 1000  # of an objective's space
MOST_SEARCHES = 10_000  # that a service holds
LARGEST_BUDGET = 100_000
MOST_VALUES = 1000  # in one list of a space
LARGEST_JOB = 10**6  # bytes
DEEPEST_JOB, MOST_JOB_ITEMS = 20, 200_000


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    """`what` has {} for the count."""
    if count > limit:
        before, _, after = what.rpartition("{}")
        raise InputError(f"{before}{count:,}{after}, over the limit of {limit:,}. {remedy}")


def check_space(branches: Sequence[Sized]) -> None:
    """For an objective's, whose parameters no model bounds."""
    check_limit(len(branches), MOST_BRANCHES, "The space lists {} parts", "Join some.")
    check_limit(
        max(map(len, branches)), MOST_PARAMETERS, "The space has {} parameters", "Fix some."
    )


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def check_nesting(root: Any, members: Callable[[Any], Iterable[Any]] = _members) -> None:
    """Refuse a job that is too deep, or that YAML's aliases blow up or make endless."""
    level, items = [root], 0
    for _ in range(DEEPEST_JOB + 1):
        below: list[Any] = []
        for value in level:
            below += members(value)
            if items + len(below) > MOST_JOB_ITEMS:
                raise InputError(f"The job holds over {MOST_JOB_ITEMS:,} values. Shorten it.")
        level, items = below, items + len(below)
    if level:
        raise InputError(f"The job is nested over {DEEPEST_JOB} levels deep. Flatten it.")
