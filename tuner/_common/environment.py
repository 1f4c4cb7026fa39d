"""Settings for libraries that take them only from the environment."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_changing = threading.Lock()
# What each open block found. Blocks on several threads may overlap, and the first has the caller's.
_before: dict[str, list[str | None]] = defaultdict(list)


@contextmanager
def environment(name: str, value: str) -> Iterator[None]:
    with _changing:
        _before[name].append(os.environ.get(name))
        os.environ[name] = value
    try:
        yield
    finally:
        with _changing:
            if (before := _before[name].pop()) is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = before
