"""The lines of a journal that is being written, for a reader who comes back for more."""

import threading
from array import array
from pathlib import Path


class Lines:
    """It remembers where each line ends, so no call reads more than is new or asked for."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._ends, self._last = array("q", [0]), b""

    def read(self, start: int, count: int | None = None) -> list[bytes]:
        """From the line `start`, counted from 0. A line that is not yet whole does not count."""
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return []
        with self._lock, file:
            # A resumed job drops a batch that was cut short, and writes other lines in its place.
            file.seek(self._ends[-1] - len(self._last))
            if file.read(len(self._last)) != self._last:
                self._ends, self._last = array("q", [file.seek(0)]), b""
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._ends.append(self._ends[-1] + len(line))
                self._last = line
            if not (ends := self._ends[start : None if count is None else start + count + 1]):
                return []
            file.seek(ends[0])
            return file.read(ends[-1] - ends[0]).split(b"\n")[:-1]
