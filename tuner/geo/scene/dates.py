"""The times of a series: ISO dates, or 1, 2, 3 … if its dates are not known."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from tuner._common.arrays import Ints
from tuner._common.errors import InputError
from tuner._common.files import existing, expand
from tuner._common.limits import LARGEST_DATES, check_limit
from tuner.data.categories import WORDED_DATE
from tuner.data.table import PARQUET, TABLES, WORKBOOKS, read_text

DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])"
    r"(?:[T ](\d\d):?(\d\d):?(\d\d)Z?)?(?!\d)"
)
NO_HEADING = re.compile(r"\d[-./]\d|\d{5}|" + WORDED_DATE)  # a date, however it is written


def find_time(text: str) -> str | None:
    """The first date in a name, with its time of day if it has one."""
    if not (match := DATE.search(text)):
        return None
    year, _, month, day, *clock = match.groups()
    try:
        found = date(int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None
    return found + (f"T{':'.join(clock)}" if clock[0] else "")


def are_files(dates: object) -> bool:
    """Whether `dates` names files, and is not a list of the dates themselves."""
    if not isinstance(dates, list | tuple):
        return isinstance(dates, str | Path)
    return all(
        isinstance(item, Path)
        or (isinstance(item, str) and (item.lower().endswith(TABLES) or Path(item).is_absolute()))
        for item in dates
    )


def _times(lines: Iterable[str], where: str) -> list[str]:
    times: list[str] = []
    for number, line in enumerate(lines, start=1):
        if line.lstrip().startswith("#"):
            continue
        if time := find_time(line):
            times.append(time)
        elif NO_HEADING.search(line) or (times and line.strip(' \t,;"')):
            raise InputError(f"{where} {number}: {line!r} is not a date. Write it as 2021-06-30.")
    return times


def _lines(file: Path) -> list[str]:
    if file.suffix.lower() in (*WORKBOOKS, *PARQUET):
        raise InputError(f"{file} is not text. Save the dates as CSV, one on each line.")
    try:
        finding = f"{file} has {{}} bytes"
        check_limit(file.stat().st_size, LARGEST_DATES, finding, "Is it a list of dates?")
        return read_text(file).splitlines()
    except OSError as error:
        raise InputError(f"{file} cannot be read ({error.strerror}). Check the path.") from error


def date_files(dates: Any) -> list[Path]:
    return expand(dates) if are_files(dates) else []


def read_dates(given: str | Path | Sequence[Any]) -> list[str]:
    """Dates from a list, or from text files with one on each line."""
    files = date_files(given)
    times = [] if isinstance(given, Path) or files else _times(map(str, given), "dates, item")
    for file in files:
        times += _times(_lines(existing(file)[0]), f"{file}, line")
    if len(times) < 2:
        source = files[0] if files else "dates"
        raise InputError(
            f"{source}: a series needs two dates, and {len(times)} could be read. Write each as "
            "2021-06-30."
        )
    return times


def shown(time: str) -> str:
    """A season's calendar lies in the years 1 and 2, which stand for any."""
    return re.sub(r"^000\d-", "", time)


def has_calendar(times: Sequence[str]) -> bool:
    return not times[0].isdigit()


def day_numbers(times: Sequence[str]) -> Ints:
    if not has_calendar(times):
        return np.array(times).astype(np.int64)
    return np.array([time[:10] for time in times], "datetime64[D]").astype(np.int64)
