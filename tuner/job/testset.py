"""What a given test set must be for its accuracy to mean anything, and the broad legend."""

from dataclasses import replace
from typing import Any

import pandas as pd

from tuner._common.arrays import Mask
from tuner._common.errors import InputError, listed
from tuner.data.copies import copies_among
from tuner.data.groups import class_codes
from tuner.data.ids import check_apart
from tuner.data.legend import read_legend
from tuner.data.samples import Samples
from tuner.data.source import Files
from tuner.stats.labels import encode


def check_groups(train: Samples, test: Samples) -> None:
    check_apart(
        [train.groups, test.groups], [train.labels, test.labels], [train.source, test.source]
    )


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
    check_groups(train, test)
    lacking = f"Training lacks {listed(foreign)}, so those test samples count as errors."
    return [lacking] if foreign else []


def copies_in(train: Samples, test: Samples) -> Mask:
    """The test samples that train too, if there are more than chance explains."""
    return copies_among(train.x, class_codes(train.labels), test.x)


def without_copies(test: Samples, copies: Mask) -> Samples:
    """If nothing would be left, all stay, and the verdict says so."""
    if not copies.any():
        return test
    note = f"{test.source}: {copies.sum():,} of {len(test):,} test samples train too"
    if copies.all():
        return replace(test, notes=(*test.notes, f"{note}."))
    return replace(test.take(~copies), notes=(*test.notes, f"{note}, and are left out."))


def broad_classes(files: Files, labels: list[Any], source: str) -> dict[Any, str]:
    legend = read_legend(files)
    broad = dict(zip(labels, legend.rename(labels, source), strict=True))
    if unplaced := [label for label, name in broad.items() if not name]:
        raise InputError(f"{legend.name} has no broad class for {listed(unplaced)}. Give each one.")
    return broad


def broad_test(files: Files, test: Samples) -> Samples:
    """Test labels at the broad legend, whether they came at that or at the fine one."""
    labels = pd.Series(test.labels).astype(str)
    if not set(labels) <= set(read_legend(files).classes.values()):
        labels = labels.map(broad_classes(files, list(labels.unique()), test.source))
    return replace(test, labels=labels.to_numpy(object))
