"""A text file as Arrow reads it: in UTF-8, and from a stream that calls no Python.

Arrow reads ahead on a thread of its own. If that needed Python, a program that stops half-way
through a file could hang as it exits.
"""

import os
import shutil
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

type Opener = Callable[[], pa.NativeFile]


def _recoded(path: Path, encoding: str) -> Opener:
    """Of a copy, which lasts as long as the opener does."""
    folder = TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True)
    opener = partial(pa.OSFile, os.fsencode(copy := Path(folder.name, "text")))
    weakref.finalize(opener, folder.cleanup)
    with (
        path.open(encoding=encoding, newline="") as text,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        shutil.copyfileobj(text, out)
    return opener


def from_memory(text: str) -> Opener:
    (content := pa.BufferOutputStream()).write(text.encode())
    return partial(pa.BufferReader, content.getvalue())


def from_disk(path: Path, encodings: Sequence[str]) -> Opener | None:
    """None unless all of it is in its byte order mark's encoding, or in one of `encodings`."""
    from bs4.dammit import EncodingDetector

    with path.open("rb") as file:
        _, marked = EncodingDetector.strip_byte_order_mark(file.read(4))
    for encoding in [marked] if marked else encodings:
        with suppress(UnicodeError), path.open(encoding=encoding) as text:
            while text.read(2**20):
                pass
            direct = partial(pa.OSFile, os.fsencode(path))
            return direct if encoding == "utf-8" else _recoded(path, encoding)
    return None
