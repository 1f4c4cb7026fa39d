"""The files in a folder or an archive. GDAL reads them in place, so nothing is unpacked."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from tuner._common.errors import InputError
from tuner._common.limits import LARGEST_METADATA, MOST_PRODUCT_FILES, check_limit

ZIP, TARS = ".zip", (".tar", ".tar.gz", ".tgz")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((ZIP, *TARS)) and path.is_file()


def _is_zip(archive: Path) -> bool:
    return archive.suffix.lower() == ZIP


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{source} cannot be read ({error.strerror or error}).") from error
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, RuntimeError) as error:
        raise InputError(
            f"{source} cannot be read to its end: the archive is truncated or damaged ({error}). "
            "Download it again."
        ) from error


class Member(NamedTuple):
    holder: Path  # the folder or the archive
    inner: str

    @property
    def _portable(self) -> str:
        """PowerShell puts backslashes into a zip, which GDAL takes for slashes."""
        return self.inner.replace("\\", "/") if _is_zip(self.holder) else self.inner

    @property
    def path(self) -> Path:
        return self.holder / self._portable.lstrip("/")

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def address(self) -> str:
        if not is_archive(self.holder):
            return str(self.path)
        system = "vsizip" if _is_zip(self.holder) else "vsitar"
        return f"/{system}/{{{self.holder.absolute()}}}/{self._portable.removeprefix('./')}"

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if not is_archive(self.holder):
            with self.path.open("rb") as file:
                yield file
        elif _is_zip(self.holder):
            with zipfile.ZipFile(self.holder) as archive, archive.open(self.inner) as file:
                yield file
        else:
            with tarfile.open(self.holder) as tar:
                content = tar.extractfile(self.inner)
                assert content
                yield content

    def read_bytes(self) -> bytes:
        with _reading(self.holder), self._opened() as file:
            content = file.read(LARGEST_METADATA + 1)
        finding = f"{self.path} has at least {{}} bytes"
        check_limit(len(content), LARGEST_METADATA, finding, "Is it a product's metadata?")
        return content


def _tar_names(archive: Path) -> Iterator[str]:
    with tarfile.open(archive) as tar:
        yield from (entry.name for entry in tar if entry.isfile())
        # A tar that stops between two files would pass for a shorter one.
        if archive.suffix.lower() == ".tar" and archive.stat().st_size <= tar.offset + 511:
            raise EOFError("it lacks its closing block")


def _names(holder: Path) -> Iterator[str]:
    if holder.is_dir():
        for file in holder.rglob("*", recurse_symlinks=False):
            if file.is_file() or (file.is_symlink() and file.is_dir()):
                yield file.relative_to(holder).as_posix()
    elif _is_zip(holder):
        with zipfile.ZipFile(holder) as archive:
            yield from archive.namelist()
    else:
        yield from _tar_names(holder)


def members(holder: Path) -> list[Member]:
    """Without the hidden companions that macOS packs."""
    with _reading(holder):
        names = sorted(islice(_names(holder), MOST_PRODUCT_FILES + 1))
    finding = f"{holder} holds at least {{}} files"
    check_limit(len(names), MOST_PRODUCT_FILES, finding, "Name the products in it.")
    found = (Member(holder, name) for name in names)
    return [member for member in found if not member.name.startswith("._")]
