"""The tables of a map's report, and of a change's, by the names of their files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuner._common.errors import listed
from tuner.records.findings import Agreement, Findings
from tuner.report import sheets
from tuner.report.sheets import CLASS, COUNT, SHARE, Heading, Sheet
from tuner.stats.areas import AreaAssessment, Estimate

AREA = ",.2f"
MAP, INTERVAL = Heading("map"), ("95% low", "95% high")


def vanished(found: Findings) -> list[str]:
    return [
        f"{name} has no pixel of {listed(one.vanished, 20)}, which its legend, the reference or "
        "another map has."
        for name, one in found.maps.items()
        if one.vanished
    ]


def _bounds(estimate: Estimate | None) -> list[float | None]:
    return [estimate.value, *estimate.interval] if estimate else [None] * 3


def _estimated(unit: str | None) -> list[Heading]:
    titles = f"adjusted {unit}", *INTERVAL, "± 1.96 SE"
    return [Heading(title, AREA) for title in titles]


def _estimate(found: AreaAssessment, label: str) -> list[float | None]:
    area = found.areas.get(label)
    return [*_bounds(area), area.margin if area else None]


def mapped(found: Findings) -> Sheet:
    """With the adjusted areas, if there is a probability sample."""
    unit, several = found.area_unit, len(found.maps) > 1
    differ = any(one.areas != one.within_first for one in found.maps.values())
    headings = [*[MAP] * several, CLASS, Heading("pixels", COUNT), Heading(f"mapped {unit}", AREA)]
    headings += [
        Heading("share", ".1%"),
        *[Heading(f"{unit} on the first map's grid", AREA)] * differ,
    ]
    rows = []
    for name, one in found.maps.items():
        adjusted, total = found.adjusted.get(name), sum(one.areas.values())
        for label in *one.areas, *one.vanished:
            area, compared = one.areas.get(label, 0.0), one.within_first.get(label, 0.0)
            row = [*[name] * several, label, one.pixels.get(label, 0), area, area / total]
            rows.append(
                [*row, *[compared] * differ, *(_estimate(adjusted, label) if adjusted else ())]
            )
    has_estimates = any(name in found.adjusted for name in found.maps)
    return Sheet("Areas by class", headings + _estimated(unit) * has_estimates, rows)


def _grid(title: str, axes: str, classes: Sequence[str], cells: object, form: str) -> Sheet:
    """With the totals of its rows and columns."""
    values = np.array(cells, float)
    values = np.vstack([values, values.sum(axis=0)])
    names = [*classes, "total"]
    rows = [
        [name, *row.tolist(), float(row.sum())] for name, row in zip(names, values, strict=True)
    ]
    return Sheet(title, [Heading(axes), *(Heading(name, form) for name in names)], rows)


def _adjusted(name: str, found: AreaAssessment) -> Sheet:
    titles = [f"{side}{end}" for side in ("user's", "producer's") for end in ("", " low", " high")]
    rows = [
        [label, *_bounds(found.users_accuracy[label]), *_bounds(found.producers_accuracy[label])]
        for label in found.classes
    ]
    headings = [CLASS, *(Heading(title, SHARE) for title in titles)]
    return Sheet(f"Area-adjusted accuracy by class, with 95% intervals: {name}", headings, rows)


def _overall(found: Findings) -> Sheet:
    rows = [
        [name, test.n, *_bounds(found.adjusted[name].overall_accuracy)]
        if name in found.adjusted
        else [name, test.n, test.overall_accuracy, *(test.interval or (None, None))]
        for name, test in found.models.items()
    ]
    headings = [
        MAP,
        Heading("samples", COUNT),
        *(Heading(t, SHARE) for t in ("accuracy", *INTERVAL)),
    ]
    title = "Overall accuracy" + ", area-adjusted" * bool(found.adjusted)
    return Sheet(title, headings, rows, found.estimates)


def _assessments(found: Findings) -> dict[str, Sheet]:
    tables, axes = {"overall": _overall(found)} if found.models else {}, "map \\ reference"
    for number, (name, test) in enumerate(found.models.items(), 1):
        end, adjusted = f"_{number}" * (number > 1), found.adjusted.get(name)
        by_class = _adjusted(name, adjusted) if adjusted else sheets.by_class(name, test)
        tables[f"accuracy{end}"] = replace(by_class, scope=found.estimates)
        title = f"Error matrix in samples: {name}"
        tables[f"errors{end}"] = _grid(title, axes, test.classes, test.error_matrix, ",.0f")
        if adjusted:
            title, shares = f"Error matrix in shares of the area: {name}", adjusted.error_matrix
            tables[f"errors_by_area{end}"] = _grid(title, axes, adjusted.classes, shares, ".4f")
    return tables


def _crossed(pair: Agreement, unit: str | None) -> Sheet:
    title = f"Areas in {unit}, with {pair.a} in the rows and {pair.b} in the columns"
    return _grid(title, "from \\ to", pair.classes, pair.areas, AREA)


def of_maps(found: Findings) -> dict[str, Sheet]:
    tables = {"areas": mapped(found)} | _assessments(found)
    if found.comparisons:
        grouped = any(test.grouped for test in found.models.values())
        tables["mcnemar"] = sheets.mcnemar(found.comparisons, grouped, found.weighted)
    for number, pair in enumerate(found.agreements, 1):
        sheet = _crossed(pair, found.area_unit)
        headings = [Heading("rows \\ columns"), *sheet.headings[1:]]
        tables["agreement" + f"_{number}" * (number > 1)] = replace(sheet, headings=headings)
    return tables


def of_change(found: Findings) -> dict[str, Sheet]:
    (pair,), unit = found.agreements, found.area_unit
    adjusted, areas = next(iter(found.adjusted.values()), None), np.array(pair.areas)
    rows = []
    for (row, col), area in np.ndenumerate(areas):
        name = pair.transition(row, col)
        if area or (adjusted and name in adjusted.areas):
            ends = [pair.classes[row], pair.classes[col], pair.matrix[row][col], float(area)]
            rows.append([*ends, *(_estimate(adjusted, name) if adjusted else ())])
    size, estimates = Heading(f"mapped {unit}", AREA), _estimated(unit) * bool(adjusted)
    headings = [Heading("from"), Heading("to"), Heading("pixels", COUNT), size, *estimates]
    kept, before, after = areas.diagonal(), areas.sum(axis=1), areas.sum(axis=0)
    totals = {"changed": areas.sum() - kept.sum(), "unchanged": kept.sum()}
    balance = np.column_stack([before, after, before - kept, after - kept, after - before]).tolist()
    return {
        "changed": Sheet(
            "Change in all",
            [Heading("ground"), size, *estimates],
            [
                [k, float(v), *(_estimate(found.changes, k) if found.changes else ())]
                for k, v in totals.items()
            ],
        ),
        "transitions": Sheet("Transitions", headings, rows),
        "from_to": _crossed(pair, unit),
        "classes": Sheet(
            f"Mapped gains and losses in {unit}",
            [
                CLASS,
                *(Heading(title, AREA) for title in ("earlier", "later", "lost", "gained", "net")),
            ],
            [[label, *row] for label, row in zip(pair.classes, balance, strict=True)],
        ),
    } | _assessments(found)
