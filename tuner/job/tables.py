"""The small jobs on tables: reading one, predicting one, and comparing the labels in one."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tuner.arrays import Array
from tuner.data.columns import find_groups, group_names, named_reason
from tuner.data.labels import LabelCase, as_text, unify
from tuner.data.source import Decimal, TableSource, read_features, read_samples
from tuner.data.table import name_key, read_table
from tuner.data.writing import check_format, write_table
from tuner.errors import InputError, listed
from tuner.files import check_outputs
from tuner.result.findings import Findings
from tuner.result.model import UNUSABLE, Model
from tuner.validation import validated

logger = logging.getLogger(__name__)


def read_labelled(path: str | Path, **options: Any) -> tuple[pd.DataFrame, Array, Array | None]:
    """A table's features, labels and groups as a job reads them. `options` are keys of `data`."""
    for key in options.keys() & {"test", "broad"}:
        raise InputError(f"{key} is for a job. This reads one table as it is.")
    samples = read_samples(validated(TableSource, {**options, "train": path}))[0]
    for note in samples.notes:
        logger.warning(note)
    return pd.DataFrame(samples.x, columns=samples.features), samples.labels, samples.groups


def predict_table(
    model: Model,
    path: Path,
    out: Path,
    probabilities: Path | None = None,
    decimal: Decimal | None = None,
    workers: int | None = None,
) -> int:
    """Write the table with one more column, `predicted`. Returns the number of rows."""
    outputs = list(filter(None, [out, probabilities]))
    for output in outputs:
        check_format(output)
    check_outputs(outputs, [path])
    table = read_table(path, model.inputs)
    x = read_features(table, model.inputs, decimal)
    features = model.columns(x)
    codes = model.on_threads(model.block_codes, features, workers)
    if blank := int((codes == UNUSABLE).sum()):
        logger.warning(f"{blank:,} of {len(x):,} rows lack a value, so their prediction is blank.")
    numbers = {
        table.find(name): pa.array(x[:, f], from_pandas=True) for f, name in enumerate(model.inputs)
    }
    columns = {name: numbers.get(name, cells) for name, cells in table.columns.items()}
    name = "predicted"
    while name in columns:
        name += "_new"
    columns[name] = pa.array(model.classes).take(pa.array(codes, mask=codes == UNUSABLE))
    if probabilities:
        chances = model.on_threads(model.block_probabilities, features, workers).T
        by_class = zip(model.classes, chances, strict=True)
        write_table({str(c): pa.array(p, from_pandas=True) for c, p in by_class}, probabilities)
    write_table(columns, out)
    return len(x)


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
    others = set(table.columns) - {reference, group, table.find("row"), table.find("group")}
    labels = {name: as_text(cells) for name, cells in table.columns.items() if name in others}
    known = set(map(name_key, set(truth))) - {""}
    foreign = [
        name
        for name, own in labels.items()
        if named_reason(name) or not known & set(map(name_key, set(own)))
    ]
    labels = {name: own for name, own in labels.items() if name not in foreign}
    if not labels:
        raise InputError(f"{path} has no other column with labels like those of {reference!r}.")
    if foreign:
        logger.warning(f"Not compared, as they do not hold a model's labels: {listed(foreign)}.")
    grouping = [group] if group else find_groups(table, reference, truth)
    whole = np.all([own != "" for own in (truth, *labels.values())], axis=0)
    if not whole.any():
        raise InputError(f"{path} has no row with a label in every column.")
    if not whole.all():
        logger.warning(f"Left out {(~whole).sum():,} of {len(whole):,} rows for empty cells.")
    groups = group_names(table, grouping)[whole] if grouping else None
    if groups is not None and any(groups):
        logger.warning(f"Rows with the same {listed(grouping)} are tested as one group.")
    truth, *predicted = unify([own[whole] for own in (truth, *labels.values())], label_case)
    models = dict(zip(labels, predicted, strict=True))
    return Findings.of(truth, models, groups, method, interval)
