"""The small jobs on tables: reading one, predicting one, and comparing the labels in one."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tuner._common.arrays import Array, Floats
from tuner._common.errors import InputError, listed
from tuner._common.files import Paths, check_outputs, expand
from tuner._common.validation import validated
from tuner.data.columns import KEPT_BY_TOOLS, named_reasons
from tuner.data.fills import marked_fills
from tuner.data.ids import find_groups, read_ids
from tuner.data.joined import Tables
from tuner.data.labels import LabelCase, as_text, unify
from tuner.data.layers import GEOMETRY
from tuner.data.numbers import is_text
from tuner.data.places import table_shapes
from tuner.data.source import Decimal, TableSource, read_samples
from tuner.data.table import PARQUET, Column, Table, mask, name_key, read_table
from tuner.data.writing import DELIMITERS, check_format, write_tables
from tuner.evaluation.splits import design_effect
from tuner.geo.io.parts import with_parts
from tuner.records.findings import Findings
from tuner.records.job import WEIGHT, Result
from tuner.result.folder import PREDICTIONS, load
from tuner.result.model import UNUSABLE, Model

logger = logging.getLogger(__name__)


def read_labelled(path: Paths, **options: Any) -> tuple[pd.DataFrame, Array, Array | None]:
    """A table's features, labels and groups as a job reads them. `options` are keys of `data`."""
    for key in options.keys() & {"test", "broad"}:
        raise InputError(f"{key} is for a job. This reads one table as it is.")
    samples = read_samples(validated(TableSource, {**options, "train": expand(path)}))[0]
    for note in samples.notes:
        logger.warning(note)
    return pd.DataFrame(samples.x, columns=samples.features), samples.labels, samples.groups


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


def _job_of(path: Path) -> Result | None:
    """The result whose predictions these are, since it knows how they were made."""
    if path.name == PREDICTIONS:
        with suppress(InputError):
            return load(path.parent)
    return None


def compare_table(
    path: Path,
    reference: str,
    group: str | None = None,
    method: str = "exact",
    interval: str = "wilson",
    label_case: LabelCase | None = None,
) -> Findings:
    """Assess every column of labels against the `reference` column, and test each pair."""
    table = read_table(path, [reference])
    reference = table.require(reference, "Name the true labels' column with --reference.")
    group = table.require(group, "Name it with --group.") if group else table.find("group")
    truth = as_text(table.columns[reference])
    others = set(table.columns) - {reference, group, *map(table.find, ("row", "group", WEIGHT))}
    labels = {name: as_text(cells) for name, cells in table.columns.items() if name in others}
    known = set(map(name_key, set(truth))) - {""}
    reasons = named_reasons(table.columns, measured_xy=False)
    foreign = [
        name
        for name, own in labels.items()
        if reasons[name] not in (None, KEPT_BY_TOOLS) or not known & set(map(name_key, set(own)))
    ]
    labels = {name: own for name, own in labels.items() if name not in foreign}
    if not labels:
        raise InputError(f"{path} has no other column with labels like those of {reference!r}.")
    if foreign:
        logger.warning(f"Not compared, as they do not hold a model's labels: {listed(foreign)}.")
    grouping = [group] if group else find_groups(Tables([table]), reference, truth)
    whole = np.all([own != "" for own in (truth, *labels.values())], axis=0)
    if not whole.any():
        raise InputError(f"{path} has no row with a label in every column.")
    if not whole.all():
        logger.warning(f"Left out {(~whole).sum():,} of {len(whole):,} rows for empty cells.")
    groups = read_ids([Tables([table])], grouping, [truth])[0][whole] if grouping else None
    if groups is not None and any(groups):
        logger.warning(f"Rows with the same {listed(grouping)} are tested as one group.")
    truth, *predicted = unify([own[whole] for own in (truth, *labels.values())], label_case)
    models = dict(zip(labels, predicted, strict=True))
    weights = None
    if weight := table.find(WEIGHT):
        logger.warning(f"Each row counts as often as its {weight!r} says.")
        weights = Tables([table]).features([weight])[whole, 0]
    if not (job := _job_of(path)):
        return Findings.of(truth, models, groups, method, interval, weights)
    effect = design_effect(job.assessment)
    found = Findings.of(truth, models, groups, method, interval, weights, job.tested_metric, effect)
    return found.model_copy(update={"estimates": job.estimates})
