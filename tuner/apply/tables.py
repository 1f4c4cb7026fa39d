"""A table with a model's labels added."""

import logging
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tuner._common.arrays import Floats
from tuner._common.files import check_outputs
from tuner.data.fills import marked_fills
from tuner.data.joined import Tables
from tuner.data.layers import GEOMETRY
from tuner.data.numbers import is_text
from tuner.data.places import table_shapes
from tuner.data.samples import usable
from tuner.data.source import Decimal
from tuner.data.table import PARQUET, Column, Table, mask, read_table
from tuner.data.writing import DELIMITERS, check_format, write_tables
from tuner.geo.io.parts import with_parts
from tuner.result.model import UNUSABLE, Model

logger = logging.getLogger(__name__)


def _copied(table: Table, values: dict[str, Floats], out: Path) -> dict[str, Column]:
    """The table's columns for the file `out`. `values` are those that were read as numbers.

    Text becomes numbers where the format has them, or lacks a decimal comma, and no cell is lost.
    """
    columns, suffix = dict(table.columns), out.suffix.lower()
    for name, numbers in values.items():
        if is_text(cells := columns[name]):
            whole = (np.isfinite(numbers) | ~mask(pc.not_equal(cells, ""))).all()
            if whole and (suffix not in DELIMITERS or mask(pc.match_substring(cells, ",")).any()):
                columns[name] = pa.array(numbers, from_pandas=True)
    if GEOMETRY in columns and not is_text(columns[GEOMETRY]) and suffix not in PARQUET:
        shapes = table_shapes(table, None)[0]
        columns[GEOMETRY] = pa.array([None if shape is None else shape.wkt for shape in shapes])
    return columns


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
    table = read_table(path, model.inputs)
    x, notes = Tables([table], decimal).coded(model.inputs, model.categories)
    features = model.columns(marked := marked_fills(x))
    answers = model.on_threads(model.block_answers, features, workers)
    blank = answers == UNUSABLE if model.classes else np.isnan(answers)
    if blank.any():
        notes.append(
            f"{blank.sum():,} of {len(x):,} rows lack a value, so their prediction is blank."
        )
    if filled := int((~usable(marked).all(axis=1) & ~blank).sum()):
        notes.append(f"{filled:,} of {len(x):,} rows have gaps, which the model has filled.")
    for note in notes:
        logger.warning(note)
    read = zip(model.inputs, x.T, strict=True)
    numbers = {table.require(n, ""): values for n, values in read if n not in model.categories}
    columns, name = _copied(table, numbers, out), "predicted"
    while {name, f"{name}_low", f"{name}_high"} & columns.keys():
        name += "_new"
    found = pa.array(answers, mask=blank)
    columns[name] = pa.array(model.classes).take(found) if model.classes else found
    if interval:
        for end, values in zip(("low", "high"), model.bounds(answers, interval).T, strict=True):
            columns[f"{name}_{end}"] = pa.array(values, mask=blank)
    written = {out: columns}
    if probabilities:
        chances = model.on_threads(model.block_probabilities, features, workers).T
        by_class = zip(model.classes, chances, strict=True)
        written[probabilities] = {str(c): pa.array(p, from_pandas=True) for c, p in by_class}
    write_tables(written)
    return len(x)
