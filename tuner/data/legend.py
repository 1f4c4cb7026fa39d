"""A table that says which class each label or code belongs to."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from tuner._common.errors import InputError, listed
from tuner._common.files import Paths, expand
from tuner.data.labels import as_text
from tuner.data.table import Table, name_key, read_table

# The names that each column may have, the likeliest first.
SOURCES = ("from", "fine", "code", "value", "id")
TARGETS = ("to", "broad", "name", "class_name", "classname", "class name", "class", "label")
COLOURS = ("colour", "color")
CHANNELS = ("red", "green", "blue")
OWNERS = ("map", "file")


@dataclass(frozen=True)
class Legend:
    name: str  # of its files
    classes: dict[str, str]  # by label; "" leaves the label out
    colours: dict[str, str]  # by class

    def find(self, label: object) -> str | None:
        """The label's class, which is itself if it is one already. None if it is not listed."""
        if str(label) in self.classes:
            return self.classes[str(label)]
        rows = (*self.classes.items(), *((name, name) for name in self.classes.values()))
        return next((name for key, name in rows if name_key(key) == name_key(str(label))), None)

    def rename(self, labels: Iterable[object], source: object) -> list[str]:
        """Each label's class. `source` is what has the labels."""
        found = [(label, self.find(label)) for label in labels]
        if missing := [label for label, name in found if name is None]:
            raise InputError(
                f"{self.name} has no row for {listed(missing)} of {source}. "
                "Add one for each; an empty class leaves that label out."
            )
        return [name or "" for _, name in found]


def _is_numeric(table: Table, name: str) -> bool:
    return all(cell.isdigit() for cell in as_text(table.columns[name]) if cell)


def _columns(table: Table) -> tuple[str, str, str | None, str | None]:
    def first(names: Iterable[str]) -> str | None:
        return next(filter(None, map(table.find, names)), None)

    source, target, colour, owner = map(first, (SOURCES, TARGETS, COLOURS, OWNERS))
    taken = source, target, colour, owner, *map(table.find, CHANNELS)
    others = [name for name in table.columns if name not in taken]
    if len(others) < [source, target].count(None):
        raise InputError(f"{table.path} needs two columns, such as code and class.")
    if source is None:  # unnamed columns go by their order, as in `class, group`
        pair = [name for name in table.columns if name in (target, *others[: 2 - bool(target)])]
        source, target = pair[::-1] if target == pair[0] == first(TARGETS[:2]) else pair
    if target is None:  # counts and areas are no classes
        texts = [name for name in others if not _is_numeric(table, name)] or others
        if len(texts) > 1:
            raise _ambiguous(table, texts, "class", "class")
        target = texts[0]
    if source == table.find("id") and (codes := table.find("class")) in others:
        assert codes
        differ = (as_text(table.columns[source]) != as_text(table.columns[codes])).any()
        if differ and _is_numeric(table, codes):
            raise _ambiguous(table, [source, codes], "label", "code")
    return source, target, colour, owner


def _ambiguous(table: Table, candidates: list[str], role: str, name: str) -> InputError:
    return InputError(
        f"{table.path}: {listed(candidates)} could each hold the {role}. Name one {name}."
    )


def _colour(text: str, path: Path) -> str:
    from matplotlib.colors import is_color_like, to_hex

    for spelling in text.replace(" ", "").lower(), f"#{text}":
        if not spelling.isdigit() and is_color_like(spelling):
            return to_hex(spelling)
    raise InputError(f"{path}: {text!r} is not a colour. Write it as #1f78b4 or as a name.")


def _from_channels(cells: Collection[str]) -> str:
    whole = all(cell.isdecimal() and len(cell) < 4 and int(cell) < 256 for cell in cells)
    return "#" + bytes(map(int, cells)).hex() if whole else ""


def _read_rows(
    path: Path, names: Collection[str], given: dict[str, str], painted: dict[str, str]
) -> list[str]:
    """Add the file's classes by label to `given`, and its colours. Returns all its classes."""
    table = read_table(path, (*SOURCES, *TARGETS))
    if (start := next(iter(table.columns), "")).isdigit():
        raise InputError(f"{path} starts with {start}, not a header. Add one, such as code,class.")
    blank = [""] * len(table.lines)
    sources, targets, colours, owners = (
        as_text(table.columns[name]).tolist() if name else blank for name in _columns(table)
    )
    keys, written = set(map(name_key, names)), set(map(name_key, owners))
    ours = written & keys or {part for part in written if any(part in key for key in keys)}
    for source, target, owner, line in zip(sources, targets, owners, table.lines, strict=True):
        applies = source and (not names or name_key(owner) in (*ours, ""))
        if applies and given.setdefault(source, target) != target:
            raise InputError(
                f"{path}, row {line}: {source!r} is both {given[source]!r} and {target!r}. "
                "Keep one, or say in a column `map` which map each row is for."
            )
    if all(channels := [table.find(name) for name in CHANNELS]) and not any(colours):
        cells = zip(*(as_text(table.columns[str(name)]) for name in channels), strict=True)
        colours = [_from_channels(row) for row in cells]
    painted |= {t: _colour(c, path) for t, c in zip(targets, colours, strict=True) if c}
    return [name for name in targets if name]


def read_legend(paths: Paths, names: Collection[str] = ()) -> Legend:
    """The rows of one table or several. With a column `map`, those for `names` or for every map."""
    files = expand(paths)
    given: dict[str, str] = {}
    painted: dict[str, str] = {}
    classes = [name for file in files for name in _read_rows(file, names, given, painted)]
    unlisted = {name: name for name in classes if name not in given}
    return Legend(" with ".join(map(str, files)), given | unlisted, painted)
