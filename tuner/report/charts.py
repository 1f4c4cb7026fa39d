"""The trials as charts: best-so-far curves, and the landscape of scores.

Places are shares of the way along each axis. The template draws them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from tuner.records.job import BASELINE, Entry, JobRecord
from tuner.search.parameters import setting_text

MOST_TICKS = 5
WIDE = 10  # the ratio of the ends from which positive values get a log scale
MOST_MARKS, MOST_DOTS = 600, 2000  # on one chart
UNITS = ("trial", "second")
Place = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Where values and ticks go along one side of a chart."""

    title: str
    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Iterable[float], may_log: bool = False) -> "Axis":
        """With a little room beyond the values."""
        low, *_, high = sorted(2 * list(values))
        if may_log and 0 < WIDE * low <= high:
            room = (high / low) ** 0.05
            return cls(title, low / room, high * room, log=True)
        room = 0.06 * (high - low) or 0.01 * abs(high) or 0.01
        return cls(title, low - room, high + room)

    def share(self, value: float) -> float:
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as their share of the way along and their text."""
        if self.log:
            factors = (1, 3) if self.high < 300 * self.low else (1,)
            locator: Locator = LogLocator(subs=factors, numticks=MOST_TICKS + 1)
        else:
            locator = MaxNLocator(MOST_TICKS, steps=[1, 2, 5, 10])
        values = locator.tick_values(self.low, self.high)
        inside = (value for value in sorted(values) if self.low <= value <= self.high)
        return [(self.share(value), f"{value:g}") for value in inside]


class Mark(NamedTuple):
    place: Place
    strategy: str
    text: str
    best: bool = False


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: list[tuple[str, list[Place]]] = field(default_factory=list)  # each with its strategy
    marks: list[Mark] = field(default_factory=list)
    cells: list[tuple[float, list[Place]]] = field(default_factory=list)  # shade and outline
    shade: Axis | None = None
    dots: list[Place] = field(default_factory=list)  # about the diagonal

    def place(self, x: float, y: float) -> Place:
        return self.x.share(x), max(-1.0, self.y.share(y))


def _score(trial: Entry) -> float:
    assert trial.score is not None
    return trial.score


def _grouped(trials: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return list(groups.values())


def _last_round(result: JobRecord) -> list[Entry]:
    return [trial for trial in result.trials if trial.outer_fold is None]


def _records(search: Sequence[Entry]) -> list[tuple[float, float, float]]:
    """The trial, the second and the score at which the best so far rose, and at the end."""
    records: list[tuple[float, float, float]] = []
    for number, trial in enumerate(search, start=1):
        if trial.score is not None and (not records or trial.score > records[-1][2]):
            records.append((number, trial.elapsed, trial.score))
    return [*records, (len(search), search[-1].elapsed, records[-1][2])] if records else []


def _curve(family: str, unit: int, searches: Sequence[list[Entry]]) -> Chart:
    found = [(search[0], records) for search in searches if (records := _records(search))]
    # The first trials may be far off, and would flatten all that follows.
    ends = [records[-1][2] for _, records in found]
    middles = [next(s for n, _, s in records if 4 * n >= records[-1][0]) for _, records in found]
    longest = max(records[-1][unit] for _, records in found)
    x = Axis(f"{UNITS[unit]}s", 0, 1.03 * longest or 1)
    chart = Chart(
        f"{family}, by {UNITS[unit]}", x, Axis.around("best CV score so far", [*ends, *middles])
    )
    for first, records in found:
        places = [chart.place(record[unit], record[2]) for record in records]
        if first.strategy == BASELINE:
            places = [(0, places[0][1]), (1, places[0][1])]
        else:
            text = f"{first.search}: {records[-1][2]:.4f}"
            chart.marks.append(Mark(places[-1], first.strategy, text))
        chart.lines.append((first.strategy, places))
    return chart


def curves(result: JobRecord) -> list[Chart]:
    charts = []
    for trials in _grouped(_last_round(result), lambda trial: trial.family):
        searches, family = _grouped(trials, lambda trial: trial.search), trials[0].family
        if family in result.leaders:
            charts += [_curve(family, unit, searches) for unit in range(len(UNITS))]
    return charts


def _swept(trials: Sequence[Entry]) -> list[str]:
    """Up to two numeric parameters that vary, with C and gamma before others."""
    values = {name: {t.params.get(name) for t in trials} for name in trials[-1].params}
    numeric = (name for name, tried in values.items() if {*map(type, tried)} <= {int, float})
    names = (name for name in numeric if len(values[name]) > 1)
    return sorted(names, key=lambda name: name not in ("C", "gamma"))[:2]


def _cells(chart: Chart, trials: Sequence[Entry]) -> None:
    """Give each spot the score of the nearest trial."""
    import shapely

    # The worst quarter is not told apart, or it would leave one shade for all the rest.
    top = _score(trials[-1])
    chart.shade = shade = Axis("CV score", min(_score(trials[len(trials) // 4]), top - 1e-4), top)
    tops: dict[Place, float] = {}
    for mark, trial in zip(chart.marks, trials, strict=True):  # in the order of their scores
        tops[round(mark.place[0], 3), round(mark.place[1], 3)] = _score(trial)
    # GEOS makes broken cells of a regular grid, where four points lie on each circle.
    points = np.array([*tops]) + np.random.default_rng(0).uniform(-1e-5, 1e-5, (len(tops), 2))
    frame = shapely.box(0, 0, 1, 1)
    cells = shapely.voronoi_polygons(shapely.multipoints(points), extend_to=frame, ordered=True)
    for cell, score in zip(shapely.intersection(cells.geoms, frame), tops.values(), strict=True):
        corners = [(x, y) for x, y in shapely.get_coordinates(cell).tolist()]
        chart.cells.append((max(0.0, shade.share(score)), corners))


def _landscape(trials: list[Entry], best: Entry | None) -> Chart | None:
    tuned = [trial for trial in trials if trial.strategy != BASELINE]
    if not tuned or not (names := _swept(tuned)):
        return None

    def has_place(value: object) -> bool:  # a baseline's 0 has none on a log scale
        return isinstance(value, int | float) and value != 0

    baselines = (t for t in trials if t.strategy == BASELINE)
    baselines = (t for t in baselines if all(has_place(t.params.get(name)) for name in names))
    trials = sorted((t for t in (*baselines, *tuned) if t.params.keys() >= {*names}), key=_score)
    trials = trials[:: -(1 + len(trials) // MOST_MARKS)][::-1]
    columns = [[trial.params[name] for trial in trials] for name in names]
    axes = [Axis.around(n, column, may_log=True) for n, column in zip(names, columns, strict=True)]
    if len(names) == 1:
        columns.append(list(map(_score, trials)))
        axes.append(Axis.around("CV score", columns[1]))
    title = ", ".join(map(str, filter(None, [trials[0].family, trials[0].params.get("kernel")])))
    chart = Chart(title, axes[0], axes[1])
    for trial, x, y in zip(trials, *columns, strict=True):
        text = f"{trial.search}: {setting_text(trial.params)} scores {trial.score:.4f}"
        chart.marks.append(Mark(chart.place(x, y), trial.strategy, text, trial is best))
    if len(names) == 2:
        _cells(chart, trials)
    return chart


def scatters(result: JobRecord, names: Sequence[str]) -> list[Chart]:
    """Predicted against observed, for each of these models, on one scale."""
    table = result.predictions[:: 1 + len(result.predictions) // MOST_DOTS]
    x = Axis.around("observed", table[["reference", *names]].to_numpy().ravel().tolist())
    found = [Chart(name, x, replace(x, title="predicted")) for name in names]
    for chart in found:
        chart.dots = list(map(chart.place, table["reference"], table[chart.title]))
    return found


def landscapes(result: JobRecord) -> list[Chart]:
    """One for each kernel of each family."""
    scored = [trial for trial in _last_round(result) if trial.score is not None]
    groups = _grouped(scored, lambda trial: (trial.family, trial.params.get("kernel")))
    winners = (
        t for t in scored if (t.family, t.params) == (result.best.family, result.best.params)
    )
    best = max(winners, key=lambda trial: trial.search == result.best_name, default=None)
    return list(filter(None, (_landscape(group, best) for group in groups)))
