"""Paths as users give them, and writing a file so that no reader ever sees a part of it."""

import errno
import glob
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.errors import InputError, Outage

Paths = str | Path | Iterable[str | Path]
JOB_SUFFIXES = (".yaml", ".yml", ".json")
SCRATCH = ".tuner-"  # starts the name of a folder that only a killed process leaves behind
SIDECARS = (".xml", ".ovr", ".msk", ".hdr", ".prj", ".tfw", ".qml")


def _counting_order(name: str) -> list[str]:
    """B2 before B10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def expand(paths: Paths, folder: Path = Path()) -> list[Path]:
    """The paths from `folder`, with a pattern such as `B*.tif` replaced by what it matches."""
    found = []
    for given in [paths] if isinstance(paths, str | Path) else paths:
        path = Path(given).expanduser()
        matches = [] if (folder / path).exists() else glob.glob(str(path), root_dir=folder)  # noqa: PTH207
        names = sorted((m for m in matches if not m.endswith(SIDECARS)), key=_counting_order)
        found += [folder / name for name in names or [str(path)]]
    return found


def split_part(path: Path) -> tuple[Path, str | None]:
    """`file#name` means one sheet, layer or variable of a file."""
    name, _, part = path.name.rpartition("#")
    return (path.with_name(name), part) if name and not path.exists() else (path, None)


def existing(path: Path) -> tuple[Path, str | None]:
    """As `split_part`, for a file that must be there."""
    file, part = split_part(path)
    if not file.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    return file, part


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, a folder or another output."""
    taken = {split_part(path)[0].resolve(): "the input" for path in inputs}
    for path in outputs:
        if clash := "a folder" if path.is_dir() else taken.get(path.resolve()):
            raise InputError(f"{path} is {clash}. Choose another name for the output.")
        taken[path.resolve()] = "another output"


def clear_scratch(folder: Path) -> None:
    """Only for whoever holds the folder's lock."""
    for scratch in folder.glob(f"{SCRATCH}*"):
        shutil.rmtree(scratch)


def unwritable(path: Path, error: Exception) -> Exception:
    """A full disk is no fault of the input, and the work can go on once there is room."""
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    cause = getattr(error, "strerror", None) or error
    return (Outage if full else InputError)(f"{path} cannot be written: {cause}")


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path of the same name in a scratch folder.

    If the block ends well, the folder's files take their places beside `path`, that one last.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=path.parent) as folder:
        yield Path(folder, path.name)
        for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.with_name(file.name))
