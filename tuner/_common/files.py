"""Paths as users give them, and writing a file so that no reader ever sees a part of it."""

import errno
import glob
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tuner._common.errors import InputError, Outage, outage_of, outages

Paths = str | Path | Iterable[str | Path]
JOB_SUFFIXES = (".yaml", ".yml", ".json")
SCRATCH = ".tuner-"  # starts the name of a folder that only a killed process leaves behind
IN_USE = f"{SCRATCH}lock"  # in such a folder, locked for as long as its process lives
SECONDS_TO_LOCK = 10  # far more than passes between making such a folder and locking it
SIDECARS = (".xml", ".ovr", ".msk", ".hdr", ".prj", ".tfw", ".qml")


def as_url(path: str | Path) -> str:
    """The address, if it is one. A Path has lost one of its two slashes."""
    found = re.match(r"(https?):[/\\]+(.*)", str(path), re.I)
    return f"{found[1].lower()}://{found[2].replace(os.sep, '/')}" if found else ""


def _counting_order(name: str) -> list[str]:
    """B2 before B10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def expand(paths: Paths, folder: Path = Path()) -> list[Path]:
    """The paths from `folder`, with a pattern such as `B*.tif` replaced by what it matches."""
    found = []
    for given in [paths] if isinstance(paths, str | Path) else paths:
        path = Path(given).expanduser()
        if as_url(path):
            found.append(path)
            continue
        pattern, part = split_part(path)
        matches = [] if (folder / path).exists() else glob.glob(str(path), root_dir=folder)  # noqa: PTH207
        if part and not matches and not (folder / path).exists():
            matches = [f"{file}#{part}" for file in glob.glob(str(pattern), root_dir=folder)]  # noqa: PTH207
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


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file: through links, and in any case where case is ignored."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino or hash(os.path.realpath(path))  # some drives give 0


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over a folder, another output, an input, or a file in an input's folder.

    `inputs` is only looked at if an output exists, so it may be a generator that opens files.
    """

    def refusal(path: Path, clash: str) -> InputError:
        return InputError(f"{path} is {clash}. Choose another name for the output.")

    places: set[Path] = set()
    replaced: dict[tuple[int, int] | None, Path] = {}
    for path in outputs:
        place = Path(os.path.realpath(path))
        if os.path.isdir(place) or place in places:  # noqa: PTH112  which takes any name
            raise refusal(path, "another output" if place in places else "a folder")
        places.add(place)
        if _identity(place):
            replaced |= {_identity(holder): path for holder in (place, *place.parents)}
    for source in inputs if replaced else ():
        if (identity := _identity(split_part(source)[0])) and (clash := replaced.get(identity)):
            whole = identity == _identity(clash)
            raise refusal(clash, f"{'the' if whole else 'part of the'} input {source}")


def unwritable(path: Path, error: Exception) -> Exception:
    """A full or failing disk is no fault of the input, and the work can go on once it is mended."""
    failure, cause = f"{path} cannot be written", getattr(error, "strerror", None) or error
    kind = Outage if getattr(error, "errno", None) in (errno.EIO, errno.ESTALE) else InputError
    return outage_of(error, failure) or kind(f"{failure}: {cause}")


def incomplete(path: Path, error: BaseException | None = None) -> Outage:
    """For GDAL, which often hides why a write failed, and sometimes that it did."""
    failure = f"{path} cannot be written"
    return (outage_of(error, failure) if error else None) or Outage(
        f"{failure}: it came out incomplete, most likely as there is no space left on the disk. "
        "Make room, and try again."
    )


def clear_scratch(folder: Path, patience: float = SECONDS_TO_LOCK) -> None:
    """Remove the drafts that killed processes left in `folder`."""
    from filelock import FileLock

    for scratch in folder.glob(f"{SCRATCH}*"):
        with suppress(OSError, NotImplementedError):  # of which a lock that is held is one
            # A writer puts nothing in its folder until it has the lock.
            begun = any(file.name != IN_USE for file in scratch.iterdir())
            old = time.time() - scratch.stat().st_mtime > patience
            if (begun or old) and not scratch.is_symlink():
                with FileLock(scratch / IN_USE, blocking=False):
                    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that goes when the block ends, or after a kill when the next is made beside it."""
    from filelock import FileLock

    parent.mkdir(parents=True, exist_ok=True)
    clear_scratch(parent)
    folder = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=parent))
    lock = FileLock(folder / IN_USE)
    try:
        with suppress(OSError, NotImplementedError):  # where nobody can lock it, nobody clears it
            lock.acquire()
        yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each draft to its target. If one fails, the earlier files come back."""
    with ExitStack() as undo:
        for number, (draft, target) in enumerate(moves):
            target.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(target):
                with suppress(OSError, NotImplementedError):  # not every disk has links
                    earlier = draft.with_name(f"{SCRATCH}earlier-{number}")
                    os.link(target, earlier, follow_symlinks=False)
                    undo.callback(earlier.replace, target)
            else:
                undo.callback(target.unlink, missing_ok=True)
            draft.replace(target)
        undo.pop_all()


@contextmanager
def writing_to(path: Path, failures: tuple[type[Exception], ...] = (OSError,)) -> Iterator[None]:
    try:
        yield
    except failures as error:
        raise unwritable(path, error) from error


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """For each of `paths`, a path of the same name in a scratch folder of its own.

    If the block ends well, all files in those folders take their places beside `paths`, each
    named one after its companions. Otherwise none does.
    """
    with ExitStack() as stack:
        drafts, moves = [], []
        for path in paths:
            with writing_to(path):
                drafts.append(stack.enter_context(scratch_folder(path.parent)) / path.name)
        with outages(f"{' and '.join(map(str, paths))} cannot be written"):
            yield drafts
        for path, draft in zip(paths, drafts, strict=True):
            files = [file for file in draft.parent.rglob("*") if file.is_file()]
            for file in sorted(set(files) - {draft.with_name(IN_USE)}, key=draft.__eq__):
                with writing_to(path), file.open("rb+") as written:
                    os.fsync(written.fileno())  # network drives and quotas report a full disk now
                moves.append((file, path.parent / file.relative_to(draft.parent)))
        try:
            _move_all(moves)
        except OSError as error:
            raise unwritable(Path(error.filename2 or paths[0]), error) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `replacing_all`, for one file or folder."""
    with replacing_all([path]) as (draft,):
        yield draft


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft, writing_to(path):
        draft.write_bytes(content)
