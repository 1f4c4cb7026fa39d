"""What a given test set must be for its accuracy to mean anything, and the broad legend."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tuner.arrays import Floats, Mask
from tuner.data.legend import read_legend
from tuner.data.samples import Samples
from tuner.errors import InputError, listed
from tuner.stats.labels import encode

USUAL_COPIES = 0.02  # of a test set, which are not worth changing it for


def check_test(train: Samples, test: Samples, classes: list[Any]) -> list[str]:
    """Refuse a test set that cannot assess this training set. Returns notes on one that can."""
    encode(**{"the training labels": classes[:1], "the test labels": test.labels[:1]})
    tested = pd.unique(test.labels).tolist()
    foreign = [label for label in tested if label not in classes]
    if foreign == tested:
        raise InputError(
            f"{test.source} has none of the training classes: it has {listed(tested)}, and "
            f"{train.source} has {listed(classes)}. Use one legend in both."
        )
    if train.groups is not None and test.groups is not None:
        ours, theirs = (set(zip(s.groups, s.labels, strict=True)) for s in (train, test))  # type: ignore[arg-type]
        shared = {group for group, _ in ours} & {group for group, _ in theirs} - {None}
        # Files that are numbered separately share ids too, but then the classes disagree.
        if 3 * len(shared & {group for group, _ in ours & theirs}) > 2 * len(shared):
            raise InputError(
                f"The groups {listed(sorted(shared, key=str))} are in both {train.source} and "
                f"{test.source}, which would flatter the accuracy. Keep each in one table, or "
                "rename them if they are different groups."
            )
    lacking = f"Training lacks {listed(foreign)}, so those test samples count as errors."
    return [lacking] if foreign else []


def _hashes(x: Floats) -> pd.Series:
    return pd.util.hash_pandas_object(pd.DataFrame(x), index=False)


def _chance_of_a_copy(x: Floats) -> float:
    """Few bands of whole numbers repeat by chance, and then as often within the training set.

    Oversampling repeats rows too, but only chance leaves rows that differ in one feature alone.
    """
    hashes = _hashes(x)
    if not (repeated := float(hashes.duplicated(keep=False).mean())) or x.shape[1] == 1:
        return repeated
    richest = int(pd.DataFrame(x[:10_000]).nunique().argmax())
    others = _hashes(np.delete(x[~hashes.duplicated()], richest, axis=1))
    return min(repeated, float(others.duplicated(keep=False).mean()))


def copies_in(train: Samples, test: Samples) -> Mask:
    """The test samples that train too, if there are more than chance explains."""
    copies = _hashes(test.x).isin(_hashes(train.x)).to_numpy()
    return copies & bool(copies.mean() > 2 * _chance_of_a_copy(train.x) + USUAL_COPIES)


def without_copies(test: Samples, copies: Mask) -> Samples:
    """If nothing would be left, all stay, and the verdict says so."""
    if not copies.any():
        return test
    note = f"{test.source}: {copies.sum():,} of {len(test):,} test samples train too"
    if copies.all():
        return replace(test, notes=(*test.notes, f"{note}."))
    return replace(test.take(~copies), notes=(*test.notes, f"{note}, and are left out."))


def broad_classes(path: Path, labels: list[Any], source: str) -> dict[Any, str]:
    broad = dict(zip(labels, read_legend(path).rename(labels, source), strict=True))
    if unplaced := [label for label, name in broad.items() if not name]:
        raise InputError(f"{path} has no broad class for {listed(unplaced)}. Give each one.")
    return broad


def broad_test(path: Path, test: Samples) -> Samples:
    """Test labels at the broad legend, whether they came at that or at the fine one."""
    labels = pd.Series(test.labels).astype(str)
    if not set(labels) <= set(read_legend(path).classes.values()):
        labels = labels.map(broad_classes(path, list(labels.unique()), test.source))
    return replace(test, labels=labels.to_numpy(object))
