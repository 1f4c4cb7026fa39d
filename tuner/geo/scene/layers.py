"""The bands of a scene as named layers. A layer is one band, or one variable at many dates."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from tuner._common.errors import InputError, listed
from tuner.geo.scene.dates import DATE, find_time, shown
from tuner.geo.scene.roles import PREVIEW, TERRAIN, as_role, band_key, is_quality, spectral_words

FEWEST_DATES = 3  # two scenes side by side are not yet a series, unless the user says so
NAMELESS = re.compile(r"(band|layer|lyr)?[ _]?\d*", re.IGNORECASE)


@dataclass(frozen=True)
class Layer:
    name: str
    bands: tuple[int, ...]  # places among the bands of all the files
    times: tuple[str, ...] = ()  # in order, one for each band of a series
    # Its number from 1, and the number of layers, before any of the files' were left out.
    number: int = 0
    among: int = 0  # 0 in a model of format 1, whose scenes are read as they were then
    scaled: bool = False  # by a product's metadata
    doubt: str = ""  # why its numbers may have an offset, and what to do about it
    role: str = ""  # such as red, if its sensor is known


class File(NamedTuple):
    stem: str
    descriptions: Sequence[str]
    storage: Hashable = None  # equal for files of one type and extent


class _Band(NamedTuple):
    place: int
    file: int
    description: str


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def column_names(name: str, times: Sequence[str]) -> list[str]:
    return distinct(f"{name} {shown(time)}" for time in times) or [name]


def main_files(files: dict[int, File]) -> set[int]:
    """The files of the image itself, without an elevation model or whatever else is beside it."""

    def is_extra(file: File) -> bool:
        return bool(TERRAIN.search(file.stem)) or (
            len(file.descriptions) == 1 and is_quality(file.stem)
        )

    def is_spectral(file: File) -> bool:
        names = [text for text in file.descriptions if not NAMELESS.fullmatch(text)]
        return any(map(spectral_words, [file.stem, *names]))

    spectral = {number for number, file in files.items() if is_spectral(file)}
    if len(spectral) > 1 or any(len(files[number].descriptions) > 1 for number in spectral):
        return spectral
    kinds = defaultdict(set)
    for number, file in files.items():
        if not is_extra(file):
            kinds[file.storage, len(file.descriptions)].add(number)
    largest = max(kinds, key=lambda kind: kind[1] * len(kinds[kind]), default=None)
    return kinds[largest] if largest else set(files)


def _short_stems(stems: dict[int, str], main: set[int]) -> dict[int, str]:
    """What tells the main files apart: B4 from LT05_224063_B4, or B11 from T32UQD_B11_20m."""
    words = {file: re.split(r"[_\-. ]+", stem) for file, stem in stems.items()}
    telling = [set(words[file]) for file in (main if len(main) > 1 else words)]
    common = set.intersection(*telling) if len(telling) > 1 else set()
    short = {
        file: "_".join(w for w in parts if w not in common and not re.fullmatch(r"\d+m|", w))
        for file, parts in words.items()
    }
    return {file: short[file] or stem for file, stem in stems.items()}


def _name(bands: list[_Band], files: list[File], literal: bool) -> tuple[list[str], bool]:
    """Names for the bands of one date, and whether they are the files' own."""
    names = [band.description for band in bands]
    if all(names) and len(set(map(band_key, names))) == len(names):
        return names, True
    present = {band.file: files[band.file] for band in bands}
    main = set(present) if literal else main_files(present)
    short = _short_stems({number: file.stem for number, file in present.items()}, main)
    sizes, seen, named = Counter(band.file for band in bands), Counter[int](), True
    repeats = Counter(map(band_key, names))
    for number, (_, file, name) in enumerate(bands):
        seen[file] += 1
        if name and repeats[band_key(name)] == 1:
            continue
        if sizes[file] == 1:
            names[number] = short[file]
        else:
            names[number] = f"{short[file]} " * (main != {file}) + (name or f"band{seen[file]}")
            unused = is_quality(names[number]) or PREVIEW.search(names[number])
            named = named and bool(unused) and not literal
    return distinct(names), named and len(set(map(band_key, names))) == len(names)


def _given_times(files: Sequence[File], dates: Sequence[str]) -> list[str | None]:
    counts = [len(file.descriptions) for file in files]
    if len(dates) in counts:  # a file for each variable; any others do not change with time
        return [t for n in counts for t in (dates if n == len(dates) else [None] * n)]
    if len(dates) == len(files):
        return [time for time, count in zip(dates, counts, strict=True) for _ in range(count)]
    raise InputError(
        f"There are {len(dates)} dates or masks, but the files have {listed(counts)} bands. "
        "A series needs one band for each date in a file, or one file for each date."
    )


