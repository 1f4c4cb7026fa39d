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
) -> int:
    """Write the table with one more column, `predicted`. Returns the number of rows.

    `inputs` are further files that no output may replace.
    """
    outputs = list(filter(None, [out, probabilities]))
    for output in outputs:
        check_format(output)
    check_outputs(outputs, chain(with_parts([path]), inputs))
    model = model.for_rows
    table = read_table(path, model.inputs)
    x = Tables([table], decimal).features(model.inputs)
    features = model.columns(marked_fills(x))
    codes = model.on_threads(model.block_codes, features, workers)
    if blank := int((codes == UNUSABLE).sum()):
        logger.warning(f"{blank:,} of {len(x):,} rows lack a value, so their prediction is blank.")
    spelt = (table.require(name, "") for name in model.inputs)
    columns = _copied(table, dict(zip(spelt, x.T, strict=True)), out)
    name = "predicted"
    while name in columns:
        name += "_new"
    columns[name] = pa.array(model.classes).take(pa.array(codes, mask=codes == UNUSABLE))
    written = {out: columns}
    if probabilities:
        chances = model.on_threads(model.block_probabilities, features, workers).T
        by_class = zip(model.classes, chances, strict=True)
        written[probabilities] = {str(c): pa.array(p, from_pandas=True) for c, p in by_class}
    write_tables(written)
    return len(x)
