"""A table with a model's labels added, a run of rows at a time."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.files import check_outputs
from tuner.data.layers import GEOMETRY
from tuner.data.numbers import is_text
from tuner.data.places import shapes_as_text
from tuner.data.samples import usable
from tuner.data.source import Decimal
from tuner.data.streamed import Features
from tuner.data.table import PARQUET, Column, Runs, read_runs
from tuner.data.writing import DELIMITERS, check_format, write_runs
from tuner.geo.io.parts import with_parts
from tuner.result.model import UNUSABLE, Model

logger = logging.getLogger(__name__)

type Columns = dict[str, Column]


def _copies(runs: Runs, features: Features, out: Path) -> Iterator[tuple[Columns, Floats]]:
    """Each run's columns for the file `out`, and its features.

    Text becomes numbers where the format has them, or lacks a decimal comma, and no cell is lost.
    """
    suffix, as_shapes = out.suffix.lower(), None
    numeric = (
        features.lossless & features.with_commas if suffix in DELIMITERS else features.lossless
    )
    for table, numbers, x in features:
        columns = table.columns | {n: pa.array(numbers[n], from_pandas=True) for n in numeric}
        if GEOMETRY in columns and not is_text(columns[GEOMETRY]) and suffix not in PARQUET:
            as_shapes = as_shapes or shapes_as_text(runs)
            columns[GEOMETRY] = as_shapes(table)
        yield columns, x


def _with_answers(
    columns: Columns, model: Model, answers: Array, blank: Mask, interval: float | None
) -> Columns:
    name, found = "predicted", pa.array(answers, mask=blank)
    while {name, f"{name}_low", f"{name}_high"} & columns.keys():
        name += "_new"
    added = {name: pa.array(model.classes).take(found) if model.classes else found}
    if interval:
        for end, values in zip(("low", "high"), model.bounds(answers, interval).T, strict=True):
            added[f"{name}_{end}"] = pa.array(values, mask=blank)
    return columns | added


def predict_table(
    model: Model,
    path: Path,
    out: Path,
    probabilities: Path | None = None,
    decimal: Decimal | None = None,
    workers: int | None = None,
    inputs: Iterable[Path] = (),
    interval: float | None = None,
) -> int:
    """Write the table with one more column, `predicted`. Returns the number of rows.

    `inputs` are further files that no output may replace. `interval` is a coverage, for a
    regression's `predicted_low` and `predicted_high`.
    """
    outputs = list(filter(None, [out, probabilities]))
    for output in outputs:
        check_format(output)
    check_outputs(outputs, chain(with_parts([path]), inputs))
    model = model.for_rows
    model.check_extras(probabilities is not None, interval)
    runs, counts = read_runs(path, model.inputs), Counter[str]()
    features = Features(runs, model.inputs, model.categories, decimal)

    def predicted(columns: Columns, marked: Floats) -> list[Columns]:
        answers = model.on_threads(model.block_answers, x := model.columns(marked), workers)
        blank = answers == UNUSABLE if model.classes else np.isnan(answers)
        filled = ~usable(marked).all(axis=1) & ~blank
        counts.update(rows=len(x), blank=int(blank.sum()), filled=int(filled.sum()))
        tables = [_with_answers(columns, model, answers, blank, interval)]
        if probabilities:
            chances = model.on_threads(model.block_probabilities, x, workers).T
            by_class = zip(model.classes, chances, strict=True)
            tables.append({str(c): pa.array(p, from_pandas=True) for c, p in by_class})
        return tables

    write_runs(outputs, starmap(predicted, _copies(runs, features, out)))
    notes, rows = features.notes, counts["rows"]
    if blank := counts["blank"]:
        notes.append(f"{blank:,} of {rows:,} rows lack a value, so their prediction is blank.")
    if filled := counts["filled"]:
        notes.append(f"{filled:,} of {rows:,} rows have gaps, which the model has filled.")
    for note in notes:
        logger.warning(note)
    return rows
