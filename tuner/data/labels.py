"""Class labels: read as text, kept as typed, and checked before any work is done."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tuner._common.arrays import Array
from tuner._common.errors import InputError, listed
from tuner._common.limits import MOST_CLASSES
from tuner.data.table import Column, mask

LabelCase = Literal["merge", "keep"]
WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
# What a slip of the hand adds to a label. Signs, and marks between digits, carry meaning.
STRAY = re.compile(
    r"""(?x)
    [\u00ad\u200b-\u200f\ufeff"'`\u2018\u2019\u201c\u201d]  # unseen marks, and quotes
    | (?<=[a-z])[\u0300-\u036f]+  # accents
    | ^[\s.,;:!?*_/\\-]+(?=[^\W\d_]) | [\s.,;:!?*_/\\\u2026\u3002]+$  # at the ends
    | (?<=[^\W\d]{3})\s*-+$
    | [(\[](?=[^\W\d_]) | (?<=[^\W\d_])[)\]]  # brackets round words
    | (?<=[^\W\d_])[\s.,;:_/\u2013-]+(?=[^\W\d_])  # between words
    | (?<=\D)[\s_]+ | [\s_]+(?=\D)  # spaces, unless they part two numbers
    """
)


def spelling_key(label: str) -> str:
    """The same for labels that differ only in case, spacing, accents or stray punctuation."""
    plain = " ".join(unicodedata.normalize("NFKD", label.casefold()).split())
    return STRAY.sub("", plain) or plain


def _tidy(name: str) -> str:
    """Remove the differences that nobody can see."""
    return unicodedata.normalize("NFC", name.replace("\u00a0", " ").replace("\0", "").strip())


def _distinct(cells: Column) -> tuple[Column, Column]:
    """The different texts, and each cell's place among them."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    except pa.ArrowException:  # binary or nested values, such as geometries
        coded = pa.array([str(cell) for cell in cells.to_pylist()]).dictionary_encode()
    return pa.array(map(_tidy, coded.dictionary.to_pylist()), pa.string()), coded.indices


def has_dotted_codes(cells: Column) -> bool:
    """One empty cell makes many programs save all the codes of a column as 1.0, 2.0 …"""
    return _are_dotted(_distinct(cells)[0])


def _are_dotted(names: Column) -> bool:
    return bool(mask(pc.match_substring_regex(names, r"^(-?\d+[.,]0+)?$")).all())


def as_text(cells: Column, undotted: bool = True) -> Array:
    """A column as an array of str, with "" where it is empty, and dotted codes `undotted`."""
    names, places = _distinct(cells)
    if undotted and _are_dotted(names):
        names = pc.replace_substring_regex(names, "[.,]0+$", "")
    return np.asarray(names, object).take(np.asarray(places))


def unify(columns: Sequence[Array], case: LabelCase | None) -> list[Array]:
    """Settle labels that differ only in spelling. Plain whole numbers become integers."""
    codes, names = pd.factorize(np.concatenate(columns))
    counts = dict(zip(names, np.bincount(codes), strict=True))
    spellings = defaultdict(list)
    for name in names:
        spellings[spelling_key(name)].append(name)
    clashes = [alike for alike in spellings.values() if len(alike) > 1]
    if clashes and case is None:
        raise InputError(
            f"The labels {listed(clashes[0])} differ only in case or spacing, accents or "
            "punctuation. Are they one class? Say --label-case merge or --label-case keep "
            "(data.label_case in a job file)."
        )
    table: list[Any] = list(names)
    if case == "merge":
        table = [max(spellings[spelling_key(name)], key=counts.__getitem__) for name in names]
    whole = all(WHOLE.fullmatch(name) for name in table)
    labels = np.array(table, object).astype(np.int64 if whole else object)[codes]
    return np.split(labels, np.cumsum([len(column) for column in columns])[:-1])


def check_classes(classes: list[Any], samples: int, source: str) -> None:
    """Refuse labels that cannot be the classes of a classification."""
    if len(classes) == 1:
        raise InputError(
            f"{source} has only one class, {classes[0]!r}. A classifier needs at least two."
        )
    numbers = pd.to_numeric(pd.Series(classes).astype(str).str.replace(",", "."), errors="coerce")
    numeric = bool(numbers.notna().all())
    fractional = numeric and bool((numbers % 1 != 0).any())
    sparse = samples < 10 * len(classes) and len(classes) > (20 if fractional else 100)
    mostly_unique = 2 * len(classes) > samples and (fractional or samples >= 10)
    if mostly_unique or (numeric and sparse) or len(classes) > MOST_CLASSES:
        kind = "a continuous quantity" if numeric else "identifiers"
        raise InputError(
            f"{source}: the label has {len(classes):,} different values in {samples:,} rows "
            f"({listed(classes, 3)}), so it looks like {kind}, and not like at most "
            f"{MOST_CLASSES} classes. Choose another label{', or --task regression' * numeric}."
        )
