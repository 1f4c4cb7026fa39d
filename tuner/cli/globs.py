"""Options that take several files. A shell turns `--mask *.tif` into one option and more words.

Those words are the option's, except for any that are the command's own arguments, as in
`tuner run --test test.csv train.csv`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from tuner._common.errors import InputError, listed
from tuner._common.files import SIDECARS
from tuner.cli.options import is_job, is_table

NEVER_RASTERS = ("--legend", "--broad", "--dates")
SCENE_OPTIONS = ("--image", "--labels", "--example")
FILE_OPTIONS = (
    *("--image", "--mask", "--labels", "--test", "--test-image", "--test-mask"),
    *NEVER_RASTERS,
)
ANY_NUMBERS, ONE_WORD = 0, 1  # by which the names of one pattern differ


@dataclass
class _Given:
    """An option with its value and the words that follow it."""

    option: str
    value: list[str]  # empty for a flag
    words: list[str] = field(default_factory=list)
    taken: int = 0  # how many of the words are the option's


def _alike(names: Sequence[str], differing: int) -> bool:
    """Whether the names share their words, numbers aside, but for `differing` of them."""
    spelt = [re.findall(r"[^\W\d_]+", str(Path(name).parent / Path(name).stem)) for name in names]
    if len(set(map(len, spelt))) > 1:
        return False
    varying = sum(len(set(words)) > 1 for words in zip(*spelt, strict=True))
    return varying == 0 or varying <= min(differing, len(spelt[0]) - 1)


def _is_raster(name: str) -> bool:
    return not is_table(Path(name))


def _bands(name: str) -> object:
    """What tells a scene from its mask when their names do not."""
    from tuner.geo.io.gdal import open_dataset, reporting

    try:
        with reporting(Path(name)), open_dataset(name) as dataset:
            return dataset.dtypes
    except InputError:  # which the command reports when it reads the file
        return None


def _of_one_pattern(files: list[str], arguments: Sequence[str], differing: int) -> int:
    """How many of the files, from the first, a pattern gave. One, unless their names show it."""
    count = 1
    while count < len(files) and _alike(files[: count + 1], differing):
        if _is_raster(files[0]) and _bands(files[count]) != _bands(files[0]):
            return count
        count += 1
    runs_on = count < len(files) and _alike(files[count - 1 : count + 1], differing)
    fits_others = any(_alike([*files[:count], name], differing) for name in arguments)
    return 1 if runs_on or fits_others else count


class FilesCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, rest = self._cut(args)
        self._share(given, rest[1:])
        spelt_out = []
        for one in given:
            files = [*one.value, *one.words[: one.taken]]
            if one.taken:
                files = [file for file in files if not file.endswith(SIDECARS)] or files
            spelt_out += [word for file in files for word in (one.option, file)] or [one.option]
            spelt_out += one.words[one.taken :]
        return super().parse_args(ctx, [*spelt_out[1:], *rest])

    def _cut(self, args: list[str]) -> tuple[list[_Given], list[str]]:
        """The options, led by a nameless one for the first arguments; and all from `--` on."""
        options = [param for param in self.params if not getattr(param, "is_flag", True)]
        valued = {name for param in options for name in param.opts}
        given, words = [_Given("", [])], iter(args)
        for word in words:
            name, equals, value = word.partition("=")
            if word == "--":
                return given, [word, *words]
            if name in valued:
                following = value if equals else next(words, None)
                given.append(_Given(name, [] if following is None else [following]))
            elif word.startswith("--"):
                given.append(_Given(word, []))
            else:
                given[-1].words.append(word)
        return given, []

    def _share(self, given: list[_Given], last_arguments: list[str]) -> None:
        """Settle how many of its words each option takes."""
        followed = [one for one in given if one.option in FILE_OPTIONS and one.words]
        for one in followed:
            one.taken = self._until_argument(one)
        arguments = [word for one in given for word in one.words[one.taken :]] + last_arguments
        if self.name == "run":
            in_doubt = not arguments and not any(one.option in SCENE_OPTIONS for one in given)
        else:
            unended = all(one.taken == len(one.words) for one in followed)
            lacks_scene = self.name == "predict" and len(arguments) < 2 and unended
            in_doubt = self.name == "compare" or lacks_scene
        if not in_doubt:
            return
        for differing in ONE_WORD, ANY_NUMBERS, None:
            counts = [self._by_names(one, arguments, differing) for one in followed]
            if arguments or counts != [one.taken for one in followed]:
                break  # each of these commands needs an argument
        for one, count in zip(followed, counts, strict=True):
            one.taken = count
            if self.name == "run":
                _check_tables(one)

    def _until_argument(self, one: _Given) -> int:
        """The words before the first that the option cannot take."""
        for count, word in enumerate(one.words):
            if is_job(Path(word)) or (one.option in NEVER_RASTERS and _is_raster(word)):
                return count
        return len(one.words)

    def _by_names(self, one: _Given, arguments: Sequence[str], differing: int | None) -> int:
        files = [*one.value, *one.words[: one.taken]]
        if self.name != "run":  # whose arguments, in these places, are rasters
            rasters = list(map(_is_raster, files))
            if not (rasters[0] and any(rasters[1:])):
                return [*rasters[1:], True].index(True)
        return 0 if differing is None else _of_one_pattern(files, arguments, differing) - 1


def _check_tables(one: _Given) -> None:
    """Several training tables after an option's files must stand out from those by their names."""
    last, *tables = [*one.value, *one.words][one.taken :]
    if len(tables) > 1 and not any(
        _alike(tables, differing) and not _alike([last, *tables], differing)
        for differing in (ANY_NUMBERS, ONE_WORD)
    ):
        raise InputError(
            f"It is not clear which of {listed(one.words)} are for {one.option} and which are to "
            "train on. Put the training tables before the options."
        )
