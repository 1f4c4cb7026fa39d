"""The checks that keep what trains out of what is assessed, wherever the samples came from."""

import numpy as np

from tuner._common.arrays import Array, Floats, Mask
from tuner._common.errors import InputError, listed
from tuner.data.copies import copies_among
from tuner.data.groups import TEST, class_codes, with_copies_grouped
from tuner.data.ids import members_of, shared_ids
from tuner.data.quantities import strata
from tuner.data.samples import Samples, typical_row


def ready(
    train: Samples, test: Samples | None = None, most: int | None = None, seed: int = 0
) -> tuple[Samples, Samples | None]:
    """At `most` so many training samples, and both sets with their repeated rows grouped."""
    train = with_copies_grouped(train.capped(most, seed) if most else train)
    return train, None if test is None else with_copies_grouped(test, TEST)


def check_groups(train: Samples, test: Samples) -> None:
    """Refuse training and test samples that share groups."""
    if train.groups is None or test.groups is None:
        return
    labels = [train.labels, test.labels]
    classes = strata(labels) if train.continuous else labels
    ours, theirs = map(members_of, (train.groups, test.groups), classes)
    if shared := shared_ids(ours, theirs):
        raise InputError(
            f"The groups {listed(sorted(shared, key=str))} are in both {train.source} and "
            f"{test.source}, which would flatter the accuracy. Keep each in one table, or "
            "rename them if they are different groups."
        )


def trained_too(train: Floats, labels: Array, test: Floats) -> Mask:
    """The test samples that train too, if there are more than chance explains."""
    return copies_among(train, class_codes(labels), test)


def without_copies(train: Samples, test: Samples) -> tuple[Samples, bool]:
    """The test samples that do not train. If all of them train they stay, and this says so."""
    tested = np.where(np.isnan(test.x), typical_row(train.x), test.x)
    telling = np.isnan(test.x).mean(axis=1) < 0.5  # rows that are mostly gaps are alike by chance
    copies = np.zeros(len(test), bool)
    if telling.any():
        copies[telling] = trained_too(train.filled, train.strata, tested[telling])
    if not copies.any():
        return test, False
    note = f"{copies.sum():,} of {len(test):,} test samples train too"
    if copies.all():
        return test.noted(f"{note}."), True
    return test.take(~copies).noted(f"{note}, and are left out."), False
