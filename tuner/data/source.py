"""The `data` section of a job, and the samples that its tables give."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tuner.arrays import Array, Floats
from tuner.data import columns
from tuner.data.labels import LabelCase, as_text, check_classes, unify
from tuner.data.numbers import NumberReader
from tuner.data.places import Length, table_blocks
from tuner.data.samples import Samples
from tuner.data.table import Table, read_table
from tuner.errors import InputError, unknown
from tuner.limits import MOST_SAMPLES
from tuner.validation import split_commas

Decimal = Literal[".", ","]
Files = Path | list[Path]
EXAMPLES = Path(__file__).parent / "examples"


class Source(BaseModel):
    """What tables and scenes have in common."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    test: Files | None = None
    label: str = "class"
    blocks: Length | None = None
    broad: Files | None = None
    label_case: LabelCase | None = None
    decimal: Decimal | None = None

    @property
    def files(self) -> list[Path]:
        """Every file that the job names."""
        lists = (value if isinstance(value, list) else [value] for _, value in self)
        return [item for items in lists for item in items if isinstance(item, Path)]

    def unified(self, labels: list[Array]) -> list[Array]:
        """The training and test labels, of one kind unless the latter have a broader legend."""
        sets = [[own] for own in labels] if self.broad else [labels]
        return [own for alike in sets for own in unify(alike, self.label_case)]


class TableSource(Source):
    train: Files
    group: str | Literal[False] | None = None  # None looks for one; False says there is none
    features: Annotated[list[str] | None, BeforeValidator(split_commas)] = Field(None, min_length=1)
    max_samples: int | None = Field(None, ge=10, le=MOST_SAMPLES)


def example_data(name: str) -> dict[str, str]:
    """The `data` section for a data set that ships with tuner. Its files are named for its keys."""
    names = sorted(folder.name for folder in EXAMPLES.iterdir())
    if name not in names:
        raise unknown("example", name, names)
    files = sorted((EXAMPLES / name).iterdir())
    return {file.stem: str(file) for file in files if file.suffix in (".csv", ".tif")}


def read_features(table: Table, features: list[str], decimal: Decimal | None) -> Floats:
    """The named columns, in that order, with NaN for empty cells."""
    names = [table.require(name, "It is one of the features.") for name in features]
    return NumberReader(table, names, decimal).matrix(names)


def _choose_features(
    table: Table, taken: list[str], labels: Array, decimal: Decimal | None
) -> tuple[list[str], Floats, list[str]]:
    reasons = {name: columns.named_reason(name) for name in table.columns if name not in taken}
    reader = NumberReader(table, [name for name in reasons if not reasons[name]], decimal)
    values = {name: reader.read(name) for name in reader.numeric}
    for name, reason in reasons.items():
        if reason is None:
            reasons[name] = columns.value_reason(values[name], labels) if name in values else "text"
    features = [name for name, reason in reasons.items() if reason is None]
    left_out = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items() if reason)
    if not features:
        raise InputError(
            f"{table.path} has no feature columns. Left out: {left_out or 'none'}. "
            "Name the features with --features (data.features in a job file)."
        )
    notes = [f"Not used as features: {left_out}. --features overrides this."] if left_out else []
    return features, np.column_stack([values[name] for name in features]), notes


def _grouping(
    source: TableSource, table: Table, label: str, labels: Array, earlier: list[str]
) -> list[str]:
    """The columns that give the groups. A test table uses the training table's if it has them."""
    if earlier and all(map(table.find, earlier)):
        return [table.require(name, "") for name in earlier]
    if source.group and not earlier:
        return [table.require(source.group, "Name the groups' column with --group.")]
    return [] if source.group is False else columns.find_groups(table, label, labels)


def _read(
    source: TableSource, path: Path, features: list[str] | None, earlier: list[str]
) -> tuple[Samples, list[str]]:
    """A table's samples, and the columns that gave their groups."""
    table = read_table(path, [source.label])
    label = table.require(source.label, "Name the label's column with --label.")
    labels = as_text(table.columns[label])
    rows = np.flatnonzero(labels != "")
    if len(rows) == 0:
        raise InputError(f"{path} has no rows with a label. It needs one row for each sample.")
    notes = []
    if len(rows) < len(labels):
        notes.append(f"{path.name}: left out {len(labels) - len(rows)} rows without a label.")
    table, labels = table.where(labels != ""), labels[rows]

    grouping = _grouping(source, table, label, labels, earlier)
    if grouping and not (source.group or earlier):
        notes.append(
            f"{path.name}: rows with the same {' and '.join(map(repr, grouping))} "
            "are a group, which no split divides."
        )
    if features is None:
        if len(set(labels)) == 1:  # any constant column would mirror the label
            check_classes([labels[0]], len(labels), str(path))
        features, x, more = _choose_features(table, [label, *grouping], labels, source.decimal)
        notes += more
    elif label in map(table.find, features):
        raise InputError(f"The label {label!r} cannot be a feature too. Take it off the list.")
    else:
        x = read_features(table, features, source.decimal)
    groups = columns.group_names(table, grouping) if grouping else None
    if source.blocks:
        groups = f"{path.stem} " + table_blocks(table, groups, source.blocks, source.decimal)
        notes.append(f"{path.name}: {len(set(groups)):,} blocks, which no split divides.")
    return Samples(x, labels, groups, rows, features, True, path.name, tuple(notes)), grouping


def read_samples(source: TableSource, seed: int = 0) -> tuple[Samples, Samples | None]:
    """The training samples, and the test samples if there is a test table."""
    train, grouping = _read(source, source.train, source.features, [])
    parts = [train]
    if source.test:
        parts.append(_read(source, source.test, train.features, grouping)[0])
    labels = source.unified([part.labels for part in parts])
    parts = [replace(p, labels=own).without_gaps() for p, own in zip(parts, labels, strict=True)]
    train = parts[0].capped(source.max_samples, seed) if source.max_samples else parts[0]
    return train, parts[1] if source.test else None
