"""A folder as a zip that is packed while it is sent."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fastapi.responses import StreamingResponse


class Zip(StreamingResponse):
    media_type = "application/zip"


class _Outbox(io.RawIOBase):
    """What has been written and not yet sent."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, content: Any) -> int:
        self._parts.append(bytes(content))
        return len(self._parts[-1])

    def empty(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def zipped(folder: Path, names: Sequence[str], name: str) -> Zip:
    """Packed file by file as it is sent, so that a result can be fetched from a full disk."""

    def chunks() -> Iterator[bytes]:
        outbox = _Outbox()
        with zipfile.ZipFile(outbox, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for top in (folder / name for name in names):
                for path in filter(Path.is_file, [top, *top.rglob("*")]):
                    archive.write(path, path.relative_to(folder))
                    yield outbox.empty()
        yield outbox.empty()

    return Zip(chunks(), headers={"Content-Disposition": f'attachment; filename="{name}.zip"'})