def found_times(files: Sequence[File], fewest: int = FEWEST_DATES) -> list[str | None]:
    """Each band's date, from its description or its file's name, if they make a series."""
    times = [find_time(d) or find_time(file.stem) for file in files for d in file.descriptions]
    return times if len(set(times) - {None}) >= fewest else [None] * len(times)


def find_layers(
    files: Sequence[File],
    dates: Sequence[str] | None = None,
    fewest: int = FEWEST_DATES,
    literal: bool = False,
) -> tuple[list[Layer], bool]:
    """The layers, and whether their names can be trusted to match another scene's.

    `dates` replaces those in the files' names and descriptions; if empty, there is no series.
    """
    texts = [(number, text) for number, file in enumerate(files) for text in file.descriptions]
    times = _given_times(files, dates) if dates else found_times(files, fewest)
    by_time: dict[str | None, list[_Band]] = defaultdict(list)
    for place, ((file, text), time) in enumerate(zip(texts, times, strict=True)):
        time = None if dates is not None and not dates else time
        text = DATE.sub("", text).strip(" _-.") if time else text
        by_time[time].append(_Band(place, file, "" if NAMELESS.fullmatch(text) else text))
    static = by_time.pop(None, [])
    names, named = _name(static, list(files), literal)
    layers = [Layer(name, (band.place,)) for name, band in zip(names, static, strict=True)]

    undated = [f._replace(stem=DATE.sub("", f.stem).strip(" _-.") or "band1") for f in files]
    dated = {time: _name(bands, undated, literal) for time, bands in by_time.items()}
    spellings = {frozenset(names) for names, _ in dated.values()}
    if len(spellings) > 1 and len(set(map(len, spellings))) == 1:  # each date names them anew
        dated = {t: ([f"band{n + 1}" for n in range(len(b))], False) for t, b in by_time.items()}
    series = defaultdict(list)
    for time in sorted(dated, key=lambda time: str(time).zfill(10)):
        for name, band in zip(dated[time][0], by_time[time], strict=True):
            series[name].append((band.place, str(time)))
    for name, members in series.items():
        places, times_of_layer = zip(*members, strict=True)
        layers.append(Layer(name, places, times_of_layer))
    layers.sort(key=lambda layer: min(layer.bands))
    names = distinct(layer.name for layer in layers)
    layers = [
        replace(layer, name=name, number=number, among=len(layers))
        for number, (layer, name) in enumerate(zip(layers, names, strict=True), 1)
    ]
    return layers, named and all(trusted for _, trusted in dated.values())


def _counterpart(layer: Layer, others: Sequence[Layer]) -> Layer | None:
    """By its name, unless that is another band on another sensor; and else by its role."""
    key, role = band_key(layer.name), layer.role or as_role(layer.name)
    alike = (x for x in others if not (layer.role and x.role) or x.role == layer.role)
    named = (other for other in alike if band_key(other.name) == key)
    cast = (other for other in others if role and role == (other.role or as_role(other.name)))
    return next(chain(named, cast), None)


def match_layers(
    given: Sequence[Layer], usual: Sequence[Layer], wanted: Sequence[Layer], by_name: bool
) -> list[Layer]:
    """The `given` layers in the order, and with the names, of those that a model was trained on.

    `usual` are those of them that are features without being named.
    """
    found = [_counterpart(layer, given) for layer in wanted]
    missing = [layer.name for layer, other in zip(wanted, found, strict=True) if not other]
    ours, theirs = (listed((layer.name for layer in side), 16) for side in (wanted, given))
    if by_name and not missing:
        given = list(filter(None, found))
    elif by_name and len(missing) < len(wanted):
        raise InputError(
            f"it lacks {listed(missing)}. The model needs {ours}, and it has {theirs}. "
            "If only the names differ, --force takes the bands by position."
        )
    elif len(wanted) < len(given) == wanted[0].among:  # laid out like the training scene
        given = [given[layer.number - 1] for layer in wanted]
    elif len(usual) == len(wanted):
        given = usual
    elif len(given) != len(wanted):
        raise InputError(
            f"it has {len(given)} bands ({theirs}), and the model needs {len(wanted)} ({ours}). "
            "Give the same bands in the same order."
        )
    return [
        replace(layer, name=like.name, number=like.number)
        for layer, like in zip(given, wanted, strict=True)
    ]
