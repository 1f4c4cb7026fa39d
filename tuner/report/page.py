"""A result as one self-contained page, with its tables as CSV files."""

from base64 import b64encode
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tuner._common.files import replacing, write_whole
from tuner.records.job import BASELINE, Finalist, JobRecord
from tuner.report import charts, sheets
from tuner.report.charts import Axis

LARGEST_MATRIX, MOST_CONFUSIONS, MOST_WEIGHTS = 30, 20, 15
MOST_PAIRS = 15  # of McNemar tests, beyond which only the best model's are shown at first

templates = Environment(
    loader=PackageLoader("tuner.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["base64"] = lambda content: b64encode(content).decode()
templates.filters["row_label"] = sheets.row_label


def _summary(result: JobRecord) -> dict[str, Any]:
    tables = sheets.of_result(result)
    ends = [end for row in tables["finalists"].rows for end in row[2] or ()]
    strategies = dict.fromkeys(trial.strategy for trial in result.trials)
    return {
        "result": result,
        "tables": tables,
        "accuracy": Axis.around("accuracy", ends) if ends else None,
        "curves": charts.curves(result),
        "styles": {name: number for number, name in enumerate(strategies)},
    }


def notebook_html(result: JobRecord) -> str:
    return templates.get_template("notebook.html").render(_summary(result))


def _of_classes(result: JobRecord, rival: Finalist) -> dict[str, Any]:
    scores = (f1 for m in (rival, result.models[BASELINE]) for f1 in m.accuracy.f1.values())
    confusions = {
        name: sheets.confusions(name, model.accuracy, MOST_CONFUSIONS)
        for name, model in result.models.items()
        if len(model.accuracy.classes) > LARGEST_MATRIX
    }
    return {
        "f1": Axis.around("F1", (f1 for f1 in scores if f1 is not None)),
        "confusions": confusions,
        # Alike in all matrices, though a model may predict a class that another never does.
        "short": sheets.short_names(
            label for model in (rival, *result.models.values()) for label in model.accuracy.classes
        ),
    }


def write_page(result: JobRecord, path: Path) -> None:
    tuned = (model for model in result.models.values() if model.name != BASELINE)
    rival = max(tuned, key=lambda model: (model.name == result.best_name, model.cv_score))
    pairs, content = result.comparisons, _summary(result)
    if len(pairs) > MOST_PAIRS:
        pairs = [pair for pair in pairs if result.best_name in (pair.a, pair.b)]
    if result.continuous:
        content["scatters"] = charts.scatters(result, [rival.name, BASELINE])
    else:
        content |= _of_classes(result, rival)
    page = templates.get_template("report.html").render(
        content,
        rival=rival,
        pairs=sheets.tests_of(result, pairs),
        weights=[
            (
                replace(sheet, rows=sheet.rows[:MOST_WEIGHTS]),
                Axis("weight", 0, 1.05 * sheet.rows[0][1]),
                len(sheet.rows),
            )
            for name, sheet in content["tables"].items()
            if name.startswith("weights_")
        ],
        landscapes=charts.landscapes(result),
    )
    write_whole(path, page.encode())


def write_sheets(result: JobRecord, folder: Path) -> None:
    with replacing(folder) as draft:
        draft.mkdir()
        for name, sheet in sheets.of_result(result).items():
            sheet.save(draft / f"{name}.csv")
