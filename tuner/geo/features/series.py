"""Features of a time series."""

from collections import defaultdict
from datetime import date
from functools import partial
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.geo.features.smoothing import whittaker
from tuner.geo.features.step import Bands, Image, Images, Step, parts_of
from tuner.geo.scene.dates import day_numbers, has_calendar

Statistic = Literal["mean", "median", "variance", "std"]
Smoothing = Annotated[float, Field(ge=1e-6, le=1e6)]


def _smoothed(image: Image, smoothing: float) -> Image:
    days = day_numbers(image.times)
    return Image(
        f"{image.name} smooth", lambda: whittaker(image.values, days, smoothing), image.times
    )


class _SeriesStep(Step):
    bands: Bands = None

    def series(self, images: Images) -> list[Image]:
        chosen = images.select(self.bands)
        series = [image for image in chosen if image.times]
        if not series or (self.bands and len(series) < len(chosen)):
            static = next(image.name for image in chosen if not image.times)
            raise InputError(
                f"{self.kind} needs a time series, and {static} has no dates. "
                "Give them with --dates (data.dates in a job file)."
            )
        return series


class Whittaker(_SeriesStep):
    kind = "whittaker"
    smoothing: Smoothing = 10.0

    def apply(self, images: Images) -> list[Image]:
        return [_smoothed(image, self.smoothing) for image in self.series(images)]


def _statistics(image: Image, members: list[int], wanted: list[Statistic]) -> Floats:
    """(statistic, row, column) over some dates, gaps aside. numpy's own are many times slower."""
    values = image.values[members]
    # Only a period without any observation has to go by the filled gaps.
    if (unseen := np.isnan(values).all(axis=0)).any():
        values = np.where(unseen, image.filled[members], values)
    count = np.count_nonzero(~np.isnan(values), axis=0)
    with np.errstate(invalid="ignore"):
        mean = np.nansum(values, axis=0) / count
        variance = np.nansum((values - mean) ** 2, axis=0) / count
    found = {"mean": mean, "variance": variance, "std": np.sqrt(variance)}
    if "median" in wanted:
        middle = np.stack([(count - 1) // 2, count // 2])
        found["median"] = np.take_along_axis(np.sort(values, axis=0), middle, 0).mean(axis=0)
    return np.stack([found[name] for name in wanted])


class Periods(_SeriesStep):
    kind = "periods"
    every: Literal["year", "quarter", "month"] | Annotated[int, Field(ge=1, le=366)] = "quarter"
    statistics: list[Statistic] = Field(list(get_args(Statistic)), min_length=1)
    by_year: bool = False  # otherwise a period pools its dates of all years
    smoothing: Smoothing | None = None

    def _period(self, time: str) -> str:
        day = date.fromisoformat(time[:10])
        if isinstance(self.every, int):
            name = f"day{(day.timetuple().tm_yday - 1) // self.every * self.every + 1:03}"
        else:
            names = {"year": "year", "quarter": f"q{(day.month + 2) // 3}", "month": f"m{day:%m}"}
            name = names[self.every]
        return f"{day.year} {name}" if self.by_year else name

    def apply(self, images: Images) -> list[Image]:
        made = []
        for image in self.series(images):
            if not has_calendar(image.times):
                raise InputError("periods needs the series' dates. Give them with --dates.")
            if self.smoothing:
                image = _smoothed(image, self.smoothing)
            periods = defaultdict(list)
            for number, time in enumerate(image.times):
                periods[self._period(time)].append(number)
            for period, members in sorted(periods.items()):
                names = {
                    f"{image.name} {period} {name}": slice(place, place + 1)
                    for place, name in enumerate(self.statistics)
                }
                made += parts_of(partial(_statistics, image, members, self.statistics), names)
        return made
