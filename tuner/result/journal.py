"""trials.jsonl, from which a stopped job goes on."""

import json
import os
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from tuner._common.errors import InputError
from tuner.records.job import Entry

# What mends a job's folder, after the damaged lines are deleted.
RESUME_JOB = "and the folder's result.json, and `tuner resume` computes them again"


def _whole_lines(path: Path) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1]


def read_entries(path: Path, remedy: str = RESUME_JOB) -> list[Entry]:
    """Those of whole batches. A stop may have cut the last one short."""
    entries, parse = [], TypeAdapter(Entry).validate_json
    for number, line in enumerate(_whole_lines(path), start=1):
        try:
            entries.append(parse(line))
        except ValidationError:
            raise InputError(
                f"{path} is damaged at line {number}. Delete the lines from there on, {remedy}."
            ) from None
    last = _batches(entries)[-1] if entries else []
    return entries[: -len(last)] if last and len(last) < last[0].batch_size else entries


def _batches(entries: Sequence[Entry]) -> list[list[Entry]]:
    return [
        list(batch) for _, batch in groupby(entries, lambda e: (e.search, e.outer_fold, e.batch))
    ]


class Journal:
    def __init__(self, path: Path, remedy: str = RESUME_JOB) -> None:
        self.path = path
        path.touch()
        entries = read_entries(path, remedy)
        self.count = len(entries)  # at the start
        os.truncate(path, sum(len(line) + 1 for line in _whole_lines(path)[: self.count]))
        self._saved: dict[tuple[str, int | None], deque[list[Entry]]] = defaultdict(deque)
        for batch in _batches(entries):
            self._saved[batch[0].search, batch[0].outer_fold].append(batch)

    def replay(self, search: str, outer_fold: int | None) -> tuple[deque[list[Entry]], bool]:
        """A search's saved batches, and whether it had ended, as those of a later one show."""
        return self._saved.pop((search, outer_fold), deque()), bool(self._saved)

    def append(self, entries: Sequence[Entry]) -> None:
        lines = ({"strategy": entry.strategy} | asdict(entry) for entry in entries)
        with self.path.open("ab") as journal:
            journal.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            journal.flush()
            os.fsync(journal.fileno())
