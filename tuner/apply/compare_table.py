"""Columns of labels set against a reference and against each other."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np

from tuner._common.errors import InputError, listed
from tuner.data.columns import KEPT_BY_TOOLS, named_reasons
from tuner.data.ids import find_groups, read_ids
from tuner.data.joined import Tables
from tuner.data.labels import LabelCase, as_text, unify
from tuner.data.table import name_key, read_table
from tuner.records.files import PREDICTIONS
from tuner.records.findings import Findings
from tuner.records.job import WEIGHT
from tuner.result.folder import load
from tuner.result.result import Result
from tuner.tasks.splits import design_effect

logger = logging.getLogger(__name__)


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
        for name, column in labels.items()
        if reasons[name] not in (None, KEPT_BY_TOOLS) or not known & set(map(name_key, set(column)))
    ]
    labels = {name: column for name, column in labels.items() if name not in foreign}
    if not labels:
        raise InputError(f"{path} has no other column with labels like those of {reference!r}.")
    if foreign:
        logger.warning(f"Not compared, as they do not hold a model's labels: {listed(foreign)}.")
    grouping = [group] if group else find_groups(Tables([table]), reference, truth)
    whole = np.all([column != "" for column in (truth, *labels.values())], axis=0)
    if not whole.any():
        raise InputError(f"{path} has no row with a label in every column.")
    if not whole.all():
        logger.warning(f"Left out {(~whole).sum():,} of {len(whole):,} rows for empty cells.")
    groups = read_ids([Tables([table])], grouping, [truth])[0][whole] if grouping else None
    if groups is not None and any(groups):
        logger.warning(f"Rows with the same {listed(grouping)} are tested as one group.")
    truth, *predicted = unify([column[whole] for column in (truth, *labels.values())], label_case)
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
