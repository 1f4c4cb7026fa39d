"""When labels hold: the seasons of a series that their dates or periods describe."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner._common.arrays import Floats, Mask
from tuner._common.errors import InputError
from tuner.data.labels import as_text
from tuner.data.table import Table
from tuner.geo.scene.dates import day_numbers, find_time
from tuner.geo.scene.seasons import YEAR, Season

PERIODS = ("from", "to"), ("start_date", "end_date"), ("start", "end")
INSTANTS = "date", "year"
SEVERAL_YEARS = 400  # days of a series, beyond which a label's date picks a part of it
SPELLINGS = "%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"
WHOLE_YEAR = re.compile(r"(19|20)\d\d")


class Dating(NamedTuple):
    """What a scene brings to the reading of dated labels."""

    times: Sequence[str]  # of its series
    years: Callable[[Season, Sequence[int]], Sequence[int]]  # those of the labelled that it covers
    start: str | None = None  # of a season, if the job says
    season: Season | None = None  # if training has settled it


class Dated(NamedTuple):
    season: Season
    members: dict[int, Mask]  # each year's features
    notes: list[str]


def _spelt_otherwise(texts: Sequence[str]) -> dict[str, str]:
    """ISO dates for those that a spreadsheet has respelt, if all of them have just one reading."""
    words = pd.Series([" ".join(re.findall(r"[^\W_]+", text)[:3]) for text in texts], dtype=object)
    tried = (pd.to_datetime(words, format=form, errors="coerce") for form in SPELLINGS)
    readings = {tuple(days.dt.strftime("%Y-%m-%d")) for days in tried if days.notna().all()}
    return dict(zip(texts, readings.pop(), strict=True)) if len(readings) == 1 else {}


def _days(table: Table, names: Sequence[str], start: str) -> Floats:
    """(first and last, feature), or NaN. A bare year stands for the whole of its season."""
    cells = np.array([as_text(table.columns[name]) for name in names], str)
    texts, places = np.unique(cells, return_inverse=True)
    odd = [text for text in texts if text and not (find_time(text) or WHOLE_YEAR.fullmatch(text))]
    respelt, days = _spelt_otherwise(odd), np.full((2, len(texts)), np.nan)
    for place, text in enumerate(texts):
        if WHOLE_YEAR.fullmatch(text):
            days[:, place] = np.subtract(Season(start).span(int(text)), (0, 1))
        elif time := find_time(respelt.get(text, text)):
            days[:, place] = day_numbers([time])[0]
        elif text:
            column, row = np.argwhere(cells == text)[0]
            raise InputError(
                f"{table.path}: {names[column]} of feature {table.lines[row]} is {str(text)!r}, "
                "which is no date or could be read in two ways. Write dates as 2021-06-30, or say "
                "--season none to give each label all the dates."
            )
    return np.take_along_axis(days, places.reshape(2, -1), axis=1)


def _columns(table: Table, dating: Dating) -> tuple[str, str] | None:
    def filled(name: str) -> str | None:
        found = table.find(name)
        return found if found and (as_text(table.columns[found]) != "").any() else None

    days = day_numbers(dating.times)
    several = dating.start or dating.season or days[-1] - days[0] > SEVERAL_YEARS
    pairs = (*PERIODS, *((name, name) for name in INSTANTS)) if several else PERIODS[:1]
    for first, last in (map(filled, pair) for pair in pairs):
        # Such fields may hold anything, as the ends of a road or a class before and after.
        if first and last and re.search(r"\d{4}|\d/\d", " ".join(as_text(table.columns[first]))):
            return first, last
    return None


def _usual_season(first: Floats, last: Floats) -> Season:
    starts = (str(np.datetime64(int(day), "D"))[5:].replace("02-29", "03-01") for day in first)
    return Season(Counter(starts).most_common(1)[0][0], int(min(YEAR, np.median(last - first) + 1)))


def date_labels(table: Table, dating: Dating) -> Dated | None:
    """None if they are not dated. A label is of each season that holds over half of its period,
    or that its period covers over half of.
    """
    if not (names := _columns(table, dating)):
        return None
    start = dating.season.start if dating.season else dating.start or Season().start
    first, last = _days(table, names, start)
    if (backwards := last < first).any():
        line = table.lines[backwards][0]
        raise InputError(f"{table.path}: feature {line} has its {names[1]} before its {names[0]}.")
    known, are_periods = np.isfinite(first + last), names[0] != names[1]
    season = dating.season or Season(start)
    if are_periods and known.any() and not (dating.season or dating.start):
        season = _usual_season(first[known], last[known])
    members = {}
    for year in range(int(dating.times[0][:4]) - 1, int(dating.times[-1][:4]) + 1):
        begin, end = season.span(year)
        shared = np.minimum(last + 1, end) - np.maximum(first, begin)
        if (within := 2 * shared > np.minimum(last + 1 - first, end - begin)).any():
            members[year] = within
    members = {year: members[year] for year in dating.years(season, list(members))}
    is_meant = are_periods or dating.season or dating.start
    if not members and is_meant:
        raise InputError(
            f"{table.path}: no label's {' and '.join(dict.fromkeys(names))} lie in a season that "
            f"the scene covers. Its dates run from {dating.times[0]} to {dating.times[-1]}. "
            "--season none gives each label all the dates."
        )
    lost = {"without a date": ~known, "outside the scene's seasons": known}
    left = ~np.any([np.zeros(len(known), bool), *members.values()], axis=0)
    # Dates of one year that run past the series say when the labels were drawn, not what they show.
    if len(members) < 2 and not is_meant and (not members or (left & known).any()):
        return None
    notes = [
        f"{table.path.name}: features {why} are left out: {count:,}."
        for why, which in lost.items()
        if (count := int((which & left).sum()))
    ]
    return Dated(season, members, notes)
