"""How much memory the process may have."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from tuner._common.errors import InputError

DEFAULT_MEMORY, LEAST_MEMORY = 2 * 10**9, 10**6
SPARE_MEMORY = 2**28  # left to libraries, several of which abort when an allocation fails
# The files of a control group's limit and use, and its key for page cache that can be dropped.
CGROUP_V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file"
CGROUP_V2 = "memory.max", "memory.current", "(?:in)?active_file"


def _numbers(path: Path, key: str) -> list[int]:
    """Those that follow `key` at the start of a line. None for "unlimited", or without the file."""
    try:
        return [int(found) for found in re.findall(rf"(?m)^{key}:?\s*(\d+)", path.read_text())]
    except OSError:
        return []


def _cgroup_rooms(root: Path) -> Iterator[int]:
    """What each control group that holds this process has left."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in ("", "memory"):
                most, used, cached = CGROUP_V1 if controller else CGROUP_V2
                for level in (inner := Path(group.lstrip("/"))), *inner.parents:
                    folder = root / "sys/fs/cgroup" / controller / level
                    for limit in _numbers(folder / most, ""):
                        spare = sum(_numbers(folder / "memory.stat", cached))
                        yield limit - sum(_numbers(folder / used, "")) + spare


def free_memory(root: Path = Path("/")) -> float:
    """The bytes that this process may still take, as far as Linux tells. Infinite elsewhere."""
    rooms = [1024 * free for free in _numbers(root / "proc/meminfo", "MemAvailable")]
    for name, used in ("Max address space", "VmSize"), ("Max data size", "VmData"):
        for limit in _numbers(root / "proc/self/limits", name):
            rooms.append(limit - 1024 * sum(_numbers(root / "proc/self/status", used)))
    return min([*rooms, *_cgroup_rooms(root)], default=math.inf)


def affordable(memory: int, sharers: int = 1) -> int:
    """`memory`, or less if each of `sharers` cannot have so much."""
    return int(max(LEAST_MEMORY, min(memory, (0.75 * free_memory() - SPARE_MEMORY) / sharers)))


def parse_size(size: int | str, key: str = "memory") -> int:
    """Bytes from a number, or from text such as "2GB" or "512MiB"."""
    try:
        parsed = int(size if isinstance(size, int) else TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        parsed = 0
    if parsed < LEAST_MEMORY:
        raise InputError(f"{key}: {size!r} is not a size of 1MB or more. Write it as 2GB or 500MB.")
    return parsed
