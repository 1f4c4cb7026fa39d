"""Results as tables in a terminal. Users' text goes in as `Text`, never as markup."""

from dataclasses import replace
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tuner._common.errors import printable
from tuner.records.findings import Findings
from tuner.records.job import JobRecord
from tuner.report import map_sheets, sheets
from tuner.report.sheets import Sheet

LARGEST_MATRIX = 12  # classes; a larger one does not fit a terminal


def _text(text: str) -> Text:
    return Text(printable(text))


def table(sheet: Sheet) -> Table:
    grid = Table(
        title=_text(sheet.title),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
        min_width=len(sheet.title),
    )
    for heading in sheet.headings:
        justify: Literal["right", "left"] = "right" if heading.form else "left"
        grid.add_column(_text(heading.title), justify=justify, overflow="fold")
    for row in sheet.texts:
        grid.add_row(*map(_text, row))
    return grid


def _matrix(sheet: Sheet) -> Table | Text:
    if len(sheet.rows) > LARGEST_MATRIX:
        return _text(f"{sheet.title} is too wide for a terminal; the JSON result has it.") + "\n"
    axes, *classes = sheet.headings
    short = sheets.short_names(heading.title for heading in classes)
    numbers = [replace(heading, title=short[str(heading.title)]) for heading in classes]
    rows = [[sheets.row_label(label, short), *row] for label, *row in sheet.rows]
    return table(Sheet(sheet.title, [axes, *numbers], rows))


def print_comparison(console: Console, found: Findings) -> None:
    if found.maps and not (found.models or found.agreements):
        console.print(table(map_sheets.mapped(found)))
    for pair in found.agreements:
        title = f"Pixels by class in a: {pair.a}, b: {pair.b}"
        console.print(_matrix(sheets.matrix(title, "a \\ b", pair.classes, pair.matrix)))
        figures = f"{pair.share:.2%} of {pair.pixels:,} pixels (kappa {pair.kappa:.3f})"
        console.print(_text(f"They agree on {figures}.") + "\n")
    for name, test in found.models.items():
        console.print(table(sheets.by_class(name, test)), _matrix(sheets.errors(name, test)))
    if found.models:
        console.print(table(sheets.accuracies(found.models, found.n)))
    if found.comparisons:
        manner = test.grouped, found.weighted, found.tested_metric
        console.print(table(sheets.mcnemar(found.comparisons, *manner)))
    for name, adjusted in found.adjusted.items():
        console.print(table(sheets.adjusted_accuracy(name, adjusted)))
        console.print(table(sheets.areas(name, adjusted, found.area_unit)))
    for sentence in *map_sheets.vanished(found), *filter(None, [found.estimates]):
        console.print(_text(sentence), soft_wrap=True)


def print_change(console: Console, found: Findings) -> None:
    for name, sheet in map_sheets.of_change(found).items():
        if name not in ("from_to", "errors", "errors_by_area"):
            console.print(table(sheet))
    for sentence in *map_sheets.vanished(found), found.estimates:
        console.print(_text(sentence), soft_wrap=True)


def print_result(console: Console, result: JobRecord) -> None:
    found, best = sheets.of_result(result), result.best_name
    if not result.continuous:
        console.print(table(found[f"classes_{best}"]), _matrix(found[f"errors_{best}"]))
    for name in "mcnemar", "searches", "repeats", "gains", "years", "finalists":
        if name in found:
            console.print(table(found[name]))
    console.print(Text(result.estimates), Text(result.verdict, "bold"), sep="\n", soft_wrap=True)
